"""Each method's typed settings. Kept free of torch, so that a plan can be checked anywhere."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from unlearning.errors import InputError

Layers = Literal["last", "late", "all"]
RegionSet = Literal["halves", "features"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class FuseSettings(Settings):
    """docs/erasure.md explains each, and where the defaults depart from the paper."""

    layers: Layers = "last"
    regions: RegionSet = "halves"
    steps: int = Field(default=600, ge=0, le=1_000_000)
    learning_rate: float | None = Field(default=None, ge=0)
    repulsion_factor: float = Field(default=3.0, gt=0)
    min_repulsion_degrees: float = Field(default=88, ge=0, le=90)
    repulsion_weight: float = Field(default=1.0, ge=0)
    preservation_weight: float = Field(default=1.0, ge=0)
    global_weight: float = Field(default=100.0, ge=0)
    surrogate_weight: float = Field(default=0.1, ge=0)
    anchor_weight: float = Field(default=30.0, ge=0)
    radius_weight: float = Field(default=10.0, ge=0)
    radius_factor: float = Field(default=1.5, gt=0)
    context_dropout: float = Field(default=0.25, ge=0, lt=1)
    neighbours: int = Field(default=10, ge=1)
    retained_people: int = Field(default=100, ge=2)


DEFAULT_METHOD = "fuse"
SETTINGS: Mapping[str, type[Settings]] = {"fuse": FuseSettings}


def parse_settings(method: str, values: Mapping[str, object]) -> Settings:
    if method not in SETTINGS:
        raise InputError(f"Unknown method {method!r}. Use {', '.join(SETTINGS)}.")
    try:
        return SETTINGS[method].model_validate(values)
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise InputError(f"Bad settings for {method}. {faults}.") from None
