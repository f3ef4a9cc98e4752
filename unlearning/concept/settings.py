"""Each method's typed settings, free of torch. docs/generators.md explains them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from unlearning.concept.contexts import Kind
from unlearning.concept.layout import DESIGNS
from unlearning.errors import InputError

DIVERSIFIED = "diversified-"
Scope = Literal["cross-attention", "keys-and-values", "other", "everything"]
# Of the change. At 0 the weights themselves are trained, and by default they are if that fits.
Rank = Annotated[int | None, Field(ge=0, le=1024)]
USUAL_RANK = 32


class Settings(BaseModel):
    """The defaults are the papers', for full-size models. `SMALL` replaces some on the testbed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    SMALL: ClassVar[Mapping[str, object]] = {}
    # These replace some when every concept is an object.
    FOR_OBJECTS: ClassVar[Mapping[str, object]] = {}
    FOR_TRANSFORMERS: ClassVar[Mapping[str, object]] = {}

    # Whether descriptions are erased beside the name. By default, in the diversified form alone.
    descriptions: bool | None = None
    retain_weight: float = Field(default=1, ge=0)


class Stepped(Settings):
    """Of every method that takes steps down a gradient."""

    # The usual steps are multiplied by the number of concepts, to this power.
    GROWTH: ClassVar[float] = 0.5

    steps: int = Field(default=1000, ge=1)
    learning_rate: float = Field(default=1e-5, ge=0)
    batch_size: int = Field(default=1, ge=1, le=256)
    contexts: int = Field(default=20, ge=1, le=1000)
    # The contexts' complexity. By default, each in turn.
    level: int | None = Field(default=None, ge=0, le=4)
    negative_guidance: float = Field(default=1, ge=0)


class Trained(Stepped):
    """Of those that sample new latents for every step."""

    SMALL = {"steps": 120, "learning_rate": 2e-3, "batch_size": 8, "sampling_steps": 6, "reuse": 3}

    sampling_steps: int = Field(default=50, ge=2, le=1000)
    sampling_guidance: float = Field(default=3, ge=1)
    reuse: int = Field(default=5, ge=1)


class Esd(Trained):
    scope: Scope = "cross-attention"
    rank: Rank = None


class Robust(Stepped):
    SMALL = {
        "steps": 300,
        "learning_rate": 2e-4,
        "batch_size": 6,
        "retain_batch_size": 26,
        "rivals": 8,
        "rival_life": 120,
        "offset_rate": 0.1,
        "rival_rate": 0.3,
    }
    # Everyday things are objects too, and a hard push away from one carries them along.
    # And the anchor is so unlike any object that many others are nearer.
    FOR_OBJECTS = {"negative_guidance": 0.25, "nearness": 0.6, "stray_weight": 0}
    GROWTH = 0.75

    steps: int = Field(default=2000, ge=1)
    negative_guidance: float = Field(default=1, ge=0)
    scope: Scope = "everything"
    rank: Rank = None
    retain_weight: float = Field(default=17, ge=0)
    retain_batch_size: int = Field(default=4, ge=1, le=256)
    # Of each concept, drawn before the training. Up to eighteen times as many show what is kept.
    pictures: int = Field(default=64, ge=2, le=10_000)
    # A rival draws the concept if its error is under this share of the anchor's.
    nearness: float = Field(default=1, ge=0)
    # How much a rival counts while it does not draw the concept. More harms what is not retained.
    stray_weight: float = Field(default=0.15, ge=0, le=1)
    # The share of the retained prompts that come from the vocabulary, for all that nobody listed.
    unlisted: float = Field(default=0.3, ge=0, le=1)
    # The share that asks for the anchor, such as "a person", where the erased name now leads.
    anchors: float = Field(default=0.3, ge=0, le=1)
    rivals: int = Field(default=2, ge=0, le=64)
    rival_life: int = Field(default=1000, ge=1)
    rival_rate: float = Field(default=5e-3, ge=0)
    offset_rate: float = Field(default=0.01, ge=0)


class Adversarial(Esd):
    candidates: int = Field(default=100, ge=2, le=1000)
    temperature: float = Field(default=2, gt=0)
    choice_rate: float = Field(default=0.01, ge=0)


class Ace(Trained):
    SMALL = {**Trained.SMALL, "learning_rate": 1e-2}

    steps: int = Field(default=1500, ge=1)
    learning_rate: float = Field(default=1e-3, ge=0)
    negative_guidance: float = Field(default=3, ge=0)
    sampling_steps: int = Field(default=30, ge=2, le=1000)
    rank: int = Field(default=4, ge=1)


class Receler(Trained):
    SMALL = {**Trained.SMALL, "attack_steps": 2, "width": 32}

    steps: int = Field(default=500, ge=1)
    learning_rate: float = Field(default=3e-4, ge=0)
    width: int = Field(default=128, ge=1)
    attack_steps: int = Field(default=50, ge=0)
    locality: float = Field(default=0.1, ge=0)


class AdvUnlearn(Trained):
    SMALL = {**Trained.SMALL, "attack_steps": 2, "learning_rate": 5e-4}

    attack_steps: int = Field(default=30, ge=0)
    retain_weight: float = Field(default=0.3, ge=0)


class Uce(Settings):
    # At the usual weight, a few of a small FLUX's pictures still show the concept.
    FOR_TRANSFORMERS = {"erase_weight": 4}

    contexts: int = Field(default=5, ge=1, le=1000)
    # The name's share of a blend, and what is blended.
    alpha: float = Field(default=0.999, ge=0, le=1)
    mixup: Literal["token", "prompt", "noise"] = "token"
    # For all of a concept's rows together, so that more contexts do not erase harder.
    erase_weight: float = Field(default=1, ge=0)
    retain_weight: float = Field(default=0.1, ge=0)
    ridge: float = Field(default=0.5, gt=0)
    # Rows of padding that are edited or kept. They are much alike, and encoding them is the cost.
    padding: int = Field(default=8, ge=0)


class Rece(Uce):
    rounds: int = Field(default=3, ge=0, le=100)
    revival_ridge: float = Field(default=0.1, gt=0)


_TRANSFORMERS = [family for family, denoiser in DESIGNS.values() if denoiser == "transformer"]
_TRANSFORMER_METHODS = ("esd", "uce", "robust")


def check_takes(family: str, method: str) -> None:
    """The other methods are defined by a UNet's cross-attention, its loss or its encoders."""
    if family in _TRANSFORMERS and method.removeprefix(DIVERSIFIED) not in _TRANSFORMER_METHODS:
        raise InputError(
            f"The method {method} does not work on {family}. "
            f"Use {', '.join(_TRANSFORMER_METHODS)}, alone or after {DIVERSIFIED!r}."
        )


def usual_for(
    method: str, kind: type[Settings], *, is_small: bool, family: str, kinds: Sequence[Kind]
) -> dict[str, object]:
    """The defaults that depend on the model and on what is erased."""
    usual = {"descriptions": method.startswith(DIVERSIFIED), **(kind.SMALL if is_small else {})}
    if set(kinds) == {Kind.OBJECT}:
        usual |= kind.FOR_OBJECTS
    if family in _TRANSFORMERS:
        usual |= kind.FOR_TRANSFORMERS
    if issubclass(kind, Stepped):
        # Many concepts in the steps of one are erased too, but at a cost to the others.
        usual["steps"] = round(kind.model_validate(usual).steps * len(kinds) ** kind.GROWTH)
    if issubclass(kind, Robust):
        # The concepts take turns, while what is kept pulls at every step.
        alone = kind.model_validate(usual).retain_weight
        usual["retain_weight"] = alone / len(kinds) ** kind.GROWTH
    return usual
