"""A ridge regression on a line-up's features, which leaves each person out in turn."""

import numpy as np
from scipy.linalg import solve

from unlearning.face.arrays import Vectors


class Ridge:
    """Inputs are [people, photos, features] of unit length, so a `ridge` of 1 is worth a photo."""

    def __init__(self, inputs: Vectors, ridge: float = 1.0) -> None:
        self._inputs = inputs
        flat = inputs.reshape(-1, inputs.shape[2])
        gram = flat.T @ flat + ridge * np.eye(flat.shape[1], dtype=np.float32)
        self._solved = solve(gram, flat.T, assume_a="pos").astype(np.float32)
        leverage = inputs @ self._solved.T.reshape(inputs.shape).swapaxes(1, 2)
        # Leaving a block of rows out of a regression inflates its errors by just this much.
        self.inflation = np.linalg.inv(np.eye(inputs.shape[1], dtype=np.float32) - leverage)

    def errors(self, targets: Vectors) -> Vectors:
        """What a fit on everybody else fails to predict of each person's targets."""
        coefficients = self._solved @ targets.reshape(-1, targets.shape[2])
        fitted = self._inputs.reshape(-1, len(coefficients)) @ coefficients
        return np.asarray(self.inflation @ (targets - fitted.reshape(targets.shape)))
