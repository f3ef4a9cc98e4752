"""Time the overview, the list and the case page over HTTP, and count their queries."""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection

import numpy as np
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from vestige.startup import start

_FEW, _SAMPLES = 1000, 200
Pages = dict[str, Callable[[], str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    total, draw = parser.parse_args().requests, random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VESTIGE_HOME"] = folder
        os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
        start()
        from benchmarks.pages import caseload
        from vestige.accounts.duties import Role
        from vestige.accounts.services import issue_credentials

        officer = issue_credentials(username="dpo", role=Role.DPO).user
        (client := Client(SERVER_NAME="localhost")).force_login(officer)
        original, queries = caseload.certified_case(officer), []
        for size in (_FEW, total):
            caseload.grow(original, size, draw)
            pages = _pages(size, draw)
            queries.append({name: _queries(client, page()) for name, page in pages.items()})
        print(f"| {total:,} requests | Median | 95th percentile | Queries at {_FEW:,}, and now |")
        for name, times in _timed(pages, client.cookies["sessionid"].value).items():
            median, slow = np.percentile(times, [50, 95])
            few, many = (counts[name] for counts in queries)
            print(f"| {name} | {median:.0f} ms | {slow:.0f} ms | {few}, {many} |")


def _pages(size: int, draw: random.Random) -> Pages:
    from vestige.cases.models import ErasureRequest

    ids = ErasureRequest.objects.values_list("id", flat=True)
    waiting, closed = list(ids.filter(closed_at=None)), list(ids.exclude(closed_at=None))

    def anywhere_in(query: str, count: int) -> Callable[[], str]:
        return lambda: f"/requests/?{query}&page={draw.randint(1, max(1, count // 50))}"

    return {
        "Overview": lambda: "/",
        "Open, any page": anywhere_in("show=open", len(waiting)),
        "Waiting for me, any page": anywhere_in("show=mine", len(waiting)),
        "Closed, any page": anywhere_in("show=closed", len(closed)),
        "All, any page": anywhere_in("show=all", size),
        "Filtered by status and law, any page": anywhere_in(
            "state=certified&regime=gdpr", len(closed)
        ),
        "Search by address": lambda: f"/requests/?q={draw.randrange(1, size)}@example.org",
        "An open case": lambda: f"/requests/{draw.choice(waiting)}/",
        "A certified case": lambda: f"/requests/{draw.choice(closed)}/",
    }


def _queries(client: Client, address: str) -> int:
    with CaptureQueriesContext(connection) as captured:
        client.get(address)
    return len(captured)


def _timed(pages: Pages, session: str) -> dict[str, list[float]]:
    command = [sys.executable, "-m", "vestige", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            (port,) = re.findall(r":(\d+)/", server.stdout.readline())
            browser = HTTPConnection("127.0.0.1", int(port))
            return {
                name: [_milliseconds(browser, page(), session) for _ in range(_SAMPLES)]
                for name, page in pages.items()
            }
        finally:
            server.terminate()


def _milliseconds(browser: HTTPConnection, address: str, session: str) -> float:
    started = time.perf_counter()
    browser.request("GET", address, headers={"Cookie": f"sessionid={session}"})
    response = browser.getresponse()
    if b"ER-" not in response.read() or response.status != 200:
        raise RuntimeError(f"{address} shows no request.")
    return 1000 * (time.perf_counter() - started)


if __name__ == "__main__":
    main()
