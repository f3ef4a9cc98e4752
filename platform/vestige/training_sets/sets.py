"""A registered training set. It is an outside system, whose details say how to read it."""

from collections.abc import Iterator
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
from vestige.organisation.models import OutsideSystem, Way
from vestige.outbound.calls import require_allowed
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.training_sets import packed
from vestige.training_sets.contents import Contents
from vestige.training_sets.storage import Folder, Prefix, SetError, Storage


class Indexed(BaseModel):
    """What the last whole indexing found. `erased` are pseudonyms that should not be there."""

    at: datetime
    space: int
    people: int
    files: int
    faceless: int
    unfiled: int
    erased: list[str]
    # A packed set's, which says whether it has been packed again since.
    stamp: str = ""


class Details(BaseModel):
    """Faces are sought with one model. `trained` are the hashes of those that learnt from it.

    `encoding` is as it was given. `read_as` is that in which its names were last indexed, and is
    empty if that is not known: release 0.2.0 guessed a manifest's.
    """

    model_id: UUID
    trained: list[str] = []
    is_declared: bool = False
    manifest: str = ""
    encoding: str = ""
    read_as: str = ""
    may_delete: bool = False
    region: str = ""
    access_key: str = ""
    indexed: Indexed | None = None


class TrainingSet:
    def __init__(self, system: OutsideSystem) -> None:
        self.system, self.name = system, system.name
        self.details = Details.model_validate(system.details)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def all(cls) -> list["TrainingSet"]:
        return list(map(cls, OutsideSystem.objects.filter(way=Way.TRAINING_SET).order_by("name")))

    @classmethod
    def named(cls, name: str) -> "TrainingSet | None":
        system = OutsideSystem.objects.filter(way=Way.TRAINING_SET, name=name).first()
        return cls(system) if system else None

    @property
    def model(self) -> RegisteredModel:
        return RegisteredModel.objects.get(id=self.details.model_id)

    @property
    def is_packed(self) -> bool:
        return packed.is_packed(self.system.address)

    @property
    def is_ready(self) -> bool:
        """Whether its index is whole, and in step with its model."""
        indexed, model = self.details.indexed, self.model
        if indexed is None or self.is_guessed:
            return False
        return indexed.space == model.space == model.indexed_space

    @property
    def is_guessed(self) -> bool:
        """Whether its index may have people under identifiers that were misread."""
        return bool(self.details.indexed and self.details.manifest and not self.details.read_as)

    def check_ready(self) -> None:
        if not self.is_ready:
            raise ConflictError(f"The training set {self} is not yet indexed. Wait for that.")

    def note(self, **changes: object) -> None:
        self.details = self.details.model_copy(update=changes)
        details = self.details.model_dump(mode="json")
        OutsideSystem.objects.filter(pk=self.system.pk).update(details=details)

    def note_gone(self, pseudonyms: set[str]) -> None:
        """They are no longer among the erased people who are in it."""
        with transaction.atomic():
            now = TrainingSet(OutsideSystem.objects.select_for_update().get(pk=self.system.pk))
            if (indexed := now.details.indexed) and pseudonyms & set(indexed.erased):
                left = [each for each in indexed.erased if each not in pseudonyms]
                now.note(indexed=indexed.model_copy(update={"erased": left}))

    @contextmanager
    def opened(self) -> Iterator[Contents]:
        """No error that comes of it names a file, since a file's name may be a person's."""
        root, _, name = (address := self.system.address).rpartition("/")
        manifest, encoding = self.details.manifest, self.details.encoding
        try:
            with ExitStack() as stack:
                storage = self._storage(root := root if self.is_packed else address)
                source = (
                    packed.unpacked(storage, name, stack, encoding) if self.is_packed else storage
                )
                yield Contents(storage, source, manifest, root, encoding)
        except OSError as error:
            cause = error.strerror or "a file is missing"
            raise SetError(f"The training set {self} cannot be used: {cause}.") from None
        except StorageError as error:
            raise SetError(f"The training set {self} cannot be used. {error}") from None

    def _storage(self, root: str) -> Storage:
        if root.startswith("/"):
            return Folder(checked_folder(Path(root)))
        require_allowed(root)
        url, details = urlsplit(root), self.details
        name, _, key = unquote(url.path).strip("/").partition("/")
        endpoint, region = f"{url.scheme}://{url.netloc}", details.region or "us-east-1"
        bucket = Bucket(endpoint, name, region, details.access_key, self.system.secret)
        if (own := settings.HOME.bucket) and (own.bucket.endpoint, own.bucket.name) == (
            endpoint,
            name,
        ):
            raise SetError("A training set cannot lie in Vestige's own bucket.")
        return Prefix(Object(bucket, key))


def checked_folder(path: Path) -> Path:
    """Checked at each use, so that a folder that is taken off the list is touched no more."""
    folder = path.resolve()
    if not any(map(folder.is_relative_to, settings.TRAINING_FOLDERS)):
        raise SetError("It lies in none of the folders that VESTIGE_TRAINING_FOLDERS names.")
    if any(folder.is_relative_to(o) or o.is_relative_to(folder) for o in settings.HOME.folders):
        raise SetError("A training set must lie apart from Vestige's home and key folder.")
    return folder


def models_with_a_set() -> set[UUID]:
    trained = {weights for each in TrainingSet.all() for weights in each.details.trained}
    return set(ModelVersion.objects.filter(sha256__in=trained).values_list("model", flat=True))


def unready() -> list[TrainingSet]:
    return [each for each in TrainingSet.all() if not each.is_ready]
