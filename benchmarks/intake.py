"""File requests over HTTP at a fixed rate, then count what arrived."""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vestige.startup import start

# Every twentieth request is sent twice at once: with its idempotency key and without, in turn.
_TWICE_EVERY = 20
_CONNECTIONS, _PATIENCE_SECONDS = 64, 600


@dataclass(frozen=True)
class Answer:
    subject: str
    status: int
    case: str
    seconds: float


class _Receiver(asyncio.Protocol):
    """This process shares the cores, so it speaks as little HTTP as it can."""

    heard: set[bytes] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport, self._read = transport, b""

    def data_received(self, data: bytes) -> None:
        self._read += data
        if found := re.search(rb'"request_id":"(.{36})".*}}$', self._read):
            self.heard.add(found[1])
            self._transport.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
            self._transport.close()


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
    listener = socket.create_server(("127.0.0.1", 0))
    url = "" if arguments.no_webhook else f"http://127.0.0.1:{listener.getsockname()[1]}/"
    key = _set_up(subjects, url)
    with _running("worker"), _running("serve", "--port", "0") as said:
        (port,) = re.findall(r":(\d+)/", said)
        sender = _Sender(int(port), key)
        answers, took, lag = asyncio.run(
            _measure(sender, subjects, arguments.rate, listener if url else None)
        )

    times = np.percentile([1000 * answer.seconds for answer in answers], [50, 95, 99, 100])
    print(f"{len(answers):,} calls for {len(subjects):,} requests in {took:.2f} s")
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
    from vestige.accounts.models import USUAL_FOR_A_SYSTEM
    from vestige.events import webhooks
    from vestige.gallery.identifiers import pseudonym_of
    from vestige.gallery.models import Person
    from vestige.workflow.access import allowed_hosts
    from vestige.workflow.access.systems import issue_system_key

    Person.objects.bulk_create(
        Person(pseudonym=pseudonym_of(subject), state=Person.State.ENROLLED) for subject in subjects
    )
    key, secret = issue_system_key(
        actor=None, system="Doors", scopes=USUAL_FOR_A_SYSTEM, calls_a_minute=2 * len(subjects)
    )
    if webhook_url:
        allowed_hosts.allow(actor=None, address=webhook_url)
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


class _Sender:
    def __init__(self, port: int, key: str) -> None:
        self._port, self._key = port, key
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    async def post(self, body: str, headers: str = "") -> tuple[int, str]:
        async with self._turns:
            if not self._idle:
                self._idle.append(await asyncio.open_connection("127.0.0.1", self._port))
            reader, writer = self._idle.pop(0)
            writer.write(
                f"POST /api/v1/requests/ HTTP/1.1\r\nHost: localhost\r\n{headers}"
                f"Authorization: Bearer {self._key}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            (length,) = re.findall(rb"Content-Length: (\d+)", head)
            content = json.loads(await reader.readexactly(int(length)))
            self._idle.append((reader, writer))
        return int(head.split()[1]), content.get("id", "")

    async def file(self, subject: str, headers: str, due: float) -> Answer:
        status, case = await self.post(
            json.dumps({"subject": subject, "proof": "account"}), headers
        )
        return Answer(subject, status, case, time.perf_counter() - due)


async def _measure(
    sender: _Sender, subjects: list[str], rate: int, listener: socket.socket | None
) -> tuple[list[Answer], float, float]:
    """On a timetable, so that a slow answer delays no later call and hides no queue."""
    if listener:
        await asyncio.get_running_loop().create_server(_Receiver, sock=listener)
    await sender.post("{}")  # It is refused, once the server is up.
    started, waiting = time.perf_counter(), []
    for number, subject in enumerate(subjects):
        await asyncio.sleep((due := started + number / rate) - time.perf_counter())
        once = f"Idempotency-Key: {uuid.uuid4()}\r\n" if number % (2 * _TWICE_EVERY) else ""
        for _ in range(1 if number % _TWICE_EVERY else 2):
            waiting.append(asyncio.create_task(sender.file(subject, once, due)))
    answers, ended = await asyncio.gather(*waiting), time.perf_counter()
    while listener and len(_Receiver.heard) < len(subjects):
        if time.perf_counter() > ended + _PATIENCE_SECONDS:
            break
        await asyncio.sleep(0.1)
    return answers, ended - started, time.perf_counter() - ended


def _count(subjects: list[str], answers: list[Answer]) -> None:
    from vestige.cases.models import Case
    from vestige.recovery import checkpoints

    stored = {str(case.id): case.file.details().identifier for case in Case.objects.all()}
    lost = len(set(subjects) - set(stored.values()))
    doubled = len(stored) - len(set(stored.values()))
    misled = sum(stored.get(answer.case) != answer.subject for answer in answers)
    unmatched = Case.objects.filter(person_id=None).count()
    print(f"Lost: {lost}. Doubled: {doubled}. Unmatched: {unmatched}. Wrong answers: {misled}.")
    print(f"The ledger holds up to entry {checkpoints.check()[0]:,}.")
    if lost or doubled or misled or unmatched:
        sys.exit(1)


if __name__ == "__main__":
    main()
