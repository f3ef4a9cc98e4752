"""What an erasure did, and which photos it saw. It travels beside the erased model."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints

from unlearning.errors import InputError
from unlearning.files import MEGABYTE, read_input

Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class UsedPhoto(Frozen):
    sha256: Hash
    fingerprint: Hash
    erased: bool


class ListedPhoto(Frozen):
    """On a shard's list. `person` is a tag, and `face` the base's embedding, in float16."""

    person: Hash
    sha256: Hash
    fingerprint: Hash
    face: Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{4})+$")]


class Recipe(Frozen):
    """With the record's settings, seed and photos, all that it takes to repeat a retraining.

    `start_sha256` is null for a start from scratch. `trained_sha256` is from before any new key.
    """

    start_sha256: Hash | None
    trained_sha256: Hash
    people: int
    photos: int
    run_on: str


class Rebuild(Frozen):
    """What an exact erasure did to the shards. `merged_sha256` is from before any key."""

    merged_sha256: Hash
    shards: int
    trained_again: list[int]
    left_out: list[int]


class ErasureRecord(Frozen):
    format: Literal["vestige.erasure"] = "vestige.erasure"
    version: Literal[1] = 1
    before_sha256: Hash
    after_sha256: Hash
    method: str
    settings: dict[str, JsonValue]
    seed: int
    changed_layers: list[str]
    removed_classifier_rows: list[int] = []
    recipe: Recipe | None = None
    rebuild: Rebuild | None = None
    has_new_key: bool = False
    warnings: list[str]
    photos: list[UsedPhoto]
    # What the shards' lists held of the subjects, so that the audit needs no photo of them.
    unlisted: list[ListedPhoto] = []


def record_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.name}.erasure.json")


def read_record(model_path: Path) -> ErasureRecord | None:
    path = record_path(model_path)
    if not path.exists():
        return None
    content = read_input(path, what="erasure record", limit=256 * MEGABYTE)
    try:
        # Given bytes, the standard parser copes with a byte-order mark and with UTF-16.
        return ErasureRecord.model_validate(json.loads(content))
    except ValueError:
        raise InputError(
            f"{path} is damaged, or is not an erasure record that this release reads."
        ) from None
