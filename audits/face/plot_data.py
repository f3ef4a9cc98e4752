"""The numbers behind the report's plots."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from audits.face.drift import old_cone
from audits.face.evidence import Evidence, Person, View
from audits.face.lineup import Lineup
from audits.face.report import Comparison, Cones, Neighbour, Point, Scatter, Standing
from audits.statistics import Scores
from unlearning.face.arrays import Vectors, unit

_DIGITS = 3
_STRANGERS_SHOWN = 150
_PHOTOS_SHOWN = 30


def standing(subject: float, strangers: ArrayLike, members: ArrayLike = ()) -> Standing:
    ordered = [sorted(_rounded(group)) for group in (strangers, members)]
    return Standing(subject=round(subject, _DIGITS), strangers=ordered[0], members=ordered[1])


def compared(lineup: Lineup, *models: Scores) -> Comparison:
    """From the scores before, and after."""
    before, after = (
        standing(float(scores[0]), lineup.of_strangers(scores), lineup.of_members(scores))
        for scores in models
    )
    return Comparison(before=before, after=after)


def cones(evidence: Evidence) -> Cones:
    """In the plane of the old axis and the way that the subject's photos went."""
    if not len(evidence.subject.before.photos):
        nobody = Scatter(subject=[], nearest=[], strangers=[])
        return Cones(spread=0, before=nobody, after=nobody)
    axis, spread = old_cone(evidence, evidence.subject)
    moved = evidence.directions(evidence.subject.after.photos)
    moved = moved - np.outer(moved @ axis, axis)
    across = np.linalg.svd(moved, full_matrices=False)[2][0]
    plane = np.array([axis, unit(across if moved.mean(axis=0) @ across >= 0 else -across)]).T

    def points(rows: Sequence[Vectors]) -> list[Point]:
        return sorted((x, y) for row in rows for x, y in _rounded(evidence.directions(row) @ plane))

    def scatter(seen: Callable[[Person], View]) -> Scatter:
        return Scatter(
            subject=points([seen(evidence.subject).photos[:_PHOTOS_SHOWN]]),
            nearest=points([seen(person).photos[:3] for person in evidence.nearest]),
            strangers=points([seen(p).photos[:1] for p in evidence.references[:_STRANGERS_SHOWN]]),
        )

    before, after = scatter(lambda person: person.before), scatter(lambda person: person.after)
    return Cones(spread=round(np.degrees(spread)), before=before, after=after)


def neighbours(evidence: Evidence) -> list[Neighbour]:
    def likeness(person: Person, view: View) -> float:
        template = np.array([person.old_template])
        return round(float(evidence.rule.metric.likeness(view.probes, template).mean()), _DIGITS)

    return [
        Neighbour(before=likeness(person, person.before), after=likeness(person, person.after))
        for person in evidence.nearest
    ]


def _rounded(values: ArrayLike) -> list[Any]:
    return list(np.asarray(values, dtype=np.float64).round(_DIGITS).tolist())
