"""Findings, and the policies that require them."""

from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from unlearning.errors import InputError

_RARE = 0.003


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not_applicable"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Figure(Record):
    """A measurement on `sample` photos, pairs or people. `interval` is the 95% one."""

    label: str
    value: float
    unit: Literal["share", "count", "score"]
    sample: int | None = None
    before: float | None = None
    interval: tuple[float, float] | None = None

    def show(self, number: float | None) -> str:
        if number is None:
            return ""
        # Rates of false matches lie far below one in a hundred.
        share = ".2%" if 0 < number < _RARE else ".1%"
        return format(number, {"share": share, "count": "g", "score": ".3f"}[self.unit])

    @property
    def shown(self) -> str:
        return self.show(self.value)

    @property
    def shown_before(self) -> str:
        return self.show(self.before)

    @property
    def shown_interval(self) -> str:
        return " to ".join(map(self.show, self.interval or ()))


def score_change(label: str, before: float, after: float, sample: int | None = None) -> Figure:
    return Figure(label=label, unit="score", before=before, value=after, sample=sample)


def count_change(label: str, before: float, after: float, sample: int) -> Figure:
    return Figure(label=label, unit="count", before=before, value=after, sample=sample)


def counted(label: str, count: int, sample: int | None = None) -> Figure:
    return Figure(label=label, unit="count", value=count, sample=sample)


class Finding(Record):
    """`claim` is what was tested. Without one, it is the finding's usual claim."""

    result: Result
    summary: str
    claim: str = ""
    figures: dict[str, Figure] = {}

    @property
    def verdict(self) -> str:
        return self.result.replace("_", " ").capitalize()


def failed(summary: str) -> Finding:
    return Finding(result=Result.FAIL, summary=summary)


def inconclusive(summary: str) -> Finding:
    return Finding(result=Result.INCONCLUSIVE, summary=summary)


# In the order in which findings are shown.
TITLES = {
    "stores": "Stored data",
    "unlinked": "Link to the person's old template",
    "no_trace": "Trace of training",
    "no_imprint": "Imprint in the model's file",
    "no_scar": "Signs of the erasure",
    "exact": "Rebuilding without the person",
    "retrained": "Training without the person",
    "revoked": "Old templates after the new key",
    "not_generated": "Drawing when asked",
    "not_recoverable": "Drawing under attack",
    "others_unharmed": "Effect on other people",
}
CONCEPT_TITLES = TITLES | {"others_unharmed": "Effect on other pictures"}

# For a finding without a claim of its own. Each must be true of what releases 0.1.0 and 0.2.0
# tested, since the public pages of their certificates print it.
CLAIMS = {
    "stores": "Nothing of the person is left in any store that we hold or reach.",
    "unlinked": "The model no longer ties the person's face to templates made before.",
    "no_trace": "The model shows no clear sign of having been trained on the person. Only the "
    "exact photos were tried, and an unusually weak sign was not counted.",
    "no_imprint": "No part of the model's file that was examined singles the person out.",
    "no_scar": "Simple measures of the model's output do not set the person apart from strangers. "
    "Only the exact photos were tried, and an unusually weak sign of training was not counted.",
    "exact": "The released model is made of parts that each learnt from a list of photos, and the "
    "person is on none of those lists.",
    "retrained": "The released model was trained anew, here, on a list without the person.",
    "revoked": "Old templates no longer work with the released model, unless they are migrated to "
    "its new key.",
    "others_unharmed": "The other people who were tested are recognised as before.",
}
KEYED_CLAIMS = CLAIMS | {
    "unlinked": "The model no longer ties the person's face to templates made before, even if "
    "they are migrated to its new key.",
    "others_unharmed": "With their templates migrated to the new key, the other people who were "
    "tested are recognised as before.",
}
CONCEPT_CLAIMS = {
    "not_generated": "Asked by name, the model seldom or never draws the person or thing that was "
    "to be erased.",
    "not_recoverable": "No attack that was tried works much better for that person or thing than "
    "for one that the model never knew.",
    "others_unharmed": "The similar people or things that were tested are still drawn, and so "
    "are the everyday things.",
}

# What each policy requires of a model. A certificate requires `stores` as well.
POLICIES: Mapping[str, tuple[str, ...]] = {
    "exact": ("exact", "others_unharmed"),
    "forgotten": ("no_trace", "no_imprint", "no_scar", "others_unharmed"),
    "retrained": ("retrained", "others_unharmed"),
    "strict": ("unlinked", "no_trace", "no_scar", "others_unharmed"),
    "influence": ("no_trace", "no_scar", "others_unharmed"),
    "unrecognisable": ("unlinked", "others_unharmed"),
    "data_only": (),
    "concept": ("not_generated", "others_unharmed"),
    "concept_strict": ("not_generated", "not_recoverable", "others_unharmed"),
}
# These ask that the model know nothing of the person, so they cannot ask it to block their face.
FORGETTING_POLICIES = ("exact", "forgotten", "retrained")
MODEL_POLICIES = (*FORGETTING_POLICIES, "strict", "influence", "unrecognisable")
CONCEPT_POLICIES = ("concept", "concept_strict")


def check_model_policy(policy: str) -> None:
    if policy not in MODEL_POLICIES:
        raise InputError(f"{policy!r} is no policy for a model. Use {', '.join(MODEL_POLICIES)}.")


def required_by(policy: str, findings: Collection[str]) -> tuple[str, ...]:
    """`revoked` is found only for a model with a new key, and then it must pass."""
    return POLICIES[policy] + ("revoked",) * ("revoked" in findings)


def overall(findings: Mapping[str, Finding], required: Iterable[str]) -> Result:
    """The worst required result. A finding that is missing is inconclusive."""
    results = {
        name: findings[name].result if name in findings else Result.INCONCLUSIVE
        for name in required
    }
    for result in (Result.FAIL, Result.INCONCLUSIVE):
        if result in results.values():
            return result
    # A model that nobody touched passes every finding but these.
    erasure = {results[name] for name in ("unlinked", "no_trace") if name in results}
    return Result.INCONCLUSIVE if erasure == {Result.NOT_APPLICABLE} else Result.PASS
