"""What an erasure did. It lies beside the model, and names no concept."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, JsonValue, ValidationError

from unlearning.errors import InputError


class ErasureRecord(BaseModel):
    """`prompts` has a hash of each that was trained on, so a guessed name can be tested for."""

    format: Literal["vestige.concept-erasure"] = "vestige.concept-erasure"
    version: Literal[1] = 1
    method: str
    settings: dict[str, JsonValue]
    seed: int
    before: dict[str, str]
    changed: str
    prompts: set[str]
    warnings: list[str]

    def has(self, prompt: str) -> bool:
        return prompt_hash(prompt) in self.prompts


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(" ".join(prompt.casefold().split()).encode()).hexdigest()[:16]


def record_path(model: Path) -> Path:
    """Not within the folder, which may be given out."""
    return model.with_name(f"{model.name}.erasure.json")


def read_record(model: Path) -> ErasureRecord | None:
    if not (path := record_path(model.resolve())).exists():
        return None
    try:
        return ErasureRecord.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        raise InputError(f"{path} is damaged, or is no record of an erasure.") from None
