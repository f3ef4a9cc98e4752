"""What a request asks of each outside system."""

import uuid
from collections.abc import Sequence
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.law import Exemption
from vestige.organisation.models import Way


class Tasks(models.QuerySet["Task"]):
    def seen_by(self, user: User) -> Self:
        """A connected system sees its own, and none before the erasure is approved."""
        if not user.is_system:
            return self
        return self.filter(system=user.name, case__approved_by__isnull=False)

    def try_soon(self, system: str) -> None:
        """Something there has changed. A try that is running may have missed it, so one follows."""
        waiting = self.filter(system=system, done_at=None, next_try_at__isnull=False)
        waiting.update(next_try_at=timezone.now())


class Task(models.Model):
    """Erase the person from an outside system."""

    class Outcome(models.TextChoices):
        ERASED = "erased", "Their data there is erased"
        NOTHING = "nothing", "It held nothing of theirs"
        KEPT = "kept", "Their data there is kept, under an exception"

    class Looked(models.TextChoices):
        IDENTIFIER = "identifier"
        SIMILAR_IDENTIFIERS = "similar_identifiers"
        FACE = "face"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    case = models.ForeignKey("cases.Case", on_delete=models.PROTECT, related_name="tasks")
    system = models.CharField(max_length=100)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    exemption = models.CharField(max_length=20, choices=Exemption, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    done_at = models.DateTimeField(null=True)
    confirmed_by = models.CharField(max_length=20, choices=Way, blank=True)
    # Null until it may be done and has been announced.
    next_try_at = models.DateTimeField(null=True)

    # The rest is a connector's. The ids that it found lie in its notes.
    busy_until = models.DateTimeField(null=True)
    tries = models.PositiveIntegerField(default=0)
    cause = models.TextField(blank=True)
    records = models.PositiveIntegerField(default=0)
    is_probed = models.BooleanField(default=False)
    # How its last clean look was made: some of `Looked`.
    searched_by = models.JSONField(default=list)
    # A training set's `SetGaps`, as of that look.
    gaps = models.JSONField(default=dict)

    objects = Tasks.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "system"], name="one_task_a_system")]
        indexes = [models.Index(fields=["case"], condition=Q(done_at=None), name="open_tasks")]

    def __str__(self) -> str:
        return self.system

    def settle(self, outcome: str, confirmed_by: str, searched_by: Sequence[str] = ()) -> None:
        self.searched_by = list(searched_by)
        self.outcome, self.confirmed_by, self.done_at = outcome, confirmed_by, timezone.now()
        self.cause, self.tries, self.next_try_at, self.busy_until = "", 0, None, None
        self.save()

    @property
    def is_busy(self) -> bool:
        return self.busy_until is not None and self.busy_until > timezone.now()
