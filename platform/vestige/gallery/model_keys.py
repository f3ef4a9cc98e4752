"""The new keys of models, from when they are made until everybody has migrated.

A key is named after the space of embeddings that it leads to. Its file is emptied when it is
destroyed, and stays, to say that vectors from before are of no more use. No backup holds one.
"""

import io
from pathlib import Path
from uuid import UUID

import numpy as np
from django.conf import settings

from unlearning.face.keys import ModelKey, key_file
from unlearning.files import write_atomically
from vestige.core import ciphers

_CANDIDATE, _SPACE = "candidate-", "space-"


def keep_for_candidate(model_id: UUID, sha256: str, key: ModelKey) -> None:
    write_atomically(_folder(model_id) / f"{_CANDIDATE}{sha256}", key_file(key))


def of_candidate(model_id: UUID, sha256: str) -> ModelKey | None:
    return _read(_folder(model_id) / f"{_CANDIDATE}{sha256}")


def put_in_force(model_id: UUID, sha256: str, space: int) -> None:
    """The one moment at which the model's stored vectors change, for whoever reads them."""
    if (path := _folder(model_id) / f"{_CANDIDATE}{sha256}").exists():
        path.replace(_path(model_id, space))


def spaces(model_id: UUID) -> list[int]:
    """Of each key that was ever in force, oldest first."""
    paths = _folder(model_id).glob(f"{_SPACE}*")
    return sorted(int(path.name.removeprefix(_SPACE)) for path in paths)


def read(model_id: UUID, space: int) -> ModelKey | None:
    return _read(_path(model_id, space))


def since(model_id: UUID, space: int) -> list[tuple[int, ModelKey | None]]:
    """The keys that a vector of that space has missed, each with the space that it leads to."""
    return [(later, read(model_id, later)) for later in spaces(model_id) if later > space]


def is_kept(model_id: UUID, sha256: str, space: int) -> bool:
    return read(model_id, space) is not None or of_candidate(model_id, sha256) is not None


def destroy(model_id: UUID, space: int) -> None:
    path = _path(model_id, space)
    ciphers.shred(path, lambda: write_atomically(path, b""))


def destroy_strays(model_id: UUID, wanted: set[str]) -> None:
    """Those of candidates that are not `wanted`, and whatever a crashed writer left."""
    names = {f"{_CANDIDATE}{sha256}" for sha256 in wanted}
    for path in _folder(model_id).glob("*"):
        if not (path.name in names or path.name.startswith(_SPACE)):
            ciphers.shred(path)


def _read(path: Path) -> ModelKey | None:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    return np.load(io.BytesIO(content)) if content else None


def _path(model_id: UUID, space: int) -> Path:
    return _folder(model_id) / f"{_SPACE}{space}"


def _folder(model_id: UUID) -> Path:
    folder: Path = settings.HOME.keys / "model-keys" / str(model_id)
    return folder
