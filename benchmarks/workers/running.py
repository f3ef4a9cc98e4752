"""A new installation, its broker and its workers."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from vestige.startup import start


def install(home: Path, **settings: str) -> None:
    """On the PostgreSQL of .ci/with-postgres, and any broker that VESTIGE_BROKER_URL names."""
    if home.exists():
        sys.exit("Name a new folder.")
    database = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
    os.environ.update(settings, VESTIGE_HOME=str(home / "home"), VESTIGE_DATABASE_URL=database)
    start()


class Worker:
    def __init__(self, log: IO[str]) -> None:
        self._log = log
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "vestige", "worker"]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def workers(count: int, home: Path) -> Iterator[list[Worker]]:
    with (home / "workers.log").open("w") as log:
        started = [Worker(log) for _ in range(count)]
        try:
            yield started
        finally:
            for worker in started:
                worker.kill()
