"""FUSE's three losses (section 3.4), on unit vectors [n, dimension]."""

import torch
from torch import Tensor

from unlearning.face.cones import Cones, angle


def repulsion_loss(
    directions: Tensor, axis: Tensor, margin: Tensor, *, two_sided: bool = True
) -> Tensor:
    """L_cr: how far each direction still is inside `margin` radians of the axis.

    Unlike in the paper, the opposite cone counts too: the most negative match identifies as
    well as the best one.
    """
    from_axis = angle(directions, axis)
    if two_sided:
        from_axis = torch.minimum(from_axis, torch.pi - from_axis)
    return (margin - from_axis).relu().mean()


def preservation_loss(directions: Tensor, originals: Tensor, cones: Cones) -> Tensor:
    """L_cp: the change in each sample's log-likelihood under its own cone.

    As printed it is signed, and so rewards tighter clusters. Here either way costs.
    """
    change = angle(directions, cones.axis).square() - angle(originals, cones.axis).square()
    return (change.abs() / (2 * cones.spread.square())).mean()


def global_loss(directions: Tensor, originals: Tensor) -> Tensor:
    """L_g: the mean squared change in pairwise cosines."""
    return (directions @ directions.T - originals @ originals.T).square().mean()
