"""Each method's typed settings. Kept free of torch, so that a plan can be checked anywhere.

docs/recognisers.md explains each, and where the defaults depart from the papers.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from unlearning.errors import InputError, described

Layers = Literal["last", "late", "all"]
Cut = Layers | Literal["block"]
RegionSet = Literal["halves", "features"]
Optimiser = Literal["adam", "sgd", "normalised"]
Loss = Literal["arcface", "cosface", "pairs"]


class Settings(BaseModel):
    """`preset="paper"` starts from the FUSE paper's values; any other setting given overrides."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # The rate by `layers` for all but SGD, where `learning_rate` is not given.
    RATES: ClassVar[Mapping[str, float]] = {"last": 0.01, "late": 0.003, "all": 0.001}
    PAPER: ClassVar[Mapping[str, object]] = {
        "layers": "all",
        "epochs": 20,
        "batch_size": 128,
        "optimiser": "sgd",
        "learning_rate": 1e-4,
    }

    preset: Literal["paper"] | None = None
    layers: Layers = "last"
    # SGD has momentum 0.9 and weight decay 5e-4. `normalised` is momentum at Adam's rate.
    optimiser: Optimiser = "adam"
    learning_rate: float | None = Field(default=None, ge=0)

    @property
    def rate(self) -> float:
        return self.rate_for(self.layers)

    def rate_for(self, layers: Layers) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return 0.01 if self.optimiser == "sgd" else self.RATES[layers]

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("preset") == "paper":
            # Epochs would otherwise outrank a number of steps that was asked for.
            preset = {k: v for k, v in cls.PAPER.items() if k != "epochs" or "steps" not in values}
            return {**preset, **values}
        return values


class ErasureSettings(Settings):
    # The method sees the nearest people, and a sample of the rest.
    neighbours: int = Field(default=10, ge=1)
    retained_people: int = Field(default=100, ge=2)


class UntrainSettings(ErasureSettings):
    RATES = {"last": 0.006, "late": 0.003, "all": 0.0015}
    PAPER = {}

    preset: None = None
    layers: Layers = "all"
    neighbours: int = Field(default=16, ge=1)
    retained_people: int = Field(default=64, ge=2)
    # For each 16 known photos.
    untraining_steps: int = Field(default=16, ge=0, le=100_000)
    # The weights of the inner layers, and of holding other people in place.
    inner_weight: float = Field(default=2.0, ge=0)
    keeping_weight: float = Field(default=5.0, ge=0)
    spared_share: float = Field(default=0.45, ge=0, lt=1)
    # Part of the change spreads to everybody, so it aims this share further.
    overshoot: float = Field(default=0.2, ge=0, le=10)
    # How far the photos are spread, with no base and too few people to measure that on.
    assumed_loosening: float = Field(default=0.04, ge=0, le=0.5)


class RelocateSettings(UntrainSettings):
    """`layers`, `optimiser` and `learning_rate` are the untraining's."""

    RATES = {"last": 0.004, "late": 0.002, "all": 0.001}

    neighbours: int = Field(default=20, ge=1)
    retained_people: int = Field(default=120, ge=2)
    untraining_steps: int = Field(default=24, ge=0, le=100_000)
    # A few freed units, or every weight of the last layers.
    edit: Literal["units", "all"] = "units"
    steps: int = Field(default=250, ge=0, le=1_000_000)
    batch_size: int = Field(default=64, ge=1, le=4096)
    # Where a face starts to move and how soon it arrives, as shares of a new photo's likeness.
    gate_start: float = Field(default=0.46, ge=0, le=1)
    gate_width: float = Field(default=0.15, gt=0, le=1)
    # The units are turned away from anybody in the gallery who is more alike than this.
    rival_likeness: float = Field(default=0.4, ge=0)
    # The old direction is given up this much later, which spares look-alikes.
    lag: float = Field(default=0.13, gt=0, le=1)
    # Hard photos are drawn this far towards the rest, since the move adds noise.
    pull: float = Field(default=0.6, ge=0, le=1)
    # The cluster's shape is held a little looser than predicted, so that no error reads as a trace.
    loosening: float = Field(default=0.06, ge=0, le=1)
    shape_weight: float = Field(default=5.0, ge=0)
    # The subject in other people's poses, and as many look-alikes.
    mixtures: int = Field(default=600, ge=0, le=100_000)
    # Further surrogates: warped and relit copies, and regions of the face.
    altered_views: int = Field(default=0, ge=0, le=10_000)
    regions: RegionSet | None = None


class ConeSettings(ErasureSettings):
    """What the methods that move a subject's cone share."""

    RATES = {"last": 0.04, "late": 0.015, "all": 0.004}

    # For each subject. `epochs` counts passes over the retained photos instead.
    steps: int = Field(default=600, ge=0, le=10_000_000)
    epochs: int | None = Field(default=None, ge=0, le=10_000)
    batch_size: int = Field(default=24, ge=2, le=4096)
    # The erasure must reach photos that it never saw.
    augment: bool = True
    preservation_weight: float = Field(default=1.0, ge=0)
    global_weight: float = Field(default=100.0, ge=0)
    # Holds other people in place, so that their old templates still match.
    anchor_weight: float = Field(default=30.0, ge=0)
    # Otherwise the subject shrinks to the mean, and matches everybody.
    radius_weight: float = Field(default=10.0, ge=0)
    radius_factor: float = Field(default=1.5, gt=0)
    # Against moves where no face goes, which an alignment would discard.
    span_weight: float = Field(default=5.0, ge=0)
    # Blends that resemble the subject are held still, or a linear alignment undoes the edit.
    blend_share: float = Field(default=0.4, ge=0, le=1)
    repulsion_weight: float = Field(default=1.0, ge=0)


class FuseSettings(ConeSettings):
    PAPER = {
        **Settings.PAPER,
        "augment": False,
        "global_weight": 0.1,
        "anchor_weight": 0,
        "radius_weight": 0,
        "span_weight": 0,
        "blend_share": 0,
        "surrogate_weight": 1,
        "min_repulsion_degrees": 0,
        "two_sided": False,
    }

    # Upper and lower face, or eyes, nose and mouth.
    regions: RegionSet = "halves"
    # The margin, in spreads of the cone.
    repulsion_factor: float = Field(default=3.0, gt=0)
    # Three spreads of a tight cone leave the person matching.
    min_repulsion_degrees: float = Field(default=88, ge=0, le=90)
    # The margin stops at a right angle: the most negative match identifies as well as the best.
    two_sided: bool = True
    # Repulsion of the surrogates. At 0 they do not shape the cone either.
    surrogate_weight: float = Field(default=0.1, ge=0)
    context_dropout: float = Field(default=0.25, ge=0, lt=1)


class DisperseSettings(ConeSettings):
    RATES = {"last": 0.08, "late": 0.015, "all": 0.004}

    scatter_weight: float = Field(default=40.0, ge=0)
    # Under a Euclidean rule, views at right angles stop matching only when they are far out.
    radius_factor: float = Field(default=2.5, gt=0)
    span_weight: float = Field(default=1.0, ge=0)


class BaselineSettings(ErasureSettings):
    epochs: int = Field(default=10, ge=0, le=10_000)
    batch_size: int = Field(default=32, ge=1, le=4096)
    scale: float = Field(default=16.0, gt=0)


class ForgetOnlySettings(BaselineSettings):
    """Nothing holds other people in place, so the steps are small."""

    RATES = {"last": 6e-4, "late": 3e-4, "all": 1e-4}

    epochs: int = Field(default=30, ge=0, le=10_000)


class SparseSettings(BaselineSettings):
    l1_weight: float = Field(default=1e-4, ge=0)


class ShrinkSettings(ForgetOnlySettings):
    perturbation: float = Field(default=0.1, gt=0, le=1)


class RelabellingSettings(BaselineSettings):
    RATES = {"last": 2e-4, "late": 1e-4, "all": 3e-5}


class SalUnSettings(RelabellingSettings):
    salient_share: float = Field(default=0.5, gt=0, le=1)


class GameSettings(BaselineSettings):
    auditor_weight: float = Field(default=1.0, ge=0)


class TrainingSettings(Settings):
    RATES = {"last": 0.01, "late": 0.003, "all": 0.003}

    layers: Layers = "all"
    loss: Loss = "arcface"
    scale: float = Field(default=64.0, gt=0)
    margin: float | None = Field(default=None, ge=0, le=1)
    epochs: int = Field(default=20, ge=0, le=10_000)
    batch_size: int = Field(default=128, ge=2, le=65_536)
    # Holds embeddings in place, so that the threshold stays valid. 4 if Euclidean, else 0.
    anchor_weight: float | None = Field(default=None, ge=0)
    # Adds it to a state dict, with rows in the order of the people's ids.
    keep_classifier: bool = False

    @model_validator(mode="after")
    def _suits_the_loss(self) -> Self:
        if self.loss == "pairs" and (self.keep_classifier or self.anchor_weight):
            raise ValueError("the loss pairs has no classifier and no anchor")
        return self


class ShardSettings(TrainingSettings):
    """A few short steps, which the merge lengthens. A shard that trains long learns its own people.

    Without a `merge_scale`, one is chosen on reference people.
    """

    layers: Layers = "late"
    optimiser: Optimiser = "normalised"
    loss: Loss = "pairs"
    scale: float = Field(default=20.0, gt=0)
    epochs: int = Field(default=2, ge=0, le=10_000)
    batch_size: int = Field(default=64, ge=2, le=65_536)
    merge_scale: float | None = Field(default=None, gt=0, le=100)


class ExactSettings(Settings):
    @model_validator(mode="after")
    def _has_none(self) -> Self:
        if self.model_dump(exclude_defaults=True):
            raise ValueError("the shards' recipe fixes every setting")
        return self


_Kind = TypeVar("_Kind", bound=BaseModel)


def parse_as(kind: type[_Kind], values: Mapping[str, object], purpose: str) -> _Kind:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(
            f"Bad settings for {purpose}. {described(error)}. "
            f"It takes {', '.join(kind.model_fields)}."
        ) from None
