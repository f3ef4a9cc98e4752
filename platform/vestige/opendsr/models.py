from django.db import models
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import Case


class Status(models.TextChoices):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


UNDER_WAY = ("", Status.PENDING, Status.IN_PROGRESS)


class SubjectRequest(models.Model):
    """A request as its controller knows it."""

    case = models.OneToOneField(Case, primary_key=True, on_delete=models.PROTECT)
    controller = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    subject_request_id = models.UUIDField()
    # A keyed hash, to tell the same request sent again from another one with its id.
    content_key = models.CharField(max_length=64)
    received_at = models.DateTimeField(default=timezone.now)
    callback_urls = models.JSONField(default=list)
    # The last status for which callbacks were queued.
    told = models.CharField(max_length=20, choices=Status, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["controller", "subject_request_id"], name="one_request_an_id"
            )
        ]
        indexes = [
            models.Index(
                fields=["told"],
                condition=Q(told__in=["", "pending", "in_progress"]),
                name="to_call_back",
            )
        ]

    def __str__(self) -> str:
        return str(self.subject_request_id)
