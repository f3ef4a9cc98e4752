"""Faces that nobody photographed, mixed from the activations of those that somebody did."""

import torch
from torch import Tensor

from unlearning.face.untraining.cohort import Cohort, draw, means_by_owner

# A person's unseen photos can differ more than their training photos do.
_LEAST_VARIATION, _MOST_VARIATION = 0.6, 1.6
_MOST_FADING = 0.4
_LEAST_LIKENESS, _MOST_LIKENESS = 0.1, 0.8


def mixtures(
    cohort: Cohort, activations: Tensor, subject: int, count: int, generator: torch.Generator
) -> Tensor:
    """`count` of the subject in other people's poses, then as many look-alikes of the subject."""
    rows, others = activations.flatten(1).float(), cohort.others.nonzero()[:, 0]
    means = means_by_owner(rows, cohort.owners)
    own = rows[cohort.known(subject)].mean(dim=0)

    def between(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, generator=generator)

    def person_in(views: Tensor) -> Tensor:
        return means[cohort.owners[views]]

    posed, other, alike = (draw(others, count, generator) for _ in range(3))
    # Few photos lie nearer to their own mean than to the person's true one.
    photos = cohort.owners.bincount()[cohort.owners[posed], None]
    variation = (rows[posed] - person_in(posed)) * (photos / (photos - 1).clamp(min=1)).sqrt()
    views = draw((cohort.owners == subject).nonzero()[:, 0], count, generator)
    themselves = (
        own
        + between(0, 1) * (rows[views] - own)
        + between(-1, 1).sign() * between(_LEAST_VARIATION, _MOST_VARIATION) * variation
        + between(0, _MOST_FADING) * (person_in(other) - own)
    )
    look_alikes = rows[alike] + between(_LEAST_LIKENESS, _MOST_LIKENESS) * (own - person_in(alike))
    return torch.cat([themselves, look_alikes]).view(2 * count, *activations.shape[1:])
