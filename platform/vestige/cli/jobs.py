"""Run a job in this process, unless a worker has it first."""

import time

from vestige import terminal
from vestige.core.errors import ConflictError
from vestige.core.exit_codes import Exit
from vestige.intake import uploads
from vestige.jobs.models import Job


def wait_for(job: Job) -> None:
    # Imported late: it brings torch, which the commands that run no job do without.
    from vestige.workflow.runner import run_job

    while job.is_active:
        if not run_job(job.id):
            time.sleep(1)
        job.refresh_from_db()


def carried_out(job: Job) -> Exit:
    wait_for(job)
    for remark in said.warnings if (said := uploads.remarks_of(job)) else ():
        terminal.warn(terminal.printable(str(remark)))
    if job.error:
        raise ConflictError(job.error)
    print(job.outcome)
    return Exit.DONE
