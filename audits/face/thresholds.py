"""A threshold for a model whose owner named none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.face.matching import MatchRule, Metric

_MOST_PEOPLE = 2000


def calibrate(
    metric: Metric, photos: Sequence[Vectors], templates: Sequence[Vectors | None]
) -> tuple[MatchRule, int]:
    """Return the rule, and the number of pairs that it rests on."""
    impostors = impostor_pairs(metric, photos[:_MOST_PEOPLE], templates[:_MOST_PEOPLE])
    return MatchRule.calibrated(metric, impostors), len(impostors)


def impostor_pairs(
    metric: Metric, photos: Sequence[Vectors], templates: Sequence[Vectors | None]
) -> NDArray[np.float64]:
    """The likeness of each person's photos to everybody else's template."""
    owners = np.array([owner for owner, template in enumerate(templates) if template is not None])
    if len(photos) < 2 or not len(owners):
        raise InputError("There are too few other people to set a threshold by. Give the owner's.")
    likeness = metric.likeness_to(np.array([t for t in templates if t is not None]))
    return np.concatenate(
        [likeness(rows)[:, owners != own].ravel() for own, rows in enumerate(photos)]
    )
