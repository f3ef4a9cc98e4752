"""Stand-ins for the photos of a person that nobody has (FUSE, sections 3.1 and 3.2)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.face.cones import slerp

_TEMPERATURE = 0.1
_STEPS = 150
_PER_PERSON = 8
_LEARNING_RATE = 1e-3


def composites(regions: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Blend pairs of different regions, from any photos: [regions, photos, d] to [count, d]."""
    kinds, photos, _ = regions.shape
    first = torch.randint(kinds, (count,), generator=generator)
    second = (first + torch.randint(1, kinds, (count,), generator=generator)) % kinds
    of_first, of_second = torch.randint(photos, (2, count), generator=generator)
    share = torch.rand(count, generator=generator)
    return slerp(regions[first, of_first], regions[second, of_second], share)


class Projection(nn.Module):
    """Three layers that carry a blend of regions to where the whole face lies."""

    def __init__(self, dimension: int, context_dropout: float, generator: torch.Generator) -> None:
        super().__init__()
        self._dropout = context_dropout
        self._generator = generator
        self.weights = nn.ParameterList(
            torch.randn(dimension, dimension, generator=generator) / dimension**0.5
            for _ in range(3)
        )

    def forward(self, blends: Tensor) -> Tensor:
        # Context dropout stays on after training: it is what gives the surrogates their variety.
        kept = torch.rand(blends.shape, generator=self._generator) >= self._dropout
        hidden = context = blends * kept
        for weight in self.weights[:-1]:
            hidden = functional.gelu(hidden @ weight)
        return functional.normalize(context + hidden @ self.weights[-1], dim=1)


def contrastive_loss(features: Tensor, owners: Tensor) -> Tensor:
    """The paper's L_struct, averaged over the pairs that share an owner."""
    itself = torch.eye(len(features), dtype=torch.bool)
    logits = (features @ features.T / _TEMPERATURE).masked_fill(itself, -torch.inf)
    return -logits.log_softmax(dim=1)[(owners[:, None] == owners) & ~itself].mean()


def train_projection(
    regions: list[Tensor], prototypes: Tensor, context_dropout: float, generator: torch.Generator
) -> Projection:
    """Draw each person's blends to one another and to their prototype, and away from the rest."""
    projection = Projection(prototypes.shape[1], context_dropout, generator)
    optimiser = torch.optim.Adam(projection.parameters(), lr=_LEARNING_RATE)
    people = torch.arange(len(regions))
    owners = people.repeat_interleave(_PER_PERSON)
    for _ in range(_STEPS):
        features = projection(torch.cat([composites(r, _PER_PERSON, generator) for r in regions]))
        among_blends = contrastive_loss(features, owners)
        to_prototype = 1 - (features * prototypes[owners]).sum(dim=1).mean()
        optimiser.zero_grad()
        (among_blends + to_prototype / _TEMPERATURE).backward()
        optimiser.step()
    return projection.requires_grad_(False)
