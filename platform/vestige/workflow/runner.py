"""Run one job, however often it is delivered."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.utils import timezone

from unlearning.errors import VestigeError
from vestige.core import failures
from vestige.core.errors import StorageError
from vestige.intake import uploads
from vestige.jobs.leases import Lease, LeaseLostError
from vestige.jobs.models import Job
from vestige.recovery import journal
from vestige.workflow import stages
from vestige.workflow.enrolment import enrolment_job, import_job
from vestige.workflow.erasure import attempts
from vestige.workflow.lineage import decoder_job, model_jobs

logger = logging.getLogger(__name__)

MAX_TRIES = 3
JOBS: Mapping[str, Callable[[Lease], None]] = {
    Job.Kind.SEAL: stages.seal,
    Job.Kind.ERASE: stages.erase,
    Job.Kind.AUDIT: stages.audit_again,
    Job.Kind.FINALISE: stages.finalise,
    Job.Kind.GENERATOR: model_jobs.register_generator,
    Job.Kind.DECODER: decoder_job.train,
    Job.Kind.REGISTER: model_jobs.register,
    Job.Kind.ADMIT: model_jobs.admit_version,
    Job.Kind.BASE: model_jobs.give_base,
    Job.Kind.REINDEX: model_jobs.index_anew,
    Job.Kind.IMPORT: import_job.import_photos,
    Job.Kind.ENROL: enrolment_job.enrol,
}


def run_job(job_id: UUID, *, when_hung: Callable[[], object] | None = None) -> bool:
    """False if it was not ours to run."""
    lease = Lease.claim(job_id)
    if lease is None:
        return False
    logger.info("Running %s.", lease.job)
    with lease.kept_alive(when_hung), suppress(LeaseLostError):
        if lease.job.tries > MAX_TRIES:
            lease.fail(f"The worker stopped {MAX_TRIES} times. It may lack memory.")
            return True
        try:
            if not attempts.started_over(lease):
                JOBS[lease.job.kind](lease)
        except LeaseLostError:
            raise
        except Exception as error:
            _deal_with(error, lease)
    if lease.job.case_id:
        journal.record(lease.job.case_id)
    else:
        uploads.destroy_spent()
    return True


def _deal_with(error: Exception, lease: Lease) -> None:
    """If this fails too, the lease lapses, and the job is taken up again."""
    connection.close()  # It may be what broke.
    can_wait = lease.job.created_at > timezone.now() - timedelta(hours=settings.JOB_HOURS)
    if can_wait and (reason := failures.transient_cause(error)):
        logger.warning("%s: %s.", lease.job, reason.lower())
        lease.put_off(reason)
    elif failures.is_out_of_memory(error):
        _try_smaller(lease)
    elif isinstance(error, VestigeError):
        # Another request may just have dropped the candidate that they share.
        if isinstance(error, StorageError) or not attempts.started_over(lease):
            lease.fail(str(error))
    else:
        logger.error("%s met an unexpected error.", lease.job, exc_info=error)
        cause = f"An unexpected {type(error).__name__}; the worker's log says where."
        if lease.job.tries >= MAX_TRIES:
            lease.fail(cause)
            return
        with lease.ending(Job.State.QUEUED, cause):
            pass


def _try_smaller(lease: Lease) -> None:
    job = lease.job
    if job.tries < MAX_TRIES and (size := attempts.smaller_batch(job)):
        with lease.ending(Job.State.QUEUED):
            Job.objects.filter(id=job.id).update(settings={"batch_size": size})
    else:
        lease.fail("The worker ran out of memory. Give it more, or choose a lighter method.")
