"""How alike a face must be to be worth a human's look, in a gallery of any size.

At a model's own false-match rate of 0.001, a search of 100,000 photos would turn up a hundred.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

# How many strangers' photos a search should turn up by chance.
_BY_CHANCE = 0.05
_FEWEST_STRANGERS = 20
_DEVIATION_PER_MAD = 1.4826
_ALMOST_ONE = 1 - 1e-7


def least_cosine(strangers: NDArray[np.float64], searched: int) -> float:
    """`strangers` are the cosines of a sample of the `searched` photos with the person.

    Their Fisher transforms are taken to be normal. The median keeps second enrolments in the
    sample from raising the bar. With too few to tell, any cosine will do.
    """
    if len(strangers) < _FEWEST_STRANGERS:
        return -1
    scores = np.arctanh(np.clip(strangers, -_ALMOST_ONE, _ALMOST_ONE))
    middle = np.median(scores)
    deviation = _DEVIATION_PER_MAD * np.median(np.abs(scores - middle))
    return float(np.tanh(middle - deviation * scipy.special.ndtri(_BY_CHANCE / max(searched, 1))))
