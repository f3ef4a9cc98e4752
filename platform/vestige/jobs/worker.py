"""The Celery worker process."""

import logging
import os
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from uuid import UUID

import torch
from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout

from vestige.jobs import housekeeping, presence
from vestige.jobs.models import Job, Queue
from vestige.jobs.queue import TASK_NAME, app
from vestige.jobs.runner import run_job

logger = logging.getLogger(__name__)

# Two at once would share the device, and the random numbers that make a run repeatable.
_heavy_slot = threading.Lock()


@app.task(name=TASK_NAME)
def run_job_task(job_id: str) -> None:
    try:
        is_heavy = Job.objects.filter(id=job_id, kind__in=Job.HEAVY).exists()
        with _room(is_heavy) as has_room:
            if has_room:
                run_job(UUID(job_id), when_hung=_give_up)
            else:
                # The sweeper sends it again, and another worker may be free.
                Job.objects.filter(id=job_id).update(sent_at=None)
    finally:
        connection.close()


@contextmanager
def _room(is_heavy: bool) -> Iterator[bool]:
    with ExitStack() as held:
        has_room = not is_heavy or _heavy_slot.acquire(blocking=False)
        if is_heavy and has_room:
            held.callback(_heavy_slot.release)
            try:
                if torch.cuda.is_available():
                    held.enter_context(_lock_of_the_card())
                    held.callback(torch.cuda.empty_cache)
            except Timeout:
                has_room = False
        yield has_room


def _lock_of_the_card() -> FileLock:
    """For workers that share a machine, and its temporary folder."""
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].replace("/", "-")
    return FileLock(Path(tempfile.gettempdir(), f"vestige-cuda-{card}.lock"), blocking=False)


def _give_up() -> None:
    """A thread cannot be stopped from outside, and whatever started us starts another worker."""
    logger.critical("A job that was stopped does not end, so this worker exits.")
    os._exit(1)


def work(queues: Collection[str] = Queue.values) -> None:
    if hasattr(os, "nice"):
        # On a shared machine, whoever waits for a page or a call comes first.
        os.nice(10)
    app.conf.update(broker_url=settings.BROKER_URL)
    rounds = housekeeping.rounds() if Queue.CPU in queues else []
    for chores in (
        *rounds,
        [housekeeping.Chore(partial(presence.announce, queues), presence.EVERY_SECONDS)],
    ):
        pause = settings.LEASE_SECONDS / 10
        threading.Thread(target=housekeeping.keep_doing, args=[chores, pause], daemon=True).start()
    # A second thread, so that an erasure in progress never holds up a plain deletion.
    threads = 2 if Queue.CPU in queues else 1
    app.worker_main(
        [
            *("--quiet", "worker", "--pool=threads", f"--concurrency={threads}"),
            f"--queues={','.join(queues)}",
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
    )
