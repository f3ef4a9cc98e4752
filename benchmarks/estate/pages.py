"""Time the overview, the list and the case page over HTTP, and count their queries."""

import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection

import numpy as np
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from vectorstore.file_listing import files_under
from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.gallery.vault import Shelf

_SAMPLES = 100
Pages = dict[str, Callable[[], str]]


def time_all() -> None:
    (client := Client(SERVER_NAME="localhost")).force_login(User.objects.get(username="dpo"))
    pages = _pages(random.Random())
    queries = {name: _queries(client, page()) for name, page in pages.items()}
    connection.close()
    _empty_the_cache()
    for name, times in _timed(pages, client.cookies["sessionid"].value).items():
        median, slow = np.percentile(times, [50, 95])
        print(f"{name}: {median:.0f} ms, {slow:.0f} ms at 95%, {queries[name]} queries")


def _empty_the_cache() -> None:
    """Of the requests' files and keys, and of SQLite's file. Folders stay cached."""
    os.sync()
    folders = (Shelf.CASES.folder, Shelf.CASES.key_folder)
    paths = [path for folder in folders for path in files_under(str(folder))]
    paths += map(str, settings.HOME.root.glob("*.sqlite3"))
    for path in paths:
        os.posix_fadvise(handle := os.open(path, os.O_RDONLY), 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(handle)


def _pages(draw: random.Random) -> Pages:
    ids = Case.objects.values_list("id", flat=True)
    waiting, closed = list(ids.filter(closed_at=None)), list(ids.exclude(closed_at=None))
    size, named = len(waiting) + len(closed), ids.exclude(name_key="").count()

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
        "Search by address": lambda: f"/requests/?q={draw.randrange(1, named)}@example.org",
        "Search by a rare word": lambda: f"/requests/?q={draw.randrange(1, named)}",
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
