"""Put jobs on the broker, and put them there again until they are done."""

import logging
import ssl
from collections.abc import Mapping
from datetime import timedelta
from itertools import takewhile
from urllib.parse import urlsplit

from celery import Celery
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone
from kombu import Connection

from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.jobs.models import Job, Jobs, Queue
from vestige.registry.models import ModelVersion, RegisteredModel

logger = logging.getLogger(__name__)

TASK_NAME = "vestige.run_job"
_BROKER_SECONDS, _HEAD = 3, 8

app = Celery("vestige")
app.conf.update(
    task_default_queue="cpu",
    task_ignore_result=True,
    accept_content=["json"],
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    worker_cancel_long_running_tasks_on_connection_loss=False,
)


def enqueue(
    kind: Job.Kind,
    *,
    case: Case | None = None,
    model: RegisteredModel | None = None,
    settings: Mapping[str, object] | None = None,
    actor: User | None = None,
) -> Job:
    job = Job.objects.create(
        kind=kind, case=case, model=model, settings=settings or {}, requested_by=actor
    )
    transaction.on_commit(lambda: send(job))
    return job


def broker_tls() -> dict[str, object] | bool:
    """Left to itself, kombu checks no certificate for Redis, and no name for RabbitMQ."""
    url = urlsplit(settings.BROKER_URL)
    options: dict[str, dict[str, object]] = {
        "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
        "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": url.hostname},
    }
    return options.get(url.scheme, False)


def connected() -> Connection:
    """It gives up at once, since whoever sends may have a page waiting."""
    patience = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _BROKER_SECONDS)
    options = {"max_retries": 0, **patience} if not settings.BROKER_URL.startswith("sqla") else {}
    return app.connection_for_write(
        settings.BROKER_URL,
        ssl=broker_tls(),
        connect_timeout=_BROKER_SECONDS,
        transport_options=options,
    )


def send(job: Job) -> bool:
    try:
        with connected() as connection:
            app.send_task(
                TASK_NAME, args=[str(job.id)], queue=job.queue, connection=connection, retry=False
            )
    except Exception as error:
        # Each transport has its own errors, and none loses the job: the sweeper sends it later.
        logger.warning("Job %s was not sent (%s).", job.id, type(error).__name__)
        return False
    Job.objects.filter(id=job.id).update(sent_at=timezone.now())
    return True


def claimable() -> Jobs:
    """Jobs that nobody holds, and whose turn it is.

    An erasure starts from the last released version, so it waits out any candidate's review.
    The one with the earliest deadline goes first.
    Nothing starts for a request that is on legal hold.
    """
    candidate = ModelVersion.objects.filter(
        model=OuterRef("model"), state=ModelVersion.State.CANDIDATE
    )
    rival = Job.objects.filter(model=OuterRef("model"), state=Job.State.RUNNING)
    abandoned = Q(state=Job.State.RUNNING, lease_expires_at__lt=timezone.now())
    held = Case.objects.filter(id=OuterRef("case")).exclude(hold="")
    waiting = Job.objects.exclude(not_before__gt=timezone.now())
    sooner = waiting.filter(
        kind=Job.Kind.ERASE,
        state=Job.State.QUEUED,
        model=OuterRef("model"),
        case__hold="",
        case__due__lt=OuterRef("case__due"),
    )
    may_start = ~Q(kind=Job.Kind.ERASE) | ~Exists(candidate) & ~Exists(sooner)
    its_turn = ~Exists(rival) & ~Exists(held) & may_start
    return waiting.filter(abandoned | Q(its_turn, state=Job.State.QUEUED))


def next_in(queue: str) -> Jobs:
    """The first few, by deadline, since other workers may be taking the very first."""
    by_deadline = F("case__due").asc(nulls_last=True)
    return claimable().of_queue(queue).order_by(by_deadline, "created_at")[:_HEAD]


def sweep() -> int:
    """Send again what a dead worker or a forgetful broker dropped. Returns how many."""
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS / 3)
    heads = (job for queue in Queue.values for job in next_in(queue))
    overdue = (job for job in heads if job.sent_at is None or job.sent_at <= lately)
    return sum(takewhile(bool, map(send, overdue)))
