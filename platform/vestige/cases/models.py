import uuid
from datetime import date

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.deadlines import Regime, deadline
from vestige.cases.plans import Plan
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Photo
from vestige.registry.models import RegisteredModel


class ErasureRequest(models.Model):
    """It outlives the person's data, so it names them only by a keyed hash."""

    class State(models.TextChoices):
        RECEIVED = "received", "Waiting for approval"
        SEALING = "sealing", "Deleting templates"
        ERASING = "erasing", "Erasing from the model"
        IN_REVIEW = "in_review", "Waiting for the auditor"
        REJECTED = "rejected", "Rejected by the auditor"
        LOOKALIKE = "lookalike", "Look-alike to check"
        FINALISING = "finalising", "Destroying data"
        PENDING = "pending", "Erasure pending"
        CERTIFIED = "certified", "Certified"
        JOINED = "joined", "Joined to another request"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Not a foreign key: the scan still needs it once the person's row is gone.
    person_id = models.UUIDField()
    pseudonym = models.CharField(max_length=64, db_index=True)
    regime = models.CharField(max_length=20, default="gdpr")
    # Whose holidays count.
    country = models.CharField(max_length=60, blank=True)
    received = models.DateField()
    due = models.DateField()
    state = models.CharField(max_length=20, choices=State, default=State.RECEIVED)
    filed_at = models.DateTimeField(auto_now_add=True)
    # Null if it came from an imported file.
    filed_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    approved_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    frozen_plan = models.JSONField(null=True)
    model = models.ForeignKey(RegisteredModel, null=True, on_delete=models.PROTECT)
    control_scan = models.JSONField(default=dict)
    stores_finding = models.JSONField(null=True)
    search = models.JSONField(null=True)
    clean_since = models.DateField(null=True)
    # The day of the next scan, while the state is pending.
    pending_until = models.DateField(null=True)
    # Set where this identifier turned out to be a second one of that request's person.
    joined_to = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="joined"
    )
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

    def with_joined(self) -> list["ErasureRequest"]:
        return [self, *self.joined.all()]

    @property
    def reference(self) -> str:
        return f"ER-{self.id.hex[:8].upper()}"

    @property
    def plan(self) -> Plan:
        return Plan.model_validate(self.frozen_plan)

    @property
    def right(self) -> str:
        return Regime(self.regime).right

    @property
    def unrolled_due(self) -> date:
        return deadline(self.received, Regime(self.regime), self.country).unrolled

    @property
    def subject(self) -> str | None:
        return identifier_of(self.person_id)

    @property
    def days_left(self) -> int | None:
        """None once the case is closed, because the clock has stopped."""
        today: date = timezone.localdate()
        return None if self.closed_at else (self.due - today).days


class Lookalike(models.Model):
    """What a human made of a record that the search found. It goes when the person's data does."""

    class Verdict(models.TextChoices):
        SAME_PERSON = "same_person", "The same person: erase this record with theirs"
        SOME_PHOTOS = (
            "some_photos",
            "Someone else, but the ticked photos show the person: erase those",
        )
        SOMEONE_ELSE = "someone_else", "Someone else: leave the record alone"

    case = models.ForeignKey(ErasureRequest, on_delete=models.PROTECT, related_name="lookalikes")
    person_id = models.UUIDField()
    verdict = models.CharField(max_length=20, choices=Verdict)
    # The photos that the search had found, and those that the human ticked.
    photos = models.JSONField()
    misfiled = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["case", "person_id"], name="one_verdict_a_record")
        ]

    def __str__(self) -> str:
        return self.get_verdict_display()

    @property
    def identifier(self) -> str | None:
        return identifier_of(self.person_id)

    @property
    def is_whole(self) -> bool:
        """Whether all of the record is the person's."""
        return self.verdict == Lookalike.Verdict.SAME_PERSON

    def their_photos(self) -> models.QuerySet[Photo]:
        """Those that show the request's person, and still lie in this record."""
        photos = Photo.objects.filter(person_id=self.person_id)
        return photos if self.is_whole else photos.filter(id__in=self.misfiled)
