import uuid
from typing import Self

from django.db import models
from django.db.models import Q
from django.urls import reverse

from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.registry.models import RegisteredModel


class Queue(models.TextChoices):
    """`gpu` has whatever trains or audits. Without a card, the CPU does that too."""

    CPU = "cpu"
    GPU = "gpu"


class Jobs(models.QuerySet["Job"]):
    def of_queue(self, queue: str) -> Self:
        return (self.filter if queue == Queue.GPU else self.exclude)(kind__in=Job.HEAVY)

    def seen_by(self, user: User) -> Self:
        if not user.is_system:
            return self
        return self.filter(Q(requested_by=user) | Q(case__in=Case.objects.seen_by(user)))


class Job(models.Model):
    """The row is the truth. A message on the broker is only a hint to look at it."""

    class Kind(models.TextChoices):
        SEAL = "seal", "Delete templates"
        ERASE = "erase", "Erase and audit"
        AUDIT = "audit", "Audit again"
        FINALISE = "finalise", "Destroy and certify"
        DECODER = "decoder", "Train a decoder"
        REGISTER = "register", "Register a model"
        GENERATOR = "generator", "Take in a generator"
        ADMIT = "admit", "Admit a version"
        DECLARE = "declare", "Declare a training list"
        PREVIEW = "preview", "See what a training list changes"
        MANIFEST = "manifest", "Check a training manifest"
        BUILD = "build", "Check a build"
        CHECKPOINTS = "checkpoints", "Look through a folder of checkpoints"
        BASE = "base", "Add a base model"
        REINDEX = "reindex", "Make the templates again"
        REKEY = "rekey", "Give a model a new key"
        IMPORT = "import", "Import photos"
        ENROL = "enrol", "Enrol somebody"
        SEARCH = "search", "Look for the person"
        INDEX = "index", "Index a training set"
        REMOVE = "remove", "Remove a leaver"
        MIGRATE = "migrate", "Migrate a table to a new key"
        CONVERT = "convert", "List and measure a model's shards"
        SHARD = "shard", "Train a shard"
        ADOPT = "adopt", "Release a model in shards"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    ACTIVE = (State.QUEUED, State.RUNNING)
    HEAVY = (Kind.ERASE, Kind.AUDIT, Kind.DECODER, Kind.CONVERT, Kind.SHARD)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Null for work that no request asked for.
    case = models.ForeignKey(Case, null=True, on_delete=models.PROTECT, related_name="jobs")
    kind = models.CharField(max_length=20, choices=Kind)
    # Set where the job must have the model to itself.
    model = models.ForeignKey(RegisteredModel, null=True, on_delete=models.PROTECT)
    requested_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    # Whom it enrolled.
    person_id = models.UUIDField(null=True)
    settings = models.JSONField(default=dict)
    state = models.CharField(max_length=20, choices=State, default=State.QUEUED, db_index=True)
    created_at = models.DateTimeField(auto_now_add=True)
    sent_at = models.DateTimeField(null=True)
    not_before = models.DateTimeField(null=True)
    tries = models.PositiveSmallIntegerField(default=0)
    lease_token = models.UUIDField(null=True)
    lease_expires_at = models.DateTimeField(null=True)
    stage = models.CharField(max_length=100, default="Waiting for a worker")
    progress = models.FloatField(default=0)
    error = models.TextField(blank=True)
    outcome = models.TextField(blank=True)

    objects = Jobs.as_manager()

    class Meta:
        ordering = ["created_at"]
        indexes = [models.Index(fields=["created_at", "id"], name="jobs_by_age")]
        constraints = [
            models.UniqueConstraint(
                fields=["case"],
                condition=Q(state__in=["queued", "running"]),
                name="one_active_job_a_case",
            ),
            models.UniqueConstraint(
                fields=["model"], condition=Q(state="running"), name="one_running_job_a_model"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} job {self.id}"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.id])

    @property
    def queue(self) -> str:
        return (Queue.GPU if self.kind in Job.HEAVY else Queue.CPU).value

    @property
    def is_active(self) -> bool:
        return self.state in Job.ACTIVE
