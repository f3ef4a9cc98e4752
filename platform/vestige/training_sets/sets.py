"""A registered training set. It is an outside system, whose details say how to read it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit
from uuid import UUID

from django.conf import settings
from django.db import transaction
from pydantic import BaseModel

from vestige.core.buckets import Bucket, Object
from vestige.core.errors import ConflictError, StorageError
from vestige.gallery.identifiers import keyed
from vestige.organisation.models import OutsideSystem, Way
from vestige.outbound.calls import require_allowed
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.training_sets import packed
from vestige.training_sets.contents import Contents
from vestige.training_sets.file_stores import FileStore
from vestige.training_sets.storage import Folder, Prefix, SetError, Storage

WAY = Way.TRAINING_SET


class Indexed(BaseModel):
    """What the last census found. `erased` are pseudonyms that should not be there."""

    at: datetime
    space: int
    people: int
    files: int
    faceless: int
    unfiled: int
    erased: list[str]
    # Photos in which no face has been sought yet, and files that cannot be read.
    unsought: int = 0
    unread: int = 0
    # Of all that it listed. Empty once the index has been changed in some other way.
    stamp: str = ""
    mounts: list[str] = []


class Details(BaseModel):
    """Faces are sought with one model. `trained` are the hashes of those that learnt from it.

    `encoding` is as it was given. `read_as` is that in which its names were last indexed, and is
    empty if that is not known: release 0.2.0 guessed a manifest's.
    """

    model_id: UUID
    trained: list[str] = []
    # Whether its people are on record for those. They are still to go on it for `declare_next`.
    is_declared: bool = False
    declare_next: list[str] = []
    manifest: str = ""
    encoding: str = ""
    read_as: str = ""
    may_delete: bool = False
    region: str = ""
    access_key: str = ""
    indexed: Indexed | None = None
    # While it is, `indexed` speaks of an index that is lost or is being made anew.
    is_stale: bool = False
    # How many photos were filed at the last listing, and how many have been indexed so far.
    photos_filed: int = 0
    photos_seen: int = 0
    is_renumbered: bool = False


class TrainingSet(FileStore[Details]):
    way, shape = WAY, Details

    @property
    def model(self) -> RegisteredModel:
        return RegisteredModel.objects.get(id=self.details.model_id)

    @property
    def is_packed(self) -> bool:
        return packed.is_packed(self.system.address)

    @property
    def is_record_io(self) -> bool:
        return packed.is_record_io(self.system.address)

    @property
    def packs_within(self) -> list[str]:
        """Its files that are registered as sets of their own."""
        root = f"{self.system.address}/"
        inner = self.systems().filter(address__startswith=root).order_by("address")
        return [each.address.removeprefix(root) for each in inner if packed.is_packed(each.address)]

    @property
    def undeclared(self) -> list[str]:
        """The weights for which its people are yet to go on record."""
        return self.details.declare_next if self.details.is_declared else self.details.trained

    @property
    def is_ready(self) -> bool:
        """Whether its index is whole, and in step with its model."""
        indexed, model = self.details.indexed, self.model
        if indexed is None or self.details.is_stale or self.is_guessed:
            return False
        return indexed.space == model.space == model.indexed_space

    @property
    def is_guessed(self) -> bool:
        """Whether its index may have people under identifiers that were misread."""
        details = self.details
        return bool(
            details.indexed and details.manifest and not (details.read_as or details.is_stale)
        )

    def check_ready(self) -> None:
        if not self.is_ready:
            raise ConflictError(f"The training set {self} is not yet indexed. Wait for that.")

    def read_again(self) -> None:
        if (system := OutsideSystem.objects.filter(pk=self.system.pk).first()) is None:
            raise SetError(f"The training set {self} is no longer registered.")
        self.details = Details.model_validate(system.details)

    @transaction.atomic
    def outdate_census(self) -> None:
        """The next one then goes through every file, though none may have changed."""
        self.note()
        if indexed := self.details.indexed:
            self.note(indexed=indexed.model_copy(update={"stamp": ""}))

    @contextmanager
    def opened(self) -> Iterator[Contents]:
        """No error that comes of it names a file, since a file's name may be a person's."""
        root, _, name = (address := self.system.address).rpartition("/")
        manifest, encoding = self.details.manifest, self.details.encoding
        try:
            with ExitStack() as stack:
                storage = storage_of(self.system, root := root if self.is_packed else address)
                yield Contents(storage, stack, name * self.is_packed, manifest, root, encoding)
        except OSError as error:
            cause = error.strerror or "a file is missing"
            raise SetError(f"The training set {self} cannot be used: {cause}.") from None
        except StorageError as error:
            raise SetError(f"The training set {self} cannot be used. {error}") from None


def storage_of(system: OutsideSystem, root: str) -> Storage:
    if root.startswith("/"):
        return Folder(checked_folder(Path(root)))
    require_allowed(root)
    url, details = urlsplit(root), system.details
    name, _, key = unquote(url.path).strip("/").partition("/")
    endpoint, region = f"{url.scheme}://{url.netloc}", details.get("region") or "us-east-1"
    if (own := settings.HOME.bucket) and (own.bucket.endpoint, own.bucket.name) == (endpoint, name):
        raise SetError("It cannot lie in Vestige's own bucket.")
    return Prefix(Object(Bucket(endpoint, name, region, details["access_key"], system.secret), key))


def checked_folder(path: Path) -> Path:
    """Checked at each use, so that a folder that is taken off the list is touched no more."""
    folder = path.resolve()
    if not any(map(folder.is_relative_to, settings.TRAINING_FOLDERS)):
        raise SetError("It lies in none of the folders that VESTIGE_TRAINING_FOLDERS names.")
    if any(folder.is_relative_to(o) or o.is_relative_to(folder) for o in settings.HOME.folders):
        raise SetError("It must lie apart from Vestige's home and key folder.")
    return folder


def versions_without_a_set(versions: Iterable[ModelVersion]) -> list[ModelVersion]:
    """A set speaks for one run of training. A model's first set speaks for the earlier ones too."""
    trained = {weights for each in TrainingSet.all() for weights in each.details.trained}
    runs = set(map(_run_of, ModelVersion.objects.filter(sha256__in=trained)))

    def has_one(run: ModelVersion) -> bool:
        numbers = [each.number for each in runs if each.model_id == run.model_id]
        return run in runs or run.number < min(numbers, default=0)

    return [version for version in versions if not has_one(_run_of(version))]


def _run_of(version: ModelVersion) -> ModelVersion:
    """The nearest version that was trained elsewhere: itself, or one that it was made from."""
    while version.origin not in ModelVersion.TRAINED_ELSEWHERE and version.parent:
        version = version.parent
    return version


def unready() -> list[TrainingSet]:
    return [each for each in TrainingSet.all() if not each.is_ready]


def source_key(location: str) -> str:
    """Of where photos are imported from, or of the set that has it. A path may name somebody."""
    sets = (each.system.address for each in TrainingSet.all())
    within = next((each for each in sets if f"{location}/".startswith(f"{each}/")), location)
    return keyed(f"\0source {within}") if location else ""
