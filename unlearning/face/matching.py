"""How a model's owner decides that two faces are one person."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from unlearning.errors import InputError
from unlearning.face.arrays import Vectors, unit


class Metric(StrEnum):
    EUCLIDEAN = "euclidean"
    COSINE = "cosine"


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

    def comparable(self, embeddings: Vectors) -> Vectors:
        """Drop what the metric ignores."""
        return unit(embeddings) if self.metric is Metric.COSINE else embeddings

    def template(self, embeddings: Vectors) -> Vectors:
        """What enrolment keeps of one person's [photos, dimension]."""
        return np.asarray(self.comparable(embeddings).mean(axis=0), dtype=np.float32)

    def matches(self, probes: Vectors, templates: Vectors) -> NDArray[np.bool_]:
        """Decide every pair: [probes, templates]."""
        if self.metric is Metric.COSINE:
            return np.asarray(unit(probes) @ unit(templates).T >= self.threshold)
        return np.asarray(cdist(probes, templates) <= self.threshold)
