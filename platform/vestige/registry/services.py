"""Versions and the files of weights. Nothing here opens a model."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Max

from unlearning.files import sha256_of
from vestige.core import file_storage
from vestige.core.errors import ConflictError, CorruptionError, InputError
from vestige.core.file_storage import StoredPath
from vestige.gallery import model_keys
from vestige.registry import shards
from vestige.registry.models import MAX_NAME_LENGTH, ModelVersion, RegisteredModel

State, Origin = ModelVersion.State, ModelVersion.Origin
_MISSING = "The file of {} is missing."
_CHANGED = "The file of {} no longer has its recorded hash."


@dataclass(frozen=True)
class Written:
    """Weights that are too large for memory."""

    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path) -> "Written":
        return cls(path, sha256_of(path))


def lock(model: RegisteredModel) -> None:
    """Hold the model's row until the transaction ends."""
    RegisteredModel.objects.select_for_update().get(id=model.id)


def check_is_current(version: ModelVersion) -> None:
    if version.state not in (State.LIVE, State.CANDIDATE):
        raise ConflictError(f"{version} is neither live, nor a candidate for release.")


def read_weights(version: ModelVersion) -> bytes:
    return read_checked(version.path, version.sha256, str(version))


def read_base(model: RegisteredModel) -> bytes:
    return read_checked(model.base_path, model.base_sha256, f"the base of {model}")


def check_weights(version: ModelVersion) -> None:
    """Without holding them in memory."""
    try:
        with version.path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        raise CorruptionError(_MISSING.format(version)) from None
    if sha256 != version.sha256:
        raise CorruptionError(_CHANGED.format(version))


def read_checked(path: StoredPath, sha256: str, what: str) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise CorruptionError(_MISSING.format(what)) from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise CorruptionError(_CHANGED.format(what))
    return content


def checked_name(name: str) -> str:
    if not 0 < len(name := name.strip()) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"A model's name is 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


@transaction.atomic
def add_version(
    model: RegisteredModel,
    content: bytes | Written,
    origin: ModelVersion.Origin,
    parent: ModelVersion | None = None,
    declared_in: str = "",
) -> ModelVersion:
    """A model's first version is live. Any other is a candidate."""
    lock(model)
    if origin in (Origin.ERASURE, Origin.KEY) and parent != model.live:
        raise ConflictError(f"{parent} is no longer the live version.")
    sha256 = hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content.sha256
    version = ModelVersion.objects.create(
        model=model,
        number=(model.versions.aggregate(last=Max("number"))["last"] or 0) + 1,
        parent=parent,
        state=State.LIVE if origin == Origin.REGISTRATION else State.CANDIDATE,
        origin=origin,
        sha256=sha256,
        declared_in=declared_in,
    )
    version.path.unlink(missing_ok=True)  # What a crashed writer left must not share its key.
    if isinstance(content, bytes):
        file_storage.write(version.path, content)
    else:
        file_storage.move(content.path, version.path)
    return version


@transaction.atomic
def release(version: ModelVersion) -> None:
    """Make a candidate live. Doing it again changes nothing."""
    version = ModelVersion.objects.select_for_update().get(id=version.id)
    if version.state == State.REJECTED:
        raise ConflictError(f"{version} was rejected.")
    if version.state == State.CANDIDATE:
        make_live(version)


def make_live(version: ModelVersion) -> None:
    check_weights(version)  # The file must still be the one that was checked.
    model = RegisteredModel.objects.get(id=version.model_id)
    run_as = {name: getattr(model, name) for name in model.OF_THE_LIVE_VERSION}
    outgoing = model.versions.filter(state=State.LIVE)
    outgoing.update(state=State.SUPERSEDED, last_space=model.space, last_run_as=run_as)
    version.state = State.LIVE
    version.save(update_fields=["state"])


def put_keys_in_force(model: RegisteredModel) -> None:
    """Those of released versions. Call once their release is committed and journalled."""
    for sha256, space in model.versions.exclude(key_space=None).values_list("sha256", "key_space"):
        assert space is not None
        model_keys.put_in_force(model.id, sha256, space)


def reject(version: ModelVersion) -> None:
    """Only a candidate. One that went live meanwhile must keep its file."""
    candidate = ModelVersion.objects.filter(id=version.id, state=State.CANDIDATE)
    if candidate.update(state=State.REJECTED):
        for path in ModelVersion.objects.get(id=version.id).files:
            transaction.on_commit(partial(path.unlink, missing_ok=True))


@transaction.atomic
def destroy_retired_weights(model: RegisteredModel) -> None:
    """Delete all that is not live, a candidate or held, a crashed writer's leavings included."""
    lock(model)
    versions = list(model.versions.all())
    kept = [v for v in versions if v.state in (State.LIVE, State.CANDIDATE) or v.is_held]
    shards.destroy_unused(model, kept)
    unlocked = {path for v in versions for path in v.files if file_storage.has_key(path)}
    for path in {*file_storage.files_in(model.folder), *unlocked} - {
        p for v in kept for p in v.files
    }:
        path.unlink(missing_ok=True)
    file_storage.abort_uploads(model.folder)
    keyed = {v.sha256 for v in versions if v.state == State.CANDIDATE or v.keeps_key}
    model_keys.destroy_strays(model.id, keyed)
    for folder in set(model.live.checkpoints.parent.glob("*")) - {model.live.checkpoints}:
        shutil.rmtree(folder, ignore_errors=True)


def encrypt_plain_weights() -> None:
    for model in RegisteredModel.objects.all() if settings.HOME.bucket else ():
        with transaction.atomic():
            lock(model)
            for place in list(file_storage.files_under(model.folder)):
                file_storage.encrypt_if_plain(place)


def version_named(name: str, number: int | str | None = None) -> ModelVersion:
    """Of any kind of model, by its number or as `candidate`. Without either, the live one."""
    model = RegisteredModel.objects.generators().filter(name=name).first() or recogniser_named(name)
    if number is None:
        return model.live
    for version in model.versions.all():
        if str(number) == str(version.number) or number == version.state == State.CANDIDATE:
            return version
    raise InputError(f"{model} has no version {number}.")


def recogniser_named(name: str) -> RegisteredModel:
    if (model := RegisteredModel.objects.recognisers().filter(name=name).first()) is None:
        raise InputError(f"No model is registered as {name!r}.")
    return model
