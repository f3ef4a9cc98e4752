"""The faces that an audit drew. They are the person's data, so they live in their vault."""

from collections.abc import Mapping
from uuid import UUID

from vestige.errors import CorruptionError
from vestige.gallery.vault import Vault


def keep(person_id: UUID, attempt: int, faces: Mapping[str, bytes]) -> None:
    for when, picture in faces.items():
        Vault(person_id).write(_name(attempt, when), picture)


def read(person_id: UUID, attempt: int) -> dict[str, bytes]:
    """Empty if none were drawn, or once they have been destroyed."""
    try:
        return {when: Vault(person_id).read(_name(attempt, when)) for when in ("before", "after")}
    except CorruptionError:
        return {}


def _name(attempt: int, when: str) -> str:
    return f"reconstruction-{attempt}-{when}"
