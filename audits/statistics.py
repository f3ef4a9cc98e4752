"""Statistics on plain arrays."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

SIGNIFICANCE = 0.05
# The fewest strangers among whom a top rank is significant: 1 / (19 + 1) = 5%.
MIN_REFERENCE_PEOPLE = 19
_RESAMPLES = 2000


def rank_p_value(score: float, reference_scores: Sequence[float]) -> float:
    """The chance that a stranger scores this high. Exact if the subject is one of them."""
    at_least = sum(other >= score for other in reference_scores)
    return (1 + at_least) / (1 + len(reference_scores))


def rate_interval(hits: Sequence[int], trials: Sequence[int], seed: int) -> tuple[float, float]:
    """The 95% bootstrap interval of a pooled rate, given each person's counts.

    People are resampled, not photos, because one person's photos succeed and fail together.
    A bootstrap has no width when nothing failed, so it is widened to Wilson's where that is wider.
    """
    counts = np.array([hits, trials])
    random = np.random.default_rng(seed)
    totals = np.array(
        [counts[:, random.integers(len(hits), size=len(hits))].sum(1) for _ in range(_RESAMPLES)]
    )
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    wilson = binomtest(sum(hits), sum(trials)).proportion_ci(method="wilson")
    return float(min(low, wilson.low)), float(max(high, wilson.high))
