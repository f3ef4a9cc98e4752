"""Time the overview, the list and the case page over HTTP, and count their queries."""

import argparse
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from vestige.startup import start

_FEW, _SAMPLES = 1000, 200
Pages = dict[str, Callable[[], str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["build", "time"])
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--requests", type=int, default=100_000)
    arguments, draw = parser.parse_args(), random.Random(0)
    if arguments.home.exists() != (arguments.step == "time"):
        parser.error("build in a new folder, then time that one")
    os.environ["VESTIGE_HOME"] = str(arguments.home)
    os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
    start()
    from benchmarks.pages import caseload
    from vestige.accounts.models import Role
    from vestige.workflow.access.team import issue_credentials

    officer = issue_credentials(username="dpo", role=Role.DPO).user
    (client := Client(SERVER_NAME="localhost")).force_login(officer)
    if arguments.step == "build":
        original = caseload.certified_case(officer)
        for size in (_FEW, arguments.requests):
            caseload.grow(original, size, draw)
            counts = [_queries(client, page()) for page in _pages(draw).values()]
            print(f"Queries of each page, with {size:,} requests: {counts}")
        os.sync()
        return
    for name, times in _timed(_pages(random.Random()), client.cookies["sessionid"].value).items():
        median, slow = np.percentile(times, [50, 95])
        print(f"{name}: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


def _pages(draw: random.Random) -> Pages:
    from vestige.cases.models import Case

    ids = Case.objects.values_list("id", flat=True)
    waiting, closed = list(ids.filter(closed_at=None)), list(ids.exclude(closed_at=None))
    size = len(waiting) + len(closed)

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
