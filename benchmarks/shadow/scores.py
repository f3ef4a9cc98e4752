"""The examiner's statistics (Hayes et al., arXiv 2403.01218), on plain arrays.

Embeddings are unit vectors, as [pairs, 2, subjects, photos, dimension]. Of a pair of models, the
first learnt from the subject and then erased them, and the second never saw them. Each pair is
judged by the other pairs. Leaving out one model alone would make one of the two means the noisier,
which tilts the scores even where there is nothing to find.
"""

from collections.abc import Callable

import numpy as np

from audits.face.membership import closeness
from audits.statistics import Interval, Scores, auc, middle_95, resamples
from unlearning.face.arrays import Vectors

Statistic = Callable[[Vectors], Scores]
"""Gives a score for each of [pairs, 2, subjects]."""

_SHUFFLES = 200


def excess_closeness(embeddings: Vectors) -> Scores:
    """How much more alike the photos are than in other models that never saw the subject."""
    cosines = embeddings @ embeddings.swapaxes(-1, -2)
    alike = closeness(cosines[..., *np.triu_indices(cosines.shape[-1], 1)]).mean(axis=-1)
    return np.asarray(alike - _mean_of_other_pairs(alike)[:, 1:])


def projection(embeddings: Vectors) -> Scores:
    """On the line from the other models' never trained to their erased, from its midpoint."""
    rows = embeddings.reshape(*embeddings.shape[:3], -1).astype(np.float64)
    means = _mean_of_other_pairs(rows)
    line = means[:, :1] - means[:, 1:]
    line /= np.maximum(np.linalg.norm(line, axis=-1, keepdims=True), np.finfo(float).tiny)
    return np.asarray(((rows - means.mean(axis=1, keepdims=True)) * line).sum(axis=-1))


def separation(scores: Scores) -> float:
    """The chance that an erased subject outscores one who was never trained on."""
    return auc(scores[:, 0].ravel(), scores[:, 1].ravel())


def separation_interval(scores: Scores) -> Interval:
    """Subjects are resampled whole, since one subject's scores share their photos and means."""
    wins = (np.sign(scores[:, 0, :, None, None] - scores[:, 1]) + 1).mean(axis=(0, 2)) / 2
    shares = resamples(scores.shape[2], np.random.default_rng(0))
    return middle_95((shares @ wins * shares).sum(axis=1))


def shuffled_separations(statistic: Statistic, embeddings: Vectors) -> Scores:
    """The control: a coin says which model of each pair is taken to have erased each subject."""
    pairs, _, subjects = embeddings.shape[:3]
    coins = np.random.default_rng(0).random((_SHUFFLES, pairs, 1, subjects, 1, 1)) < 1 / 2
    shuffled = (np.where(swapped, embeddings[:, ::-1], embeddings) for swapped in coins)
    return np.array([separation(statistic(each)) for each in shuffled])


def _mean_of_other_pairs(values: Scores) -> Scores:
    return np.asarray((values.sum(axis=0) - values) / (len(values) - 1))
