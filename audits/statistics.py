"""Statistics on plain arrays. An interval over people is None where they are too few."""

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from audits.minimums import MIN_FOR_INTERVAL

SIGNIFICANCE = 0.05
_RESAMPLES = 1000
_NORMAL_MAD = 0.6745
_LEAST_SPREAD = 1e-6

Scores = NDArray[np.float64]
Interval = tuple[float, float]


def rank_p_value(score: float, reference_scores: ArrayLike) -> float:
    """The chance that a stranger scores this high. Exact if the subject is one of them."""
    others = np.asarray(reference_scores)
    return (1 + int((others >= score).sum())) / (1 + len(others))


def standardised(values: Scores, among: NDArray[np.bool_]) -> Scores:
    """In standard deviations from the median of those `among`, estimated so as to ignore outliers.

    Ranks stay exact only if the subject is among them, like every stranger.
    """
    median = np.median(values[among], axis=0)
    spread = np.median(np.abs(values[among] - median), axis=0) / _NORMAL_MAD
    return np.asarray((values - median) / np.maximum(spread, _LEAST_SPREAD))


def auc(positives: Scores, negatives: Scores) -> float:
    """The chance that a positive outscores a negative. Ties count half."""
    return float((np.sign(positives[:, None] - negatives).mean() + 1) / 2)


def resamples(people: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Each person's share of each bootstrap sample: [samples, people]."""
    return random.multinomial(people, np.full(people, 1 / people), size=_RESAMPLES) / people


def middle_95(values: ArrayLike) -> Interval:
    low, high = np.quantile(np.asarray(values), [0.025, 0.975])
    return float(low), float(high)


def ratio_interval(numerators: ArrayLike, denominators: ArrayLike, seed: int) -> Interval | None:
    """The 95% bootstrap interval of one sum over another, given each person's part of both.

    People are resampled, not photos, because one person's photos succeed and fail together.
    """
    above, below = np.asarray(numerators), np.asarray(denominators)
    if len(above) < MIN_FOR_INTERVAL:
        return None
    shares = resamples(len(above), np.random.default_rng(seed))
    return middle_95(shares @ above / (shares @ below))


def wilson_interval(hits: int, trials: int) -> Interval:
    interval = scipy.stats.binomtest(hits, trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def rate_interval(hits: ArrayLike, trials: ArrayLike, seed: int) -> Interval | None:
    """A bootstrap has no width when nothing failed, so it is widened to Wilson's interval."""
    if (resampled := ratio_interval(hits, trials, seed)) is None:
        return None
    least, most = wilson_interval(int(np.sum(hits)), int(np.sum(trials)))
    return min(resampled[0], least), max(resampled[1], most)


def auc_interval(positives: Scores, negatives: Scores, seed: int) -> Interval | None:
    if min(len(positives), len(negatives)) < MIN_FOR_INTERVAL:
        return None
    random = np.random.default_rng(seed)
    wins = (np.sign(positives[:, None] - negatives) + 1) / 2
    rows, columns = (resamples(len(group), random) for group in (positives, negatives))
    return middle_95((rows @ wins * columns).sum(axis=1))
