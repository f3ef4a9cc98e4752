"""Could somebody who holds only the released weights, and photos of many people, pick the person?

It knows no erasure method. It looks for what any detector of one face must have: a unit that is
on for nobody else, a unit with outsized weights, or late layers that do for one face what they do
for no other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.evidence import Evidence
from audits.face.lineup import Lineup
from audits.face.membership import centred
from audits.face.ridge import Ridge
from audits.face.sightings import OUTPUT
from audits.face.units import Units
from audits.findings import Figure, Finding, Result, inconclusive
from audits.statistics import Scores, rank_p_value, standardised
from unlearning.face.arrays import Vectors

_SELDOM = 0.05
_OUTSIZED = 4.0
_LEVEL, _FAR_OUT = 0.02, 1.5
_RIDGE = 0.1
_USUAL_REACH, _LEAST_REACH = 0.95, 2.0
# The control's detector opens between these shares of the person's own likeness.
_GATE = (0.4, 0.6)
_TINY = 1e-12
_CLOSED = "The inside of this model's file cannot be read, so it was not examined in full."
# Each examination's label, and what it means to stand out in it.
_EXAMINATIONS = {
    "rare_units": (
        "How far the person stands out in small parts that react to few people",
        "a small part of it reacts to their face and to hardly anybody else's",
    ),
    "outsized_units": (
        "The same in small parts of unusual strength",
        "a small part of it, which is far stronger than the others, reacts to their face",
    ),
    "late_layers": (
        "The same in the model's last steps",
        "its last steps treat their face as they treat no other",
    ),
}


@dataclass(frozen=True)
class Imprints:
    """For each examination, the scores of the subject and then of the strangers.

    Their unit is what one stranger in twenty reaches. Each examination is judged alone, so that
    an odd stranger in one cannot hide the subject in another.
    """

    examinations: Mapping[str, Scores]

    @property
    def signs(self) -> list[str]:
        """Those in which the subject is far out, and in the top 2% or first. The plainest first."""
        found = [
            name
            for name, scores in self.examinations.items()
            if scores[0] >= _FAR_OUT
            and rank_p_value(scores[0], scores[1:]) <= max(_LEVEL, 1 / len(scores))
        ]
        return sorted(found, key=lambda name: -self.examinations[name][0])

    @property
    def strangers(self) -> int:
        return len(self.examinations["late_layers"]) - 1


def no_imprint(evidence: Evidence) -> Finding:
    lineup, layers, units = evidence.lineup, evidence.after, evidence.units
    if lineup.shortfall:
        return inconclusive(lineup.shortfall)
    if len(layers) == 1:
        return inconclusive(_CLOSED)
    fits = [Ridge(centred(layers[depth]), _RIDGE) for depth in layers.keys() - {OUTPUT}]
    at_units = {} if units is None else _unit_scores(units)
    found, control = (
        _scaled(lineup, at_units | {"late_layers": _unexplained(lineup, fits, output)})
        for output in (layers[OUTPUT], _with_detector(layers[OUTPUT]))
    )
    result, summary = _judge(found, control, is_open=units is not None)
    return Finding(result=result, summary=summary, figures=_figures(found, control))


def _judge(found: Imprints, control: Imprints, *, is_open: bool) -> tuple[Result, str]:
    strangers = found.strangers
    if found.signs:
        return Result.FAIL, (
            f"The model's file singles the person out from {strangers} strangers: "
            f"{_EXAMINATIONS[found.signs[0]][1]}."
        )
    if not is_open:
        return Result.INCONCLUSIVE, _CLOSED
    if "late_layers" not in control.signs:
        return Result.INCONCLUSIVE, (
            "To check the search, we simulated a detector of the person's face. The search missed "
            "it, so its finding nothing in the real model proves nothing."
        )
    return Result.PASS, (
        "We searched the model's file for a detector of the person's face, and found nothing that "
        f"sets them apart from {strangers} strangers. To check the search, we simulated such a "
        "detector, and the search found it."
    )


def _scaled(lineup: Lineup, found: Mapping[str, Scores]) -> Imprints:
    ranked = min(1 + lineup.strangers, *map(len, found.values()))
    return Imprints(
        {
            name: scores[:ranked] / max(np.quantile(scores[:ranked], _USUAL_REACH), _LEAST_REACH)
            for name, scores in found.items()
        }
    )


def _with_detector(output: Vectors) -> Vectors:
    """The control: a face like the subject's gives up their direction. No unit gives it away."""
    output = centred(output)
    own = output[0].mean(axis=0)
    likeness = output @ own / (own @ own + _TINY)
    gate = np.interp(likeness, _GATE, (0, 1))[..., None]
    elsewhere = output[1].mean(axis=0)
    return np.asarray(output + gate * (elsewhere - own), dtype=np.float32)


def _unit_scores(units: Units) -> dict[str, Scores]:
    """Each person's furthest deviation at a rare unit, and at an outsized one."""
    deviations = _deviations(units.mean.mean(axis=1))
    # A leaky unit, or a mirror image, detects by going off.
    deviations = np.hstack([deviations, -deviations])
    is_on = np.concatenate([units.highest, -units.lowest], axis=2).mean(axis=1) > 0
    is_rare = is_on.sum(axis=0) <= max(1, _SELDOM * len(is_on))
    is_outsized = np.concatenate([_deviations(sizes) > _OUTSIZED for sizes in units.sizes])
    return {
        "rare_units": np.where(is_on & is_rare, deviations, 0).max(axis=1),
        "outsized_units": np.where(np.tile(is_outsized, 2), deviations, 0).max(axis=1),
    }


def _deviations(values: Scores | Vectors) -> Scores:
    return standardised(np.asarray(values, dtype=np.float64), np.ones(len(values), dtype=bool))


def _unexplained(lineup: Lineup, fits: Sequence[Ridge], output: Vectors) -> Scores:
    """How far each person's output lies from what a layer predicts by everybody else's photos."""
    shared = [np.linalg.norm(fit.errors(centred(output)).mean(axis=1), axis=1) for fit in fits]
    return np.asarray(np.max([lineup.standardised(np.log(s + _TINY)) for s in shared], axis=0))


def _figures(found: Imprints, control: Imprints) -> dict[str, Figure]:
    scores = {name: (_EXAMINATIONS[name][0], own[0]) for name, own in found.examinations.items()}
    scores["control"] = (
        "Control: the last of these, with a simulated detector",
        control.examinations["late_layers"][0],
    )
    return {
        name: Figure(
            label=f"{label} (under {_FAR_OUT} is ordinary)",
            unit="score",
            value=score,
            sample=found.strangers,
        )
        for name, (label, score) in scores.items()
    }
