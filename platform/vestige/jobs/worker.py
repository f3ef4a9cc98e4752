"""The Celery worker process."""

import logging
import threading
import time
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, connection

from vestige.cases.services import rescan_pending
from vestige.jobs.queue import TASK_NAME, app, sweep
from vestige.jobs.runner import run_job

logger = logging.getLogger(__name__)


@app.task(name=TASK_NAME)
def run_job_task(job_id: str) -> None:
    try:
        run_job(UUID(job_id))
    finally:
        connection.close()


def work() -> None:
    app.conf.update(broker_url=settings.BROKER_URL)
    threading.Thread(target=_sweep_forever, daemon=True).start()
    # A second thread, so that an erasure in progress never holds up a plain deletion.
    app.worker_main(
        [
            *("--quiet", "worker", "--pool=threads", "--concurrency=2"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
    )


def _sweep_forever() -> None:
    while True:
        time.sleep(settings.LEASE_SECONDS / 10)
        try:
            rescan_pending()
            sweep()
        except DatabaseError:
            logger.warning("The sweeper could not reach the database.")
        finally:
            connection.close()
