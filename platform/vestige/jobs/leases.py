"""A worker's claim on a job. It lapses unless renewed, and only its holder can write results."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, IntegrityError, connection, transaction
from django.db.models import F
from django.utils import timezone

from vestige.cases.models import ErasureRequest
from vestige.errors import ConflictError
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.ledger import services as ledger
from vestige.registry.models import RegisteredModel

logger = logging.getLogger(__name__)

_PROGRESS_EVERY_SECONDS = 0.5


class LeaseLostError(Exception):
    """Another worker has taken the job over."""


class Lease:
    def __init__(self, job: Job, token: uuid.UUID) -> None:
        self.job = job
        self._token = token
        self._reported_at = 0.0

    @classmethod
    def claim(cls, job_id: uuid.UUID) -> "Lease | None":
        """None if the job is finished, held by someone else, or must wait its turn."""
        token = uuid.uuid4()
        try:
            with transaction.atomic():
                # Locked first, so that the conditions below see a rival's finished claim.
                job = Job.objects.select_for_update().filter(id=job_id).first()
                won = (
                    claimable()
                    .filter(id=job_id)
                    .update(
                        state=Job.State.RUNNING,
                        lease_token=token,
                        lease_expires_at=_expiry(),
                        tries=F("tries") + 1,
                    )
                )
        except IntegrityError:
            return None  # Another job took the model first.
        if job is None or not won:
            return None
        job.refresh_from_db()
        return cls(job, token)

    @property
    def case(self) -> ErasureRequest:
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
                ledger.append(f"job.{state}", case_id=job.case_id, kind=job.kind, job=str(job.id))

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        stop = threading.Event()
        heart = threading.Thread(target=self._beat, args=[stop], daemon=True)
        heart.start()
        try:
            yield
        finally:
            stop.set()
            heart.join()

    def _beat(self, stop: threading.Event) -> None:
        while not stop.wait(settings.LEASE_SECONDS / 4):
            try:
                self._update()
            except LeaseLostError:
                return
            except DatabaseError:
                logger.warning("The lease on %s could not be renewed.", self.job)
            finally:
                connection.close()

    def _update(self, **fields: object) -> None:
        held = Job.objects.filter(id=self.job.id, lease_token=self._token)
        if not held.update(lease_expires_at=_expiry(), **fields):
            raise LeaseLostError


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
