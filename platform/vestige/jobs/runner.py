"""Run one job, however often it is delivered."""

import logging
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from uuid import UUID

from unlearning.errors import VestigeError
from vestige.cases import attempt, finalising, sealing
from vestige.cases.models import ErasureRequest
from vestige.intake import enrolment_job, import_job, uploads
from vestige.jobs.leases import Lease, LeaseLostError
from vestige.jobs.models import Job
from vestige.recovery import journal
from vestige.registry import decoder_job, model_jobs

logger = logging.getLogger(__name__)

MAX_TRIES = 3
STEPS: Mapping[str, Callable[[Lease], None]] = {
    Job.Kind.SEAL: sealing.seal,
    Job.Kind.ERASE: attempt.erase_and_audit,
    Job.Kind.AUDIT: attempt.audit_again,
    Job.Kind.FINALISE: finalising.finalise,
    Job.Kind.DECODER: decoder_job.train,
    Job.Kind.REGISTER: model_jobs.register,
    Job.Kind.ADMIT: model_jobs.admit_version,
    Job.Kind.BASE: model_jobs.give_base,
    Job.Kind.REINDEX: model_jobs.index_anew,
    Job.Kind.IMPORT: import_job.import_photos,
    Job.Kind.ENROL: enrolment_job.enrol,
}
# By name, since diffusers takes seconds to import.
_FOR_GENERATORS: Mapping[str, str] = {
    Job.Kind.ERASE: "vestige.generators.attempt:erase_and_audit",
    Job.Kind.AUDIT: "vestige.generators.attempt:audit_again",
    Job.Kind.GENERATOR: "vestige.generators.registering:register_upload",
}


def run_job(job_id: UUID) -> None:
    lease = Lease.claim(job_id)
    if lease is None:
        return
    logger.info("Running %s.", lease.job)
    with lease.kept_alive(), suppress(LeaseLostError):
        if lease.job.tries > MAX_TRIES:
            _fail(lease, f"The worker stopped {MAX_TRIES} times. It may lack memory.")
            return
        try:
            _step_of(lease.job)(lease)
        except LeaseLostError:
            raise
        except VestigeError as error:
            _fail(lease, str(error))
        except Exception as error:
            logger.exception("%s met an unexpected error.", lease.job)
            cause = f"An unexpected {type(error).__name__}; the worker's log has the details."
            if lease.job.tries < MAX_TRIES:
                with lease.ending(Job.State.QUEUED, cause):
                    return
            _fail(lease, cause)
    if lease.job.case_id:
        journal.record(lease.job.case_id)
    else:
        uploads.destroy_spent()


def _step_of(job: Job) -> Callable[[Lease], None]:
    if job.kind == Job.Kind.GENERATOR or (job.model and job.model.is_generator):
        step: Callable[[Lease], None] = pkgutil.resolve_name(_FOR_GENERATORS[job.kind])
        return step
    return STEPS[job.kind]


def _fail(lease: Lease, cause: str) -> None:
    with lease.ending(Job.State.FAILED, cause):
        ErasureRequest.objects.filter(jobs=lease.job).update(has_failed=True)
