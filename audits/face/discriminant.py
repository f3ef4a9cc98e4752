"""Weigh the signs of training as the remaining members show them in this very model."""

import numpy as np

from audits.face.lineup import Lineup
from audits.statistics import Scores

# Signs are standardised, so this is a share of each one's variance.
_SHRINKAGE = 0.2


def member_weights(lineup: Lineup, signs: Scores) -> Scores:
    """Fisher's discriminant between members and strangers: [people, signs], as `signs` is.

    Nobody has a say in their own weights, and the subject has none in anybody's. So the subject
    is ranked as any stranger is.
    """
    rows = np.arange(len(signs))
    is_member = rows > lineup.strangers
    groups = ((rows > 0) & ~is_member, is_member)
    weights = []
    for row in rows:
        strangers, members = (signs[group & (rows != row)] for group in groups)
        within = np.vstack([each - each.mean(axis=0) for each in (strangers, members)])
        covariance = within.T @ within / len(within) + _SHRINKAGE * np.eye(signs.shape[1])
        direction = np.linalg.solve(covariance, members.mean(axis=0) - strangers.mean(axis=0))
        weights.append(direction / (np.sqrt(direction @ covariance @ direction) or 1))
    return np.array(weights)
