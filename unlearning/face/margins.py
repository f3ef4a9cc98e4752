"""Losses on the sphere: ArcFace (Deng et al., 2019), CosFace (Wang et al., 2018), and pairs."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.cones import angle

USUAL_MARGINS = {"arcface": 0.5, "cosface": 0.35, "pairs": 0.2}


def _arcface(own_angles: Tensor, margin: float) -> Tensor:
    """Past a half turn the cosine would rise again, so there the penalty goes on linearly."""
    beyond = own_angles.cos() - (1 - math.cos(margin))
    return torch.where(own_angles + margin <= math.pi, (own_angles + margin).cos(), beyond)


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
    angles = angle(directions, class_axes[labels])
    own = _arcface(angles, margin) if kind == "arcface" else angles.cos() - margin
    cosines = (directions @ class_axes.T).scatter(1, labels[:, None], own[:, None])
    return functional.cross_entropy(scale * cosines, labels)


def pair_loss(embeddings: Tensor, labels: Tensor, *, scale: float, margin: float) -> Tensor:
    """Each pair of one person must be closer than all pairs of two, as one threshold demands.

    Angles are taken about the batch's mean, so that moving everybody together gains nothing.
    """
    is_same = labels[:, None] == labels
    own, others = is_same.triu(1), (~is_same).triu(1)
    if not (own.any() and others.any()):
        return 0 * embeddings.sum()
    directions = functional.normalize(embeddings - embeddings.mean(dim=0), dim=1)
    cosines = directions @ directions.T
    rivals = (scale * cosines[others]).logsumexp(dim=0)
    return functional.softplus(rivals - scale * (cosines[own] - margin)).mean()
