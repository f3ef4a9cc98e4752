"""Identities as cones on the unit sphere (FUSE, sections 3.2 and 3.3)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

# The slope of acos is infinite at 1 and -1.
_EDGE = 1e-6


def angle(first: Tensor, second: Tensor) -> Tensor:
    """Radians between unit vectors along the last axis."""
    return (first * second).sum(dim=-1).clamp(-1 + _EDGE, 1 - _EDGE).acos()


def slerp(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """Go `share` [n] of the way along the arcs between unit vectors [n, dimension].

    The paper omits the plus sign between the two terms.
    """
    arc = angle(first, second)[:, None]
    share = share[:, None]
    return (((1 - share) * arc).sin() * first + (share * arc).sin() * second) / arc.sin()


@dataclass(frozen=True)
class Sphere:
    """The sphere about the population's mean.

    Some models' embeddings all point roughly one way (dlib's strangers have cosine 0.86), so
    angles mean little until the mean is taken off.
    """

    centre: Tensor

    def direction(self, embeddings: Tensor) -> Tensor:
        """Normalising also projects every gradient onto the tangent plane (appendix B)."""
        return functional.normalize(embeddings - self.centre, dim=-1)

    def radius(self, embeddings: Tensor) -> Tensor:
        radius: Tensor = (embeddings - self.centre).norm(dim=-1)
        return radius


@dataclass(frozen=True)
class Cones:
    """Axes [n, dimension] and root-mean-square spreads [n], in radians."""

    axis: Tensor
    spread: Tensor

    @classmethod
    def fit(cls, directions: Tensor, owners: Tensor) -> "Cones":
        """One cone for each owner; owners [n] count from 0 without gaps."""
        counts = owners.bincount()
        sums = directions.new_zeros(len(counts), directions.shape[1])
        axis = functional.normalize(sums.index_add(0, owners, directions), dim=1)
        squares = torch.bincount(owners, weights=angle(directions, axis[owners]).square())
        return cls(axis, (squares / counts).sqrt())

    def of(self, owners: Tensor) -> "Cones":
        return Cones(self.axis[owners], self.spread[owners])
