"""A decoder's settings, and the record of what it was trained on. Free of torch."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from unlearning.errors import InputError
from unlearning.face.record import Frozen, Hash
from unlearning.face.settings import parse_as

MIN_POOL = 10
_LARGE = {"side": 128, "patch": 4, "width": 128, "levels": 3, "steps": 150_000}


class DecoderSettings(BaseModel):
    """The defaults suit two cores. `preset="large"` has IDiff-Face's picture size and steps."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["large"] | None = None
    side: int = Field(default=64, ge=16, le=256)
    patch: int = Field(default=8, ge=1, le=16)
    width: int = Field(default=32, ge=16, le=256, multiple_of=16)
    levels: int = Field(default=2, ge=2, le=4)
    steps: int = Field(default=3000, ge=0, le=10_000_000)
    batch_size: int = Field(default=64, ge=1, le=4096)
    learning_rate: float = Field(default=0.02, gt=0)
    condition_dropout: float = Field(default=0.25, ge=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("preset") == "large":
            return {**_LARGE, "learning_rate": 0.005, **values}
        return values


def parse_decoder_settings(values: Mapping[str, object]) -> DecoderSettings:
    settings = parse_as(DecoderSettings, values, "a decoder")
    if settings.side % (step := settings.patch << (settings.levels - 1)):
        raise InputError(f"With that patch and those levels, side must be a multiple of {step}.")
    return settings


class DecoderRecord(Frozen):
    """Kept in the decoder's file. `pool` gives the hashes of each person's photos."""

    format: Literal["vestige.decoder"] = "vestige.decoder"
    version: Literal[1] = 1
    model_sha256: Hash
    dimension: int = Field(ge=2, le=8192)
    settings: DecoderSettings
    seed: int
    pool: dict[str, list[Hash]]
