"""The Celery worker process."""

import os
import threading
from uuid import UUID

from django.conf import settings
from django.db import connection

from vestige.jobs import housekeeping
from vestige.jobs.models import Job
from vestige.jobs.queue import TASK_NAME, app
from vestige.jobs.runner import run_job

# Two at once would share the device, and the random numbers that make a run repeatable.
_heavy_slot = threading.Lock()


@app.task(name=TASK_NAME)
def run_job_task(job_id: str) -> None:
    try:
        if not Job.objects.filter(id=job_id, kind__in=Job.HEAVY).exists():
            run_job(UUID(job_id))
        elif _heavy_slot.acquire(blocking=False):
            try:
                run_job(UUID(job_id))
            finally:
                _heavy_slot.release()
        else:
            # The sweeper sends it again, and another worker may be free.
            Job.objects.filter(id=job_id).update(sent_at=None)
    finally:
        connection.close()


def work() -> None:
    if hasattr(os, "nice"):
        # On a shared machine, whoever waits for a page or a call comes first.
        os.nice(10)
    app.conf.update(broker_url=settings.BROKER_URL)
    for chores in housekeeping.rounds():
        pause = settings.LEASE_SECONDS / 10
        threading.Thread(target=housekeeping.keep_doing, args=[chores, pause], daemon=True).start()
    # A second thread, so that an erasure in progress never holds up a plain deletion.
    app.worker_main(
        [
            *("--quiet", "worker", "--pool=threads", "--concurrency=2"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
    )
