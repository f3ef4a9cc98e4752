"""One scan runs at a time, and serves every request that is waiting for one."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from django.conf import settings
from filelock import FileLock, Timeout

from vestige.jobs import queue
from vestige.jobs.leases import MAX_TRIES, Lease, LeaseLostError
from vestige.jobs.models import Job, Jobs

logger = logging.getLogger(__name__)

WAITING, MOST_AT_ONCE = "Waiting for the next scan", 200
# A waiting job is woken. It comes back by itself only if whoever was to wake it has died.
_LEASES_TO_WAIT = 10
# After a long scan the next one waits, so that it serves more requests and leaves time for others.
_LONG_SECONDS, _REST_FACTOR, _LONGEST_REST = 5, 2, 60

Outcome = TypeVar("Outcome")


class Turn:
    """The requests of one scan. `lead` is the job that runs it."""

    def __init__(self, lead: Lease) -> None:
        self._lead, self.companions = lead, list[Lease]()

    def each(self, step: Callable[[Lease], Outcome]) -> dict[Lease, Outcome]:
        """Another's failure is its own. It counts as a try, and its last try runs alone."""
        outcomes = {}
        for other in list(self.companions):
            try:
                outcomes[other] = step(other)
            except Exception as error:
                logger.warning("%s left a scan (%s).", other.job, type(error).__name__)
                self.companions.remove(other)
                with suppress(LeaseLostError), other.ending(Job.State.QUEUED):
                    pass
        # Last, since its end stops the heartbeat of them all.
        return outcomes | {self._lead: step(self._lead)}


@contextmanager
def turn(lease: Lease) -> Iterator[Turn | None]:
    """None if a scan is under way. The job has then been put off until the next."""
    with ExitStack() as stack:
        stack.callback(_wake_if_free)
        try:
            stack.enter_context(_lock())
        except Timeout:
            lease.put_off(WAITING, leases=_LEASES_TO_WAIT)
            yield None
            return
        _rest(lease)
        ours, began = Turn(lease), time.time()
        stack.callback(_give_back, ours)
        for job in _waiting().filter(tries__lt=MAX_TRIES - 1)[: MOST_AT_ONCE - 1]:
            if lease.job.tries < MAX_TRIES and (other := _taken(job, lease)):
                ours.companions.append(other)
        yield ours
        took = time.time() - began
        rest = min(_REST_FACTOR * took, _LONGEST_REST) if took > _LONG_SECONDS else 0
        _rest_file().write_text(str(time.time() + rest))


def _waiting() -> Jobs:
    return Job.objects.filter(state=Job.State.QUEUED, stage=WAITING, case__hold="")


def _taken(job: Job, lead: Lease) -> Lease | None:
    Job.objects.filter(id=job.id).update(not_before=None)
    return Lease.claim(job.id, beside=lead)


def _give_back(ours: Turn) -> None:
    """Any worker may sign their certificates. Those that are pending have ended already."""
    for other in ours.companions:
        with suppress(LeaseLostError):
            other.put_off("Waiting for a worker", leases=0)
    for other in ours.companions[:1]:
        queue.send(other.job)


def _wake_if_free() -> None:
    """Both who leaves and who has just come call this, so that neither can miss the other."""
    if first := _waiting().exclude(not_before=None).first():
        with suppress(Timeout), _lock():
            Job.objects.filter(id=first.id).update(not_before=None)


def _rest(lease: Lease) -> None:
    with suppress(FileNotFoundError, ValueError):
        if (left := float(_rest_file().read_text()) - time.time()) > 0:
            lease.report("Gathering requests for the next scan", 0.2)
            until = time.monotonic() + min(left, _LONGEST_REST)
            while (left := until - time.monotonic()) > 0 and _waiting().count() < MOST_AT_ONCE - 1:
                time.sleep(min(left, 1))


def _lock() -> FileLock:
    return FileLock(settings.HOME.keys / ".scan.lock", blocking=False)


def _rest_file() -> Path:
    path: Path = settings.HOME.keys / ".scan.next"
    return path
