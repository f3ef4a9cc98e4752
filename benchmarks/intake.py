"""File requests over HTTP at a fixed rate, then count what arrived."""

import argparse
import json
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from vestige.startup import start

# Every twentieth request is sent twice at once: with its idempotency key and without, in turn.
_TWICE_EVERY = 20
_SENDERS, _PATIENCE_SECONDS = 64, 600


@dataclass(frozen=True)
class Answer:
    subject: str
    status: int
    case: str
    seconds: float


class _Receiver(BaseHTTPRequestHandler):
    heard: set[str] = set()

    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.heard.add(event["data"]["request_id"])
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--rate", type=int, default=100, help="requests a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--no-webhook", action="store_true")
    arguments = parser.parse_args()
    if arguments.home.exists():
        parser.error("name a new folder")
    os.environ["VESTIGE_HOME"] = str(arguments.home)
    os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
    start()

    subjects = [f"member-{number}" for number in range(arguments.rate * arguments.seconds)]
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), _Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    url = "" if arguments.no_webhook else f"http://127.0.0.1:{receiver.server_port}/"
    key = _set_up(subjects, url)
    with _running("worker"), _running("serve", "--port", "0") as said:
        (port,) = re.findall(r":(\d+)/", said)
        _Sender(int(port), key).wait_until_ready()
        started = time.perf_counter()
        answers = _send(_Sender(int(port), key), subjects, arguments.rate)
        sent = time.perf_counter()
        while url and len(_Receiver.heard) < len(subjects):
            if time.perf_counter() > sent + _PATIENCE_SECONDS:
                break
            time.sleep(0.1)
        lag = time.perf_counter() - sent

    times = np.percentile([1000 * answer.seconds for answer in answers], [50, 95, 99, 100])
    print(f"{len(answers):,} calls for {len(subjects):,} requests in {sent - started:.2f} s")
    print(f"Statuses: {dict(Counter(answer.status for answer in answers))}")
    print(
        "From when each was due: median {:.0f}, 95% {:.0f}, 99% {:.0f}, all {:.0f} ms".format(
            *times
        )
    )
    if url:
        print(f"The webhook heard of {len(_Receiver.heard):,}, the last {lag:.0f} s after the end")
    _count(subjects, answers)


def _set_up(subjects: list[str], webhook_url: str) -> str:
    """The people have rows and no photos, since filing reads no more of them."""
    from vestige.accounts.scopes import USUAL_FOR_A_SYSTEM
    from vestige.connectors.systems import issue_system_key
    from vestige.events import webhooks
    from vestige.gallery.identifiers import pseudonym_of
    from vestige.gallery.models import Person
    from vestige.outbound import hosts

    Person.objects.bulk_create(
        Person(pseudonym=pseudonym_of(subject), state=Person.State.ENROLLED) for subject in subjects
    )
    key, secret = issue_system_key(
        actor=None, system="Doors", scopes=USUAL_FOR_A_SYSTEM, calls_a_minute=2 * len(subjects)
    )
    if webhook_url:
        hosts.allow(actor=None, address=webhook_url)
        webhooks.add(actor=key.user, url=webhook_url, types=["request.filed"])
    return secret


@contextmanager
def _running(*arguments: str) -> Iterator[str]:
    command = [sys.executable, "-m", "vestige", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline()
        finally:
            process.terminate()


class _Sender(threading.local):
    def __init__(self, port: int, key: str) -> None:
        self._server = HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def wait_until_ready(self) -> None:
        self._server.request("GET", "/api/v1/requests/", headers=self._headers)
        self._server.getresponse().read()

    def file(self, subject: str, once: dict[str, str], due: float) -> Answer:
        body = json.dumps({"subject": subject, "proof": "account"})
        self._server.request("POST", "/api/v1/requests/", body, self._headers | once)
        response = self._server.getresponse()
        case = json.loads(response.read()).get("id", "")
        return Answer(subject, response.status, case, time.perf_counter() - due)


def _send(sender: _Sender, subjects: list[str], rate: int) -> list[Answer]:
    """On a timetable, so that a slow answer delays no later call and hides no queue."""
    started, waiting = time.perf_counter(), []
    with ThreadPoolExecutor(_SENDERS) as pool:
        for number, subject in enumerate(subjects):
            due = started + number / rate
            time.sleep(max(0, due - time.perf_counter()))
            once = {"Idempotency-Key": str(uuid.uuid4())} if number % (2 * _TWICE_EVERY) else {}
            for _ in range(1 if number % _TWICE_EVERY else 2):
                waiting.append(pool.submit(sender.file, subject, once, due))
    return [answer.result() for answer in waiting]


def _count(subjects: list[str], answers: list[Answer]) -> None:
    from vestige.cases.models import ErasureRequest
    from vestige.ledger import checkpoints

    stored = {str(case.id): case.file.details().identifier for case in ErasureRequest.objects.all()}
    lost = len(set(subjects) - set(stored.values()))
    doubled = len(stored) - len(set(stored.values()))
    misled = sum(stored.get(answer.case) != answer.subject for answer in answers)
    unmatched = ErasureRequest.objects.filter(person_id=None).count()
    print(f"Lost: {lost}. Doubled: {doubled}. Unmatched: {unmatched}. Wrong answers: {misled}.")
    print(f"The ledger holds up to entry {checkpoints.check()[0]:,}.")
    if lost or doubled or misled or unmatched:
        sys.exit(1)


if __name__ == "__main__":
    main()
