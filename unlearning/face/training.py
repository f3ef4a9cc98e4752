"""Fine-tune a recogniser with ArcFace (Deng et al., 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.face.augmentation import augment
from unlearning.face.cones import Cones, Sphere, angle
from unlearning.face.formats.base import FaceModel, in_batches
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.progress import Progress, silent

_SCALE = 16.0
_MARGIN = 0.5
_BATCH = 32


def arcface_loss(directions: Tensor, class_axes: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on scaled cosines, with a margin added to each true class's angle."""
    class_axes = functional.normalize(class_axes, dim=1)
    widened = (angle(directions, class_axes[labels]) + _MARGIN).clamp(max=torch.pi).cos()
    cosines = (directions @ class_axes.T).scatter(1, labels[:, None], widened[:, None])
    return functional.cross_entropy(_SCALE * cosines, labels)


def fine_tune(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    epochs: int = 8,
    learning_rate: float = 5e-6,
    anchor: float = 4.0,
    seed: int = 0,
    progress: Progress = silent,
) -> bytes:
    """Train the late layers on these people, and return the new model file.

    `anchor` holds embeddings near where they were, so that the owner's threshold stays valid:
    ArcFace ignores their length and position, which a Euclidean threshold does not.
    """
    generator = torch.Generator().manual_seed(seed)
    people = list(by_person(photos).values())
    crops = crops_of([photo for theirs in people for photo in theirs])
    labels = torch.tensor([label for label, theirs in enumerate(people) for _ in theirs]).repeat(2)
    network = model.split("late")
    inputs = torch.cat([network.activations(c) for c in (crops, augment(crops, generator))])
    original = in_batches(network.tail, inputs)
    sphere = Sphere(original.mean(dim=0))
    spread = sphere.radius(original).square().mean()
    class_axes = nn.Parameter(Cones.fit(sphere.direction(original), labels).axis)
    optimiser = torch.optim.Adam([*network.tail.parameters(), class_axes], lr=learning_rate)
    for epoch in range(epochs):
        for rows in torch.randperm(len(inputs), generator=generator).split(_BATCH):
            embeddings = network.tail(inputs[rows])
            moved = (embeddings - original[rows]).square().sum(dim=1).mean() / spread
            loss = arcface_loss(sphere.direction(embeddings), class_axes, labels[rows])
            optimiser.zero_grad()
            (loss + anchor * moved).backward()
            optimiser.step()
        progress("Fine-tuning", (epoch + 1) / epochs)
    return network.export()
