"""Membership inference on one layer's features: [people, photos, features], known photos first.

Training pulls a person's training photos together, but some people's photos are simply alike.
So each person is compared with a shadow: what this layer would make of them had it learnt only
from everyone else. The shadow is a linear map from the base model, fitted without that person.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from audits.face.lineup import Layers, Lineup
from audits.face.ridge import Ridge
from audits.face.sightings import OUTPUT
from audits.statistics import Scores
from unlearning.face.arrays import Vectors, unit

# The correlation above which two layers have the same axes.
_SAME_SPACE = 0.5
_TINY = 1e-6


class Shadow:
    """A ridge regression from all the base model's layers, which leaves each person out in turn."""

    def __init__(self, base: Layers) -> None:
        self._layers = {depth: centred(features) for depth, features in base.items()}
        self._ridge = Ridge(centred(np.concatenate(list(self._layers.values()), axis=2)))

    def of(self, features: Vectors, depth: int) -> Vectors:
        """Predict centred features: the base's at that depth, plus what training changed."""
        start = self._layers.get(depth, self._layers[OUTPUT])
        flat_start, flat = (rows.reshape(-1, rows.shape[2]) for rows in (start, features))
        change = flat - _in_space_of(flat, flat_start)
        errors = self._ridge.errors(change.reshape(features.shape))
        return np.asarray(features - errors, dtype=np.float32)


@dataclass(frozen=True)
class Membership:
    """Both are in standard deviations above the strangers' median.

    `signs` is [people, signs]: each as it is and, with a shadow, beyond the shadow's.
    `scores` weighs them in one way for every model.
    """

    scores: Scores
    signs: Scores


def membership(lineup: Lineup, features: Vectors, depth: int, shadow: Shadow | None) -> Membership:
    features = centred(features)
    weights, values = _weighed_signs(features, lineup.known)
    signs = [lineup.standardised(values)]
    if shadow is not None:
        expected = _weighed_signs(shadow.of(features, depth), lineup.known)[1]
        signs.append(lineup.standardised(values - expected))
    return Membership(lineup.standardised(signs[-1] @ weights), np.hstack(signs))


def centred(features: Vectors) -> Vectors:
    """About the mean, and at unit length on average."""
    features = features - features.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    length = float(np.sqrt(np.square(features).sum(axis=2).mean()))
    return np.asarray(features / max(length, _TINY))


def closeness(cosines: NDArray[np.floating]) -> Scores:
    """Minus the log of the squared distance, in which equal steps mean as much for everyone."""
    return np.asarray(-np.log(np.maximum(1 - cosines, _TINY)), dtype=np.float64)


def _in_space_of(features: Vectors, base: Vectors) -> Vectors:
    """Turn the base's features to face these, so that no rotation of a model hides anything."""
    if base.shape == features.shape and np.vdot(base, features) > _SAME_SPACE * len(base):
        return base
    left, _, right = np.linalg.svd(base.T @ features, full_matrices=False)
    return np.asarray(base @ (left @ right))


def _weighed_signs(features: Vectors, known: int) -> tuple[Scores, Scores]:
    weights, values = zip(*_signs(features, known), strict=True)
    return np.array(weights), np.column_stack(values)


def _signs(features: Vectors, known: int) -> Iterator[tuple[float, Scores]]:
    """Each sign of training that these photos can show, with its weight.

    An erasure may aim at compactness, so that is only one of them.
    """
    cosines = unit(features) @ unit(features).swapaxes(1, 2)
    lengths = np.linalg.norm(features[:, :known], axis=2).astype(np.float64)
    yield 0.25, np.log(np.maximum(lengths, _TINY)).mean(axis=1)
    probes = features.shape[1] - known
    if probes:
        yield 0.25, closeness(cosines[:, :known, known:].mean(axis=(1, 2)))
    if known > 1:
        pairs = closeness(cosines[:, *np.triu_indices(known, 1)])
        yield 1.5, pairs.mean(axis=1)
        yield 0.5, pairs.min(axis=1)
        if probes > 1:
            unseen = closeness(cosines[:, known:, known:][:, *np.triu_indices(probes, 1)])
            yield 0.5, pairs.mean(axis=1) - unseen.mean(axis=1)
