"""Run one job, however often it is delivered."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.utils import timezone

from vestige.core import failures
from vestige.core.errors import StorageError, VestigeError
from vestige.intake import uploads
from vestige.jobs.leases import MAX_TRIES, Lease, LeaseLostError
from vestige.jobs.models import Job
from vestige.recovery import journal
from vestige.workflow import admitting, stages
from vestige.workflow.enrolment import jobs, leavers
from vestige.workflow.erasure import attempts, search_job
from vestige.workflow.registry import list_jobs, model_jobs, shard_jobs, table_keys
from vestige.workflow.training_sets import checkpoint_folders, indexing

logger = logging.getLogger(__name__)

_SMALLEST_BATCH = 2
JOBS: Mapping[str, Callable[[Lease], None]] = {
    Job.Kind.SEAL: stages.seal,
    Job.Kind.ERASE: stages.erase,
    Job.Kind.AUDIT: stages.audit_again,
    Job.Kind.FINALISE: stages.finalise,
    Job.Kind.GENERATOR: model_jobs.take_generator,
    Job.Kind.DECODER: model_jobs.make_decoder,
    Job.Kind.REGISTER: model_jobs.register,
    Job.Kind.ADMIT: admitting.admit_version,
    Job.Kind.DECLARE: list_jobs.declare,
    Job.Kind.PREVIEW: list_jobs.preview,
    Job.Kind.MANIFEST: list_jobs.check,
    Job.Kind.BUILD: model_jobs.attach_build,
    Job.Kind.CHECKPOINTS: checkpoint_folders.look,
    Job.Kind.BASE: model_jobs.give_base,
    Job.Kind.REINDEX: model_jobs.index_anew,
    Job.Kind.REKEY: model_jobs.renew_key,
    Job.Kind.CONVERT: shard_jobs.convert,
    Job.Kind.SHARD: shard_jobs.train_shard,
    Job.Kind.ADOPT: shard_jobs.adopt,
    Job.Kind.IMPORT: jobs.import_photos,
    Job.Kind.ENROL: jobs.enrol,
    Job.Kind.SEARCH: search_job.search,
    Job.Kind.INDEX: indexing.index_set,
    Job.Kind.REMOVE: leavers.clear,
    Job.Kind.MIGRATE: table_keys.migrate,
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
    """With half the batch that an erasure last ran with, if its method has batches."""
    job = lease.job
    planned = lease.case.plan.of(job.model_id).settings if job.kind == Job.Kind.ERASE else {}
    size = (planned | job.settings).get("batch_size") if planned else None
    if job.tries < MAX_TRIES and isinstance(size, int) and size >= 2 * _SMALLEST_BATCH:
        with lease.ending(Job.State.QUEUED):
            Job.objects.filter(id=job.id).update(settings={"batch_size": size // 2})
    else:
        lease.fail("The worker ran out of memory. Give it more, or choose a lighter method.")
