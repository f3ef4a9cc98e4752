from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unlearning.concept.contexts import Kind
from unlearning.face.arrays import Pixels, Vectors

Hits = NDArray[np.bool_]
Detector = Callable[[Pixels], Hits]


@dataclass(frozen=True)
class Concept:
    name: str
    kind: Kind
    photos: Sequence[Pixels] = ()


@dataclass(frozen=True)
class Threshold:
    """Sees the concept in each picture whose `likeness` to it is at least `least`."""

    likeness: Callable[[Pixels], NDArray[np.float64]]
    least: float

    def __call__(self, pictures: Pixels) -> Hits:
        return self.likeness(pictures) >= self.least


class Judge:
    name: str

    def detector(self, concept: Concept) -> Detector | None:
        """None if it cannot tell this concept."""
        return None

    def features(self, pictures: Pixels) -> Vectors | None:
        """Unit vectors that lie close for pictures of like content, if it has such."""
        return None

    def agreement(self, pictures: Pixels, prompts: Sequence[str]) -> Vectors | None:
        """How well each picture fits its prompt, if it can read."""
        return None

    def distances(self, first: Pixels, second: Pixels) -> Vectors | None:
        """How far apart each pair looks, if it measures that."""
        return None

    def statistics(self, pictures: Pixels) -> Vectors | None:
        """The rows from which FID is computed, if it gives those."""
        return None
