"""A linear SVM through whose solution gradients pass."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

_AT_BOUND = 1e-6


def fit_svm(features: Tensor, signs: Tensor) -> Tensor:
    """Minimise |w|^2 / 2 plus the summed hinge loss. The last weight is the bias.

    The dual says which samples violate the margin and which lie on it. Given those, the optimum
    solves a linear system, and differentiating that is the implicit gradient.
    """
    signed = _signed(features, signs).double()
    gram = (signed @ signed.T).detach().numpy()

    def dual(multipliers: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margins = gram @ multipliers
        return float(multipliers @ margins / 2 - multipliers.sum()), margins - 1

    start, bounds = np.zeros(len(gram)), [(0.0, 1.0)] * len(gram)
    multipliers = minimize(dual, start, method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-15).x
    violating = torch.tensor(multipliers >= 1 - _AT_BOUND)
    on_margin = signed[torch.tensor(multipliers > _AT_BOUND) & ~violating]
    weights = signed[violating].sum(dim=0)
    correction: Tensor = torch.linalg.pinv(on_margin) @ (1 - on_margin @ weights)
    return (weights + correction).to(features.dtype)


def hinge_loss(weights: Tensor, features: Tensor, signs: Tensor) -> Tensor:
    return (1 - _signed(features, signs) @ weights).relu().mean()


def _signed(features: Tensor, signs: Tensor) -> Tensor:
    return signs[:, None] * torch.cat([features, torch.ones_like(features[:, :1])], dim=1)
