"""What every worker does by the clock. Each chore is safe to run twice, and at once."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.db import connection

from vestige.api import idempotency
from vestige.cases import closing, correspondence, states
from vestige.connectors import erasing
from vestige.events import outbox, sending
from vestige.intake import uploads
from vestige.jobs.queue import sweep
from vestige.ledger import checkpoints
from vestige.notices import delivery, reminders
from vestige.opendsr import callbacks
from vestige.portal import submissions
from vestige.registry import lineage

logger = logging.getLogger(__name__)

_MINUTE, _HOUR = 60, 3600


@dataclass
class Chore:
    do: Callable[[], object]
    every_seconds: float = 0
    next_at: float = 0


def rounds() -> list[list[Chore]]:
    """Each list gets a thread, so that a slow peer holds up no job and no deletion."""
    return [
        [Chore(states.rescan_pending), Chore(sweep)],
        [Chore(erasing.erase_due)],
        [Chore(outbox.fan_out), Chore(callbacks.queue_changes), Chore(sending.send_due)],
        [
            Chore(delivery.deliver_due),
            Chore(correspondence.write_interim_statements, _HOUR),
            Chore(reminders.remind, _HOUR),
        ],
        [
            Chore(submissions.discard_old, _MINUTE),
            Chore(uploads.destroy_spent, _MINUTE),
            Chore(closing.shed_due, _HOUR),
            Chore(lineage.destroy_unheld, _HOUR),
            Chore(checkpoints.make, _HOUR),
            Chore(outbox.discard_old, _HOUR),
            Chore(idempotency.discard_old, _HOUR),
            Chore(submissions.destroy_stray_files, 24 * _HOUR),
        ],
    ]


def keep_doing(chores: Sequence[Chore], pause_seconds: float) -> None:
    while True:
        time.sleep(pause_seconds)
        for chore in chores:
            if time.monotonic() < chore.next_at:
                continue
            try:
                chore.do()
            except Exception:
                logger.exception("A chore failed.")
                chore.next_at = time.monotonic() + min(chore.every_seconds, _MINUTE)
            else:
                chore.next_at = time.monotonic() + chore.every_seconds
            finally:
                connection.close()
