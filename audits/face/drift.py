"""The paper's class drift: how likely someone's probes still are under their old cone."""

import math
from collections.abc import Sequence

import numpy as np

from audits.face.evidence import Evidence, Person
from audits.findings import Figure
from audits.statistics import Scores, ratio_interval
from unlearning.face.arrays import Vectors, unit

# With one or two photos a cone has no spread of its own.
_LEAST_SPREAD = math.radians(10)


def old_cone(evidence: Evidence, person: Person) -> tuple[Vectors, float]:
    """Its axis, and the root mean square of the angles to it."""
    directions = evidence.directions(person.before.photos)
    axis = unit(directions.mean(axis=0))
    return axis, max(_LEAST_SPREAD, float(np.sqrt(np.mean(_angles(directions, axis) ** 2))))


def class_drift(label: str, evidence: Evidence, people: Sequence[Person]) -> Figure | None:
    """The mean of exp(-angle² / 2 spread²), of appendix C.2. It falls to 0 as probes leave."""
    rows = []
    for person in people:
        if len(person.after.probes):
            axis, spread = old_cone(evidence, person)
            probes = evidence.directions(np.stack([person.before.probes, person.after.probes]))
            rows.append(np.exp(-((_angles(probes, axis) / spread) ** 2) / 2).mean(axis=1))
    if not rows:
        return None
    before, after = np.transpose(rows)
    interval = ratio_interval(after, np.ones(len(rows)), evidence.seed)
    return Figure(
        label=label,
        unit="score",
        before=before.mean(),
        value=after.mean(),
        sample=len(rows),
        interval=interval,
    )


def _angles(directions: Vectors, axis: Vectors) -> Scores:
    return np.asarray(np.arccos(np.clip(directions @ axis, -1, 1)), dtype=np.float64)
