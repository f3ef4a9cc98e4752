"""Classification on the sphere: ArcFace (Deng et al., 2019) and CosFace (Wang et al., 2018)."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.cones import angle

USUAL_MARGINS = {"arcface": 0.5, "cosface": 0.35}


def _arcface(own_angles: Tensor, margin: float) -> Tensor:
    """Past a half turn the cosine would rise again, so there the penalty goes on linearly."""
    beyond = own_angles.cos() - (1 - math.cos(margin))
    return torch.where(own_angles + margin <= math.pi, (own_angles + margin).cos(), beyond)


def _cosface(own_angles: Tensor, margin: float) -> Tensor:
    return own_angles.cos() - margin


_PENALISED: Mapping[str, Callable[[Tensor, float], Tensor]] = {
    "arcface": _arcface,
    "cosface": _cosface,
}


def margin_loss(
    directions: Tensor,
    class_axes: Tensor,
    labels: Tensor,
    *,
    kind: str,
    scale: float,
    margin: float,
) -> Tensor:
    """Cross-entropy on scaled cosines, with each true class handicapped by the margin."""
    class_axes = functional.normalize(class_axes, dim=1)
    own = _PENALISED[kind](angle(directions, class_axes[labels]), margin)
    cosines = (directions @ class_axes.T).scatter(1, labels[:, None], own[:, None])
    return functional.cross_entropy(scale * cosines, labels)
