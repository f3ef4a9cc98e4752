import uuid
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from unlearning.face.profile import Profile
from unlearning.methods import FACE_METHODS
from vestige.core.file_storage import StoredPath
from vestige.provenance.models import MAX_SOURCE_LENGTH

MAX_NAME_LENGTH, MAX_BUILD_NAME = 100, 40


class Registry(models.QuerySet["RegisteredModel"]):
    def recognisers(self) -> Self:
        return self.exclude(format=RegisteredModel.GENERATOR)

    def generators(self) -> Self:
        return self.filter(format=RegisteredModel.GENERATOR)


class RegisteredModel(models.Model):
    """A face recogniser or an image generator through all its versions, and how it is run."""

    GENERATOR = "diffusers"
    OF_THE_LIVE_VERSION = ("profile", "threshold_is_measured", "fitness", "obstacle")

    class Search(models.TextChoices):
        ONE_TO_ONE = "1:1"
        ONE_TO_MANY = "1:N"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    format = models.CharField(max_length=20)
    suffix = models.CharField(max_length=20)
    profile = models.JSONField()
    threshold_is_measured = models.BooleanField()
    search = models.CharField(max_length=3, choices=Search, blank=True)
    # How well it verified people at registration. Null if there were too few to try.
    fitness = models.JSONField(null=True)
    # Why it can be audited but not changed, if that is so.
    obstacle = models.TextField(blank=True)
    base_sha256 = models.CharField(max_length=64, blank=True)
    # An erasure keeps the space of the embeddings. Training anew, or a new key, starts another.
    space = models.PositiveIntegerField(default=0)
    indexed_space = models.PositiveIntegerField(default=0)
    # An earlier space whose templates work in this one.
    same_as_space = models.PositiveIntegerField(null=True)
    # A recogniser's method where an approval names none.
    default_method = models.CharField(max_length=30, default=FACE_METHODS.default.name)
    # Whether each erasure gives it a new key.
    renews_key = models.BooleanField(default=False)
    # Its owner's word that no photo that it was trained on is kept outside Vestige.
    has_no_training_set = models.BooleanField(default=False)
    # And that no checkpoint, experiment or other copy of its weights is, but for its deployments.
    has_no_checkpoints = models.BooleanField(default=False)
    # Deployments are offered erased versions only on this day, and every so many weeks from it.
    release_day = models.DateField(null=True)
    release_weeks = models.PositiveSmallIntegerField(default=1)
    withheld_since = models.DateField(null=True)

    objects = Registry.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("model", args=[self.id])

    @property
    def is_generator(self) -> bool:
        return self.format == RegisteredModel.GENERATOR

    @property
    def is_reindexing(self) -> bool:
        return self.space != self.indexed_space

    @property
    def live(self) -> "ModelVersion":
        return self.versions.get(state=ModelVersion.State.LIVE)

    @property
    def is_in_shards(self) -> bool:
        return self.versions.filter(state=ModelVersion.State.LIVE, sharding__isnull=False).exists()

    @property
    def usual_method(self) -> str:
        """A version that was adjusted or admitted has no shards to erase from."""
        is_barred = self.default_method == "exact" and not self.is_in_shards
        return FACE_METHODS.default.name if is_barred else self.default_method

    @property
    def folder(self) -> StoredPath:
        folder: StoredPath = settings.HOME.models / str(self.id)
        return folder

    @property
    def base_path(self) -> StoredPath:
        return self.folder / "base" / "weights"

    @property
    def decoder_folder(self) -> StoredPath:
        return self.folder / "decoders"

    @property
    def run_as(self) -> Profile:
        return Profile.model_validate(self.profile)


class ModelVersion(models.Model):
    class State(models.TextChoices):
        CANDIDATE = "candidate"
        LIVE = "live"
        SUPERSEDED = "superseded"
        REJECTED = "rejected"

    RELEASED = (State.LIVE, State.SUPERSEDED)

    class Origin(models.TextChoices):
        REGISTRATION = "registration"
        ERASURE = "erasure"
        TRAINING = "training"
        KEY = "key"
        SHARDS = "shards"

    TRAINED_ELSEWHERE = (Origin.REGISTRATION, Origin.TRAINING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    model = models.ForeignKey(RegisteredModel, on_delete=models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    parent = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    state = models.CharField(max_length=20, choices=State)
    sha256 = models.CharField(max_length=64)
    created_at = models.DateTimeField(auto_now_add=True)
    origin = models.CharField(max_length=20, choices=Origin, default=Origin.REGISTRATION)
    # The source of the training list that it came with.
    declared_in = models.CharField(max_length=MAX_SOURCE_LENGTH, blank=True)
    # The last day on which its weights are kept, once it has been superseded.
    held_until = models.DateField(null=True)
    # The model's `OF_THE_LIVE_VERSION` when this was last live, for a rollback.
    last_run_as = models.JSONField(null=True)
    last_space = models.PositiveIntegerField(null=True)
    # By name, each build's `sha256`, and whether it `is_told_apart` from earlier versions'.
    builds = models.JSONField(default=dict)
    # Once it is released with a new key: the space that this began, what each holder of templates
    # has confirmed, and when the key was destroyed.
    key_space = models.PositiveIntegerField(null=True)
    key_receipts = models.JSONField(default=dict)
    # By a table's name, and by each of its parts, the last transaction that was to migrate it.
    key_transactions = models.JSONField(default=dict)
    key_destroyed_at = models.DateTimeField(null=True)
    # The `Sharding` that it is the merge of, for as long as its weights are kept.
    sharding = models.JSONField(null=True)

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
    def path(self) -> StoredPath:
        return self.model.folder / f"v{self.number}{self.model.suffix}"

    def build_path(self, name: str) -> StoredPath:
        return self.model.folder / f"v{self.number}-{name}.build"

    @property
    def files(self) -> dict[StoredPath, str]:
        """Its own and its builds', with their hashes."""
        builds = {self.build_path(name): build["sha256"] for name, build in self.builds.items()}
        return {self.path: self.sha256} | builds

    def sha256_of(self, build: str) -> str:
        """Its own without a name. Empty if no such build is attached."""
        return str(self.builds.get(build, {}).get("sha256", "")) if build else self.sha256

    def ancestors(self) -> list["ModelVersion"]:
        """Those that it was made from, the nearest first."""
        every, found, parent = self.model.versions.in_bulk(), [], self.parent_id
        while parent:
            found.append(every[parent])
            parent = every[parent].parent_id
        return found

    @property
    def checkpoints(self) -> Path:
        """Of erasures from it that are under way, so they hold whomever it holds."""
        scratch: Path = settings.HOME.scratch
        return scratch / "checkpoints" / str(self.model_id) / str(self.number)

    @property
    def keeps_key(self) -> bool:
        return self.key_space is not None and self.key_destroyed_at is None

    @property
    def is_held(self) -> bool:
        return self.held_until is not None and self.held_until >= timezone.localdate()


class Conversion(models.Model):
    """A model's training in shards, until it is released. `trials` are each a `Sharding`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    model = models.OneToOneField(RegisteredModel, on_delete=models.PROTECT, related_name="+")
    trials = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"the conversion of {self.model}"


class Deployment(models.Model):
    """A copy of a model outside Vestige, and the version that it last confirmed."""

    class Kind(models.TextChoices):
        DEVICE = "device", "One or more devices"
        FLEET = "fleet", "A serving fleet"
        BUILD = "build", "A quantised build"
        RECIPIENT = "recipient", "Another organisation"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    kind = models.CharField(max_length=20, choices=Kind)
    contact = models.EmailField(blank=True)
    holds_templates = models.BooleanField(default=False)
    version = models.ForeignKey(ModelVersion, on_delete=models.PROTECT, related_name="deployments")
    sha256 = models.CharField(max_length=64)
    # The name of the attached build that it runs, if it runs one.
    build = models.CharField(max_length=MAX_BUILD_NAME, blank=True)
    # The hashes of later versions that its key has fetched, and that it has yet to confirm.
    fetched = models.JSONField(default=list)
    site = models.CharField(max_length=100, blank=True)
    retired_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def behind(cls) -> models.QuerySet["Deployment"]:
        """Those that have yet to confirm a newer version."""
        return cls.objects.filter(retired_at=None, version__state=ModelVersion.State.SUPERSEDED)

    @property
    def is_build(self) -> bool:
        return bool(self.build) or self.kind == Deployment.Kind.BUILD

    @property
    def is_told_apart(self) -> bool:
        """Whether a test showed that its build is of its version, and not of the one before."""
        return {"sha256": self.sha256, "is_told_apart": True} in self.version.builds.values()


class _Standing(models.Manager["Receipt"]):
    def get_queryset(self) -> models.QuerySet["Receipt"]:
        return super().get_queryset().filter(is_retracted=False)


class Receipt(models.Model):
    """A deployment had this version."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    deployment = models.ForeignKey(Deployment, on_delete=models.PROTECT, related_name="receipts")
    version = models.ForeignKey(ModelVersion, on_delete=models.PROTECT, related_name="receipts")
    sha256 = models.CharField(max_length=64)
    at = models.DateTimeField(auto_now_add=True)
    # Two people have said that it was entered by mistake.
    is_retracted = models.BooleanField(default=False)

    objects = _Standing()

    def __str__(self) -> str:
        return str(self.deployment)


class Decoder(models.Model):
    """Draws faces from a model's embeddings. The row outlives the file, to show what was held."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    model = models.ForeignKey(RegisteredModel, on_delete=models.PROTECT, related_name="decoders")
    sha256 = models.CharField(max_length=64)
    # The pseudonyms of the people it was trained on.
    pool = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)
    destroyed_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"decoder {self.sha256[:12]} of {self.model}"

    @property
    def path(self) -> StoredPath:
        return self.model.decoder_folder / f"{self.id}.safetensors"
