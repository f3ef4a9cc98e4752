"""The worker process. Celery wakes its threads, and they take jobs from the database.

So no message is held during a job of hours, and a broker that stalls or forgets only delays one.
"""

import ctypes
import gc
import logging
import os
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

import torch
from django.conf import settings
from django.db import close_old_connections
from filelock import FileLock, Timeout

from unlearning.devices import best_device
from vestige.certificates.issuer import signing_key
from vestige.certificates.rendering import load_weasyprint
from vestige.jobs import presence
from vestige.jobs.models import Queue
from vestige.jobs.queue import TASK_NAME, app, broker_tls, next_in
from vestige.kinds import loading
from vestige.worker import scheduler
from vestige.workflow.runner import run_job

logger = logging.getLogger(__name__)

# Two heavy jobs would share the device, and the random numbers that make a run repeatable.
# A second light thread keeps a long import from holding up a deletion.
_THREADS = {Queue.GPU.value: 1, Queue.CPU.value: 2}
_stopping = threading.Event()
_hands: list["_Hand"] = []


class _Hand(threading.Thread):
    """Does one queue's jobs, one after another."""

    def __init__(self, queue: str) -> None:
        super().__init__(daemon=True)
        self._queue, self.woken = queue, threading.Event()

    def run(self) -> None:
        while not _stopping.is_set():
            self.woken.clear()
            try:
                has_worked = self._take_one()
                loading.close_if_retired()
            except Exception:
                logger.exception("A job could not be taken or ended.")
                has_worked = False
            finally:
                close_old_connections()
            if has_worked:
                _wake()
                if self._queue == Queue.GPU:
                    _hand_back_memory()
            self.woken.wait(settings.LEASE_SECONDS)

    def _take_one(self) -> bool:
        try:
            return any(self._ran(job.id) for job in next_in(self._queue))
        except Timeout:
            return False

    def _ran(self, job_id: UUID) -> bool:
        if self._queue == Queue.GPU and best_device().name == "cuda":
            with _the_card():
                return run_job(job_id, when_hung=_give_up)
        return run_job(job_id, when_hung=_give_up)


@app.task(name=TASK_NAME)
def hear_of_job(job_id: str) -> None:
    _wake()


def _wake() -> None:
    for hand in _hands:
        hand.woken.set()


@contextmanager
def _the_card() -> Iterator[None]:
    """Workers that share a machine, and its temporary folder, take turns."""
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].replace("/", "-")
    with FileLock(Path(tempfile.gettempdir(), f"vestige-cuda-{card}.lock"), blocking=False):
        try:
            yield
        finally:
            torch.cuda.empty_cache()


def _hand_back_memory() -> None:
    """Networks hang in cycles, and glibc keeps freed pages, so an idle worker would stay large."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _give_up() -> None:
    """A thread cannot be stopped from outside, and whatever started us starts another worker."""
    logger.critical("A job that was stopped does not end, so this worker exits.")
    os._exit(1)


def work(roles: Collection[str] = presence.ROLES) -> None:
    """Asked to stop, it first ends the jobs in hand."""
    # Better to learn of a missing library or key now than after someone's data is destroyed.
    load_weasyprint()
    if settings.SIGNING_KEY:
        with signing_key():
            pass
    print("The worker is running.", flush=True)
    if hasattr(os, "nice"):
        # On a shared machine, whoever waits for a page or a call comes first.
        os.nice(10)
    app.conf.update(broker_url=settings.BROKER_URL, broker_use_ssl=broker_tls())
    # Or each collection would go through all of torch, which takes a quarter of a light job's time.
    gc.freeze()
    scheduler.start(roles, best_device().capacity() if Queue.GPU in roles else None)
    queues = [queue for queue in Queue.values if queue in roles]
    _hands.extend(_Hand(queue) for queue in queues for _ in range(_THREADS[queue]))
    for hand in _hands:
        hand.start()
    try:
        app.worker_main(
            [
                *("--quiet", "worker", "--pool=solo", f"--queues={','.join(queues)}"),
                *("--without-gossip", "--without-mingle", "--without-heartbeat"),
            ]
        )
    finally:
        _stopping.set()
        _wake()
        for hand in _hands:
            hand.join()
