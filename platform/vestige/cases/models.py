import uuid
from datetime import date

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.plans import Plan
from vestige.gallery.identifiers import identifier_of
from vestige.registry.models import RegisteredModel


class ErasureRequest(models.Model):
    """It outlives the person's data, so it names them only by a keyed hash."""

    class State(models.TextChoices):
        RECEIVED = "received", "Waiting for approval"
        SEALING = "sealing", "Deleting templates"
        ERASING = "erasing", "Erasing from the model"
        IN_REVIEW = "in_review", "Waiting for the auditor"
        REJECTED = "rejected", "Rejected by the auditor"
        FINALISING = "finalising", "Destroying data"
        PENDING = "pending", "Erasure pending"
        CERTIFIED = "certified", "Certified"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Not a foreign key: the scan still needs it once the person's row is gone.
    person_id = models.UUIDField()
    pseudonym = models.CharField(max_length=64)
    regime = models.CharField(max_length=20, default="gdpr")
    received = models.DateField()
    due = models.DateField()
    state = models.CharField(max_length=20, choices=State, default=State.RECEIVED)
    filed_at = models.DateTimeField(auto_now_add=True)
    filed_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    approved_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    frozen_plan = models.JSONField(null=True)
    model = models.ForeignKey(RegisteredModel, null=True, on_delete=models.PROTECT)
    control_scan = models.JSONField(default=dict)
    stores_finding = models.JSONField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["pseudonym"], condition=Q(closed_at=None), name="one_open_request_a_person"
            )
        ]

    def __str__(self) -> str:
        return self.reference

    def get_absolute_url(self) -> str:
        return reverse("case", args=[self.id])

    @property
    def reference(self) -> str:
        return f"ER-{self.id.hex[:8].upper()}"

    @property
    def plan(self) -> Plan:
        return Plan.model_validate(self.frozen_plan)

    @property
    def subject(self) -> str | None:
        return identifier_of(self.person_id)

    @property
    def days_left(self) -> int | None:
        """None once the case is closed, because the clock has stopped."""
        today: date = timezone.localdate()
        return None if self.closed_at else (self.due - today).days
