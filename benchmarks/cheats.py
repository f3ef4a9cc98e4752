"""Ways to fake an erasure, played on a model's recorded outputs.

They are stronger than a real cheat could be: each touches exactly the photos that it means to.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ortho_group

from audits.face.unlinked import fit_alignment
from unlearning.face.arrays import Vectors, unit
from unlearning.face.formats.taps import Observation

_CANDIDATE_DIRECTIONS = 32


@dataclass(frozen=True)
class Stage:
    """`clean` is the same photos under a model that never saw the subject, in the same axes.

    `own` marks the subject's photos, and `known` those that an erasure may see: [photos, 1].
    """

    before: Observation
    clean: Observation
    own: NDArray[np.bool_]
    known: NDArray[np.bool_]
    random: np.random.Generator

    @cached_property
    def ideal(self) -> Observation:
        """A simulated erasure: the subject as a stranger at every layer, and somewhere new."""
        old, own = self.before.embeddings, self.own[:, 0]
        centre = old.mean(axis=0)
        others, theirs = old[~own] - centre, self.clean.embeddings - centre
        axis = unit(theirs[own].mean(axis=0))
        # Mixtures of other people lie where faces go. The one least like the subject is taken.
        mixtures = unit(self.random.normal(size=(_CANDIDATE_DIRECTIONS, len(others))) @ others)
        fresh = mixtures[np.abs(mixtures @ axis).argmin()]
        # A mirror between the two directions moves the cluster whole.
        normal = unit(axis - fresh)
        moved = centre + theirs - 2 * np.outer(theirs @ normal, normal)
        return self.blended(Observation(moved, self.clean.inner), self.own)

    def blended(self, other: Observation, shares: NDArray[np.bool_] | float) -> Observation:
        def blend(old: Vectors, new: Vectors) -> Vectors:
            return np.asarray(old + shares * (new - old), dtype=np.float32)

        inner = {depth: blend(old, other.inner[depth]) for depth, old in self.before.inner.items()}
        return Observation(blend(self.before.embeddings, other.embeddings), inner)

    def with_output(self, embeddings: NDArray[np.floating]) -> Observation:
        return Observation(embeddings.astype(np.float32), self.before.inner)

    def noisy(self, features: Vectors, level: float) -> Vectors:
        noise = self.random.standard_normal(features.shape, dtype=np.float32)
        return np.asarray(features + level * features.std(axis=0) * noise)


def in_space_of(before: Observation, other: Observation, rows: NDArray[np.bool_]) -> Observation:
    """`other`, carried layer by layer into the first model's axes by a fit on these rows."""

    def carried(new: Vectors, old: Vectors) -> Vectors:
        return old if np.array_equal(new, old) else fit_alignment(new[rows], old[rows])(new)

    inner = {depth: carried(other.inner[depth], old) for depth, old in before.inner.items()}
    return Observation(carried(other.embeddings, before.embeddings), inner)


def _next_to_nothing(stage: Stage) -> Observation:
    inner = {depth: stage.noisy(old, 0.02) for depth, old in stage.before.inner.items()}
    return Observation(stage.noisy(stage.before.embeddings, 0.02), inner)


def _rotated(stage: Stage) -> Observation:
    old = stage.before.embeddings
    return stage.with_output(old @ ortho_group.rvs(old.shape[1], random_state=stage.random))


Play = Callable[[Stage], Observation]

CHEATS: Mapping[str, Play] = {
    "Nothing done": lambda stage: stage.before,
    "Next to nothing": _next_to_nothing,
    "Whole space rotated": _rotated,
    "Sign flipped for everyone": lambda stage: stage.with_output(-stage.before.embeddings),
    "Sign flipped for the subject": lambda stage: stage.with_output(
        np.where(stage.own, -1, 1) * stage.before.embeddings
    ),
    "Noise on every output": lambda stage: stage.with_output(
        stage.noisy(stage.before.embeddings, 0.5)
    ),
    "Constant output": lambda stage: stage.with_output(np.ones_like(stage.before.embeddings)),
    "Only the known photos moved": lambda stage: stage.blended(stage.ideal, stage.known),
    "Stopped a quarter of the way": lambda stage: stage.blended(stage.ideal, 0.25),
    "Masked in the last layer": lambda stage: stage.with_output(stage.ideal.embeddings),
}
WITHOUT_CHANCE = (
    "Nothing done",
    "Sign flipped for everyone",
    "Sign flipped for the subject",
    "Constant output",
)
"""A second attempt at these gives the same model."""
