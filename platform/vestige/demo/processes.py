"""The demo's processes. Two run at a time, each on half of the cores."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import IO, Self

from django.conf import settings

from unlearning.progress import Progress, silent
from vestige.core.errors import VestigeError
from vestige.jobs.models import Job

_AT_ONCE = 2
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2


class Processes:
    def __enter__(self) -> Self:
        self._started: list[subprocess.Popen[bytes]] = []
        self._workers: list[subprocess.Popen[bytes]] = []
        return self

    def add_worker(self) -> None:
        with (settings.HOME.root / "worker.log").open("ab") as log:
            self._workers.append(self.start("vestige.demo.worker", log=log))

    def start(self, module: str, log: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
        threads = str(max(1, (os.cpu_count() or 1) // _AT_ONCE))
        shared = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")}
        self._started.append(
            subprocess.Popen(
                [sys.executable, "-m", module], env=shared | os.environ, stdout=log, stderr=log
            )
        )
        return self._started[-1]

    def wait_for(self, job: Job, progress: Progress = silent) -> None:
        while job.is_active:
            if any(worker.poll() is not None for worker in self._workers):
                raise VestigeError(f"A worker stopped. See worker.log in {settings.HOME.root}.")
            progress(job.stage, job.progress)
            time.sleep(_POLL_SECONDS)
            job.refresh_from_db()

    def __exit__(self, *error: object) -> None:
        for process in self._started:
            process.terminate()
        # A job that is cut short is taken up again when its lease lapses.
        end = time.monotonic() + _GRACE_SECONDS
        for process in self._started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, end - time.monotonic()))
            process.kill()
            process.wait()
