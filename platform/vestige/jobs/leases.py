"""A worker's claim on a job. It lapses unless renewed, and only its holder can write results."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import Error, IntegrityError, connection, transaction
from django.db.models import F
from django.utils import timezone

from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.core.retries import Claim
from vestige.core.retries import LeaseLostError as LeaseLostError
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel

logger = logging.getLogger(__name__)

MAX_TRIES = 3
_PROGRESS_EVERY_SECONDS = 0.5
_LEASES_TO_END_IN = 60


class Lease(Claim[Job]):
    def __init__(self, job: Job, token: uuid.UUID) -> None:
        super().__init__(job, "lease_token", token)
        self.job, self._token, self._reported_at = job, token, 0.0

    @classmethod
    def claim(cls, job_id: uuid.UUID, beside: "Lease | None" = None) -> "Lease | None":
        """None if the job is finished, held by someone else, or must wait its turn.

        Whatever keeps `beside` alive keeps this one alive too.
        """
        token = beside._token if beside else uuid.uuid4()
        try:
            with transaction.atomic():
                # Locked first, so that the conditions below see a rival's finished claim.
                job = Job.objects.select_for_update().filter(id=job_id).first()
                if job is None or not claimable().filter(id=job_id).exists():
                    return None
                Job.objects.filter(id=job_id).update(
                    state=Job.State.RUNNING,
                    lease_token=token,
                    lease_expires_at=_expiry(),
                    tries=F("tries") + 1,
                )
        except IntegrityError:
            return None  # Another job took the model first.
        job.refresh_from_db()
        return cls(job, token)

    @property
    def case(self) -> Case:
        if self.job.case is None:
            raise ConflictError("This job belongs to no request.")
        return self.job.case

    @property
    def model(self) -> RegisteredModel:
        if self.job.model is None:
            raise ConflictError("This job names no model.")
        return self.job.model

    def report(self, stage: str, done: float) -> None:
        if (
            stage != self.job.stage
            or time.monotonic() > self._reported_at + _PROGRESS_EVERY_SECONDS
        ):
            self.job.stage, self._reported_at = stage, time.monotonic()
            self._update(stage=stage, progress=done)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """A transaction that happens only if the lease still holds, and during which it will."""
        with transaction.atomic():
            self._update()
            yield

    @contextmanager
    def ending(
        self, state: Job.State = Job.State.DONE, error: str = "", outcome: str = ""
    ) -> Iterator[None]:
        """The same, and the job leaves our hands with it."""
        with transaction.atomic():
            self._update(
                state=state, error=error, outcome=outcome, lease_token=None, sent_at=timezone.now()
            )
            yield
            job = self.job
            # A request's own entries tell of its finished jobs.
            if state == Job.State.FAILED or (state == Job.State.DONE and not job.case_id):
                ledger.append(
                    Action(f"job.{state}"), case_id=job.case_id, kind=job.kind, job=str(job.id)
                )

    def fail(self, cause: str) -> None:
        with self.ending(Job.State.FAILED, cause):
            Case.objects.filter(jobs=self.job).update(has_failed=True)

    def put_off(self, reason: str, *, leases: int = 1, cause: str = "") -> None:
        """Give the job back for a while, without counting this as one of its tries."""
        until = timezone.now() + timedelta(seconds=leases * settings.LEASE_SECONDS)
        with self.ending(Job.State.QUEUED, cause):
            Job.objects.filter(id=self.job.id).update(
                stage=reason, progress=0, tries=F("tries") - 1, not_before=until
            )

    @contextmanager
    def kept_alive(self, when_hung: Callable[[], object] | None = None) -> Iterator[None]:
        """Until its time is up. `when_hung` is called if the work goes on long after that."""
        stop = threading.Event()
        heart = threading.Thread(target=self._beat, args=[stop, when_hung], daemon=True)
        heart.start()
        try:
            yield
        finally:
            stop.set()
            heart.join()

    def _beat(self, stop: threading.Event, when_hung: Callable[[], object] | None) -> None:
        limit = time.monotonic() + 3600 * settings.JOB_HOURS
        with suppress(LeaseLostError):
            while not stop.wait(settings.LEASE_SECONDS / 4):
                try:
                    if time.monotonic() > limit:
                        self.fail(f"It passed its time limit of {settings.JOB_HOURS:g} hours.")
                    self._update()
                    ours = Job.objects.filter(state=Job.State.RUNNING, lease_token=self._token)
                    ours.update(lease_expires_at=_expiry())
                except Error:
                    logger.warning("The lease on %s could not be renewed.", self.job)
                finally:
                    connection.close()
        if not stop.wait(_LEASES_TO_END_IN * settings.LEASE_SECONDS) and when_hung:
            when_hung()

    def _update(self, **fields: object) -> None:
        self.update(lease_expires_at=_expiry(), **fields)


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
