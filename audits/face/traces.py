"""Membership scores on every batch and form of the subject's photos, read on both sides.

Each further reading is another chance for a stranger to stand out. So everybody is ranked once,
by their most extreme reading, which flags one stranger in twenty however many there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audits.face.copies import Form
from audits.face.lineup import Lineup
from audits.face.sightings import OUTPUT
from audits.statistics import Scores

BEYOND_DOUBT = 3.0
"""In standard deviations. Short of it, a rank alone can withhold a pass."""


@dataclass(frozen=True)
class Traces:
    """The line-up's membership scores under one model, at each layer that was examined."""

    layers: Mapping[int, Scores]
    calibrated: Scores | None = None

    @classmethod
    def mean(cls, several: Sequence["Traces"]) -> "Traces":
        shared = [depth for depth in several[0].layers if all(depth in t.layers for t in several)]
        layers = {depth: np.mean([t.layers[depth] for t in several], axis=0) for depth in shared}
        return cls(layers, np.mean([each.scores for each in several], axis=0))

    @property
    def scores(self) -> Scores:
        return self.pooled if self.calibrated is None else self.calibrated

    @property
    def pooled(self) -> Scores:
        """The highest counts a trace wherever it lies, and the mean evens out chance."""
        layers = np.array(list(self.layers.values()))
        return np.asarray((layers.max(axis=0) + layers.mean(axis=0)) / 2)

    @property
    def sunk(self) -> Scores:
        """How far below the strangers: `pooled`, for the other side."""
        return Traces({depth: -scores for depth, scores in self.layers.items()}).pooled


@dataclass(frozen=True)
class Reading:
    """Of one batch in one form, or else the mean of all the batches in it."""

    form: Form
    before: Traces
    after: Traces
    is_part: bool = False

    @property
    def words(self) -> str:
        return f"on {self.form.words}" + ", in one batch of them" * self.is_part


@dataclass(frozen=True)
class Dip:
    """The subject's score at one place, before and after."""

    reading: Reading
    depth: int

    @property
    def before(self) -> float:
        return float(self.reading.before.layers[self.depth][0])

    @property
    def after(self) -> float:
        return float(self.reading.after.layers[self.depth][0])

    @property
    def words(self) -> str:
        return f"{self.reading.words}, {depth_in_words(self.depth, explained=True)}"


@dataclass(frozen=True)
class Readings:
    """`each` starts with the first batch as it is."""

    lineup: Lineup
    each: Sequence[Reading]

    @cached_property
    def by_form(self) -> dict[Form, Reading]:
        found = {}
        for form in dict.fromkeys(reading.form for reading in self.each):
            pairs = [(r.before, r.after) for r in self.each if r.form is form]
            before, after = map(Traces.mean, zip(*pairs, strict=True))
            found[form] = Reading(form, before, after)
        return found

    @property
    def shortfall(self) -> str:
        """What a pass would still need, if anything."""
        missing = [form.words for form in Form if form not in self.by_form]
        return self.lineup.shortfall or "".join(f"No {m} were tested." for m in missing[:1])

    @cached_property
    def highest(self) -> tuple[Scores, Scores]:
        """Everybody's highest score in any form, before and after."""
        before, after = (
            np.max([self.height(traces) for traces in model], axis=0) for model in self._models
        )
        return before, after

    @cached_property
    def lowest(self) -> tuple[Scores, Scores]:
        """How far below the strangers everybody lies in any form, before and after."""
        before, after = (np.max([t.sunk for t in model], axis=0) for model in self._models)
        return before, after

    @cached_property
    def deepest(self) -> Dip:
        """The subject's lowest score at any place, in any batch and form."""
        return min(self._dips(self.each), key=lambda dip: dip.after)

    @cached_property
    def dip(self) -> Dip | None:
        """Where the subject now lies too far below the strangers for any pass."""
        if self.lineup.stands_out(self.lowest[1]):
            return self.deepest
        far = [
            d for d in self._dips(self._whole) if self.is_far_out(-d.reading.after.layers[d.depth])
        ]
        far += self._dips([reading for reading in self.each if self.is_far_out(reading.after.sunk)])
        # An erasure works on the photos as they are, so these are ranked alone on both sides.
        if self.lineup.stands_out(self.each[0].after.sunk):
            far += self._dips(self.each[:1])
        return min(far, key=lambda dip: dip.after, default=None)

    def height(self, traces: Traces) -> Scores:
        """An erasure could play the calibrated weights off against each other."""
        return np.maximum(*map(self.lineup.standardised, (traces.scores, traces.pooled)))

    def is_far_out(self, scores: Scores) -> bool:
        return bool(scores[0] >= BEYOND_DOUBT) and self.lineup.stands_out(scores)

    @property
    def _whole(self) -> list[Reading]:
        """A mean of batches strays less than a stranger's one batch, so the first counts too."""
        return [*self.by_form.values(), self.each[0]]

    @property
    def _models(self) -> tuple[list[Traces], list[Traces]]:
        return [r.before for r in self._whole], [r.after for r in self._whole]

    @staticmethod
    def _dips(readings: Sequence[Reading]) -> list[Dip]:
        return [Dip(reading, depth) for reading in readings for depth in reading.after.layers]


def depth_in_words(depth: int, *, explained: bool = False) -> str:
    if depth == OUTPUT:
        return "in the model's results"
    return f"inside the model, after layer {depth}" + " (one step of its calculation)" * explained
