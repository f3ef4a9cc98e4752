"""Where a generator lies unpacked. The scan sees whatever is left there."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from vestige.registry.models import ModelVersion

_UNREGISTERED = "new"


@contextmanager
def opened(version: ModelVersion | None) -> Iterator[Path]:
    """For that version and what is made from it, or for a model that is not yet registered."""
    folder = _root() / f"{version.id if version else _UNREGISTERED}.{uuid.uuid4()}"
    _root().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(_lock_of(folder)):
        try:
            folder.mkdir()
            yield folder
        finally:
            _remove(folder)


def that_may_hold(versions: Collection[ModelVersion]) -> list[str]:
    owners = {str(version.id) for version in versions if version.model.is_generator}
    if owners:
        owners.add(_UNREGISTERED)
    return [f"work folder {f.suffix[1:9]}" for f in _all() if f.stem in owners]


def clear_abandoned() -> None:
    for folder in _all():
        with suppress(Timeout), FileLock(_lock_of(folder), blocking=False):
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _lock_of(folder).unlink(missing_ok=True)


def _all() -> list[Path]:
    return [path for path in _root().glob("*") if path.is_dir()]


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _root() -> Path:
    folder: Path = settings.HOME.scratch / "work"
    return folder
