"""How a model's owner runs it: what no model file says."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from unlearning.errors import InputError, described
from unlearning.face.matching import Metric


def _three(value: object) -> object:
    parts = value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple):
        parts = [parts]
    return parts * 3 if len(parts) == 1 else parts


def _two(value: object) -> object:
    parts = value.lower().split("x") if isinstance(value, str) else value
    return parts * 2 if isinstance(parts, list) and len(parts) == 1 else parts


_Spread = Annotated[float, Field(gt=0)]
_Side = Annotated[int, Field(ge=16, le=1024)]
Alignment = Literal["arcface", "dlib"]


class Profile(BaseModel):
    """Whatever is left out follows the format's convention.

    The network is given `(pixel - mean) / std`, for pixels from 0 to 255 and in the order of
    `channels`. `size` is the height, then the width.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    mean: Annotated[tuple[float, float, float], BeforeValidator(_three)] | None = None
    std: Annotated[tuple[_Spread, _Spread, _Spread], BeforeValidator(_three)] | None = None
    channels: Literal["rgb", "bgr"] | None = None
    size: Annotated[tuple[_Side, _Side], BeforeValidator(_two)] | None = None
    alignment: Alignment | None = None
    detector: str | None = None
    metric: Metric | None = None
    threshold: float | None = None


CONVENTION = Profile()


def parse_profile(values: Mapping[str, object]) -> Profile:
    try:
        return Profile.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad description of the model. {described(error)}.") from None
