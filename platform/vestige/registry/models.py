import uuid
from pathlib import Path

from django.conf import settings
from django.db import models
from django.db.models import Q

from vestige.gallery.models import Person


class RegisteredModel(models.Model):
    """A recogniser through all its versions, with the rule that its owner matches by."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=100, unique=True)
    format = models.CharField(max_length=20)
    suffix = models.CharField(max_length=20)
    metric = models.CharField(max_length=20)
    threshold = models.FloatField()

    def __str__(self) -> str:
        return self.name

    @property
    def live(self) -> "ModelVersion":
        return self.versions.get(state=ModelVersion.State.LIVE)

    @property
    def folder(self) -> Path:
        folder: Path = settings.HOME.models / str(self.id)
        return folder


class ModelVersion(models.Model):
    class State(models.TextChoices):
        CANDIDATE = "candidate"
        LIVE = "live"
        SUPERSEDED = "superseded"
        REJECTED = "rejected"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    model = models.ForeignKey(RegisteredModel, on_delete=models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    parent = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    state = models.CharField(max_length=20, choices=State)
    sha256 = models.CharField(max_length=64)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["model", "number"], name="version_numbers_unique"),
            models.UniqueConstraint(
                fields=["model", "state"],
                condition=Q(state__in=["candidate", "live"]),
                name="one_live_version_and_one_candidate",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.model}, version {self.number}"

    @property
    def path(self) -> Path:
        return self.model.folder / f"v{self.number}{self.model.suffix}"


class Membership(models.Model):
    """Whether a version, and those made from it, learnt from a person. No row means unknown."""

    class Status(models.TextChoices):
        TRAINED = "trained"
        NOT_TRAINED = "not_trained"
        ERASED = "erased"

    version = models.ForeignKey(ModelVersion, on_delete=models.CASCADE, related_name="+")
    person = models.ForeignKey(Person, on_delete=models.CASCADE, related_name="+")
    status = models.CharField(max_length=20, choices=Status)
    source = models.CharField(max_length=300)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["version", "person"], name="one_membership_a_version")
        ]

    def __str__(self) -> str:
        return self.status
