"""What is done by the clock. Each chore is safe to run twice, and at once."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from django.conf import settings
from django.db import connection

from unlearning.capacity import Capacity
from vestige.api import idempotency
from vestige.cases import name_search
from vestige.events import outbox, sender
from vestige.intake import uploads
from vestige.jobs import presence
from vestige.jobs.queue import sweep
from vestige.opendsr import callbacks
from vestige.recovery import checkpoints
from vestige.registry import services as registry
from vestige.web import sent_forms
from vestige.workflow import batches, moves
from vestige.workflow.casework import delivery, reminders
from vestige.workflow.casework.arrival import submissions
from vestige.workflow.casework.endings import after_issue, purging
from vestige.workflow.casework.handling import correspondence
from vestige.workflow.casework.systems import connector_tasks
from vestige.workflow.registry import new_keys, releases, versions
from vestige.workflow.training_sets import registering

logger = logging.getLogger(__name__)

_MINUTE, _HOUR = 60, 3600
_LONGEST_PAUSE = 10


@dataclass
class Chore:
    do: Callable[[], object]
    every_seconds: float = 0
    next_at: float = 0


def start(roles: Collection[str], capacity: Capacity | None = None) -> None:
    """Say that this process serves these, and do the chores if the scheduler is among them."""
    saying = [Chore(partial(presence.announce, roles, capacity), presence.EVERY_SECONDS)]
    for chores in (saying, *(_rounds() if presence.SCHEDULER in roles else ())):
        threading.Thread(target=_do_for_ever, args=[chores], daemon=True).start()


def _rounds() -> list[list[Chore]]:
    """Each list gets a thread, so that a slow peer holds up no job and no deletion."""
    return [
        [Chore(batches.settle), Chore(moves.rescan_pending), Chore(sweep)],
        [Chore(connector_tasks.erase_due)],
        [Chore(outbox.fan_out), Chore(callbacks.queue_changes), Chore(sender.send_due)],
        [
            Chore(delivery.deliver_due),
            Chore(correspondence.write_interim_statements, _HOUR),
            Chore(after_issue.tell_of_rebuilt_models, _HOUR),
            Chore(reminders.remind, _HOUR),
        ],
        [
            Chore(submissions.discard_old, _MINUTE),
            Chore(uploads.destroy_spent, _MINUTE),
            Chore(new_keys.destroy_spent, _MINUTE),
            Chore(releases.offer_due, _MINUTE),
            Chore(registering.index_guessed, _HOUR),
            Chore(purging.purge_due, _HOUR),
            Chore(versions.destroy_unheld, _HOUR),
            Chore(registry.encrypt_plain_weights, 24 * _HOUR),
            Chore(checkpoints.make, _HOUR),
            Chore(outbox.discard_old, _HOUR),
            Chore(idempotency.discard_old, _HOUR),
            Chore(submissions.destroy_stray_files, 24 * _HOUR),
            Chore(sent_forms.discard_old, _HOUR),
        ],
        [Chore(name_search.catch_up, 24 * _HOUR)],
    ]


def _do_for_ever(chores: Sequence[Chore]) -> None:
    while True:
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
        time.sleep(min(settings.LEASE_SECONDS / 10, _LONGEST_PAUSE))
