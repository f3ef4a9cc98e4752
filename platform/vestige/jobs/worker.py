"""The Celery worker process."""

import os
import threading
from uuid import UUID

from django.conf import settings
from django.db import connection

from vestige.jobs import housekeeping
from vestige.jobs.queue import TASK_NAME, app
from vestige.jobs.runner import run_job


@app.task(name=TASK_NAME)
def run_job_task(job_id: str) -> None:
    try:
        run_job(UUID(job_id))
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
