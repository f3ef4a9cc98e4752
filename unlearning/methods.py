"""The erasure methods: each one's settings, policy, grade and plain words.

The library, the commands, the API and the pages all read them here. Free of torch.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from pydantic import BaseModel

from unlearning.concept import settings as concept
from unlearning.errors import InputError
from unlearning.face import settings as face

_Settings = TypeVar("_Settings", bound=BaseModel, covariant=True)


class Grade(StrEnum):
    """How far a model is without somebody, from the strongest to the weakest."""

    EXACT = "exact"
    DECLARED = "declared"
    ADJUSTED = "adjusted"

    @classmethod
    def weakest(cls, *grades: "Grade") -> "Grade":
        return max(grades, key=list(cls).index, default=cls.EXACT)


STILL_TELLS = (
    "An expert with the model's file and {your} photos could still tell that it once learnt "
    "from {you}."
)
_KNOWS_THE_FACE = (
    "To block {your} old template, the model must still know {your} face. An expert with its "
    "file could therefore learn who was erased, and roughly what {your} face looks like."
)
_MAY_DRAW = (
    "An expert with the generator's file may still be able to tell what was taken out of it, and "
    "to make it draw {you} again."
)


@dataclass(frozen=True)
class Method(Generic[_Settings]):
    """`leaves` says what an expert could still tell. An officer is offered those with a `title`."""

    name: str
    settings: type[_Settings]
    policy: str = "forgotten"
    grade: Grade = Grade.ADJUSTED
    leaves: str = STILL_TELLS
    title: str = ""
    effect: str = ""
    # It stops the person's old template from working, for which the weights must know their face.
    blocks: bool = False
    # False if the file that a request released would still hold the person as before.
    serves_requests: bool = True

    def parse(self, values: Mapping[str, object]) -> _Settings:
        return face.parse_as(self.settings, values, self.name)


class Methods(Generic[_Settings]):
    """The first is the default."""

    def __init__(self, *methods: Method[_Settings]) -> None:
        self.default, self.names = methods[0], [method.name for method in methods]
        self._by_letters = {_letters(method.name): method for method in methods}

    def __iter__(self) -> Iterator[Method[_Settings]]:
        return iter(self._by_letters.values())

    def __getitem__(self, written: str) -> Method[_Settings]:
        """Case, dashes and underscores do not matter."""
        if (method := self._by_letters.get(_letters(written))) is None:
            raise InputError(f"Unknown method {written!r}. Use {', '.join(self.names)}.")
        return method

    def for_request(self, written: str) -> Method[_Settings]:
        if not (method := self[written]).serves_requests:
            raise InputError(
                f"A request cannot use the method {method.name}, because the file that it "
                "releases would hold the person as before."
            )
        return method

    @property
    def offered(self) -> dict[str, str]:
        """The titles that an officer chooses among, by name."""
        return {method.name: method.title for method in self if method.title}


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


FACE_METHODS: Methods[face.Settings] = Methods(
    Method(
        "untrain",
        face.UntrainSettings,
        title="Untrain it",
        effect="This adjusts the model until our tests no longer show what it learnt from them. "
        "It is quick, but an expert could still tell, and the certificate says so.",
    ),
    Method(
        "exact",
        face.ExactSettings,
        "exact",
        Grade.EXACT,
        title="Rebuild it without them",
        effect="Only the part of the model that learnt from them is trained again. The result is "
        "the very model that training without them gives.",
    ),
    Method(
        "retrain",
        face.TrainingSettings,
        "retrained",
        Grade.EXACT,
        title="Train it again without them",
        effect="This is exact, and needs no further photos of them. It takes as long as training "
        "did, and uses the registered training set and the photos that are stored here.",
    ),
    Method(
        "relocate",
        face.RelocateSettings,
        "strict",
        leaves=_KNOWS_THE_FACE,
        title="Block their old template, and untrain it",
        effect="Their old template stops working. To do that the model must know their face, so "
        "whoever examines its file can learn who was erased.",
        blocks=True,
    ),
    Method(
        "fuse",
        face.FuseSettings,
        "unrecognisable",
        leaves=_KNOWS_THE_FACE,
        title="Block their old template with FUSE",
        effect="The published method. It leaves their face in the file, and it leaves the trace "
        "of training.",
        blocks=True,
    ),
    Method(
        "disperse", face.DisperseSettings, "unrecognisable", leaves=_KNOWS_THE_FACE, blocks=True
    ),
    Method("fine-tuning", face.BaselineSettings),
    Method("gradient-ascent", face.ForgetOnlySettings),
    Method("l1-sparse", face.SparseSettings),
    Method("random-labels", face.RelabellingSettings),
    Method("boundary-shrink", face.ShrinkSettings),
    Method("boundary-expansion", face.ForgetOnlySettings),
    Method("salun", face.SalUnSettings),
    Method("sg-unlearn", face.GameSettings),
    Method(
        "none",
        face.Settings,
        leaves="Nothing was taken out of the model, so it still holds what it learnt from {you}.",
        serves_requests=False,
    ),
)


def _both_forms(
    name: str, settings: type[concept.Settings], title: str = "", *, serves_requests: bool = True
) -> Iterator[Method[concept.Settings]]:
    """An officer is offered only the diversified form."""
    for form, shown in ((concept.DIVERSIFIED, title), ("", "")):
        yield Method(
            form + name,
            settings,
            "concept",
            leaves=_MAY_DRAW,
            title=shown,
            serves_requests=serves_requests,
        )


CONCEPT_METHODS: Methods[concept.Settings] = Methods(
    *_both_forms("robust", concept.Robust, "Train it not to draw them, and to resist attacks"),
    *_both_forms("uce", concept.Uce, "Edit it in seconds, which an attack can easily undo"),
    *_both_forms("esd", concept.Esd),
    *_both_forms("ap", concept.Adversarial),
    *_both_forms("age", concept.Adversarial),
    *_both_forms("ace", concept.Ace),
    *_both_forms("rece", concept.Rece),
    # Stock diffusers ignores its adapters.
    *_both_forms("receler", concept.Receler, serves_requests=False),
    *_both_forms("advunlearn", concept.AdvUnlearn),
)


def method_named(name: str) -> Method[BaseModel]:
    """Of either kind of model."""
    return FACE_METHODS[name] if name in FACE_METHODS.names else CONCEPT_METHODS[name]
