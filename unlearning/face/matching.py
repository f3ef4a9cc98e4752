"""How a model's owner decides that two faces are one person."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import scipy
from numpy.typing import NDArray

from unlearning.errors import InputError
from unlearning.face.arrays import Vectors, unit

FALSE_MATCH_RATE = 0.001
_HAIR = 1e-6


class Metric(StrEnum):
    EUCLIDEAN = "euclidean"
    COSINE = "cosine"

    @property
    def ignores_length(self) -> bool:
        return self is Metric.COSINE

    def comparable(self, embeddings: Vectors) -> Vectors:
        """Drop what the metric ignores."""
        return unit(embeddings) if self.ignores_length else embeddings

    def template(self, embeddings: Vectors) -> Vectors:
        """What enrolment keeps of one person's [photos, dimension]."""
        return np.asarray(self.comparable(embeddings).mean(axis=0), dtype=np.float32)

    def likeness(self, probes: Vectors, templates: Vectors) -> NDArray[np.float64]:
        """The cosine, or minus the distance, of every pair: [probes, templates]."""
        return self.likeness_to(templates)(probes)

    def likeness_to(self, templates: Vectors) -> Callable[[Vectors], NDArray[np.float64]]:
        """The same, for a gallery that many probes will meet."""
        if self is Metric.COSINE:
            columns = unit(templates).T
            return lambda probes: np.asarray(unit(probes) @ columns, dtype=np.float64)
        return lambda probes: np.asarray(-scipy.spatial.distance.cdist(probes, templates))


@dataclass(frozen=True)
class MatchRule:
    """A match is a distance of at most `threshold`, or a cosine of at least it."""

    metric: Metric
    threshold: float

    def __post_init__(self) -> None:
        if self.metric is Metric.COSINE and not -1 < self.threshold < 1:
            raise InputError("A cosine threshold lies between -1 and 1.")
        if self.metric is Metric.EUCLIDEAN and not 0 < self.threshold < float("inf"):
            raise InputError("A Euclidean threshold is a positive number.")

    @classmethod
    def calibrated(cls, metric: Metric, impostors: NDArray[np.float64]) -> "MatchRule":
        """The loosest rule that matches at most `FALSE_MATCH_RATE` of these likenesses."""
        highest_refused = np.sort(impostors)[-1 - int(FALSE_MATCH_RATE * len(impostors))]
        identical = 1 if metric is Metric.COSINE else 0
        least = min(float(highest_refused) + _HAIR, identical - _HAIR)
        return cls(metric, least if metric is Metric.COSINE else -least)

    def matches(self, probes: Vectors, templates: Vectors) -> NDArray[np.bool_]:
        """Decide every pair: [probes, templates]."""
        return self.accepts(self.metric.likeness(probes, templates))

    def accepts(self, likeness: NDArray[np.float64]) -> NDArray[np.bool_]:
        return likeness >= self.least_likeness

    @property
    def least_likeness(self) -> float:
        return self.threshold if self.metric is Metric.COSINE else -self.threshold
