"""Put jobs on the broker, and put them there again until they are done."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID

from celery import Celery
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest
from vestige.jobs.models import Job
from vestige.registry.models import ModelVersion, RegisteredModel

logger = logging.getLogger(__name__)

TASK_NAME = "vestige.run_job"

app = Celery("vestige")
app.conf.update(
    task_default_queue="cpu",
    task_ignore_result=True,
    accept_content=["json"],
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
)


def enqueue(
    kind: Job.Kind,
    *,
    case: ErasureRequest | None = None,
    model: RegisteredModel | None = None,
    settings: Mapping[str, object] | None = None,
    actor: User | None = None,
) -> Job:
    job = Job.objects.create(
        kind=kind, case=case, model=model, settings=settings or {}, requested_by=actor
    )
    transaction.on_commit(lambda: send(job.id))
    return job


def send(job_id: UUID) -> None:
    try:
        with app.connection_for_write(settings.BROKER_URL) as connection:
            app.send_task(TASK_NAME, args=[str(job_id)], connection=connection, retry=False)
    except Exception as error:
        # Each transport has its own errors, and none loses the job: the sweeper sends it later.
        logger.warning("Job %s was not sent (%s).", job_id, type(error).__name__)
        return
    Job.objects.filter(id=job_id).update(sent_at=timezone.now())


def claimable() -> QuerySet[Job]:
    """Jobs that nobody holds, and whose turn it is.

    An erasure starts from the last released version, so it waits out any candidate's review.
    Nothing starts for a request that is on legal hold.
    """
    candidate = ModelVersion.objects.filter(
        model=OuterRef("model"), state=ModelVersion.State.CANDIDATE
    )
    rival = Job.objects.filter(model=OuterRef("model"), state=Job.State.RUNNING)
    abandoned = Q(state=Job.State.RUNNING, lease_expires_at__lt=timezone.now())
    held = ErasureRequest.objects.filter(id=OuterRef("case")).exclude(hold="")
    its_turn = ~Exists(rival) & ~Exists(held) & (~Q(kind=Job.Kind.ERASE) | ~Exists(candidate))
    return Job.objects.filter(abandoned | Q(its_turn, state=Job.State.QUEUED))


def sweep() -> int:
    """Send again what a dead worker or a forgetful broker dropped. Returns how many."""
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS / 3)
    overdue = list(claimable().exclude(sent_at__gt=lately).values_list("id", flat=True))
    for job_id in overdue:
        send(job_id)
    return len(overdue)
