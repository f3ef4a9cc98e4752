"""Take back what training learnt from the subjects' photos."""

import math
from collections.abc import Sequence
from typing import get_args

import torch
from torch import Tensor

from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import Pass, watch
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.methods.base import Task
from unlearning.face.optimising import Descent
from unlearning.face.people import Use
from unlearning.face.settings import Layers, UntrainSettings
from unlearning.face.untraining import as_stranger
from unlearning.face.untraining.cast import Cast, draw, loosened
from unlearning.face.untraining.fronts import Fronts
from unlearning.face.untraining.whitened import WhitenedChanges

_BATCH = 32
_HELD = 8
_WHITENED_ON = 128
_MOMENTUM = 0.8
_MOST_AT_ONCE = 16
_GUESSED = (
    "There is no base model, and too few people who were only enrolled, so how much training "
    "drew the subject's photos together was assumed."
)


def untrained(
    task: Task, settings: UntrainSettings, cast: Cast, fronts: Fronts
) -> tuple[FaceModel, list[str]]:
    """The model with the subjects as strangers, and any warnings."""
    subjects = [
        number
        for number, person in enumerate(task.subjects)
        if any(photo.use is not Use.ENROLLED for photo in task.people[person])
    ]
    if not (subjects and settings.untraining_steps):
        return task.model, []
    layers, network, twin = _trained_part(task, settings.layers, cast)
    activations = fronts.of(network)
    now = _features(network, activations)
    known = [cast.known(subject) for subject in subjects]
    rows, loosening, warnings = torch.cat(known), 0.0, []
    if task.base is None:
        measured = as_stranger.loosening_of_the_untrained(task)
        loosening = settings.assumed_loosening if measured is None else measured
        wanted, warnings = [features[rows] for features in now], [_GUESSED] * (measured is None)
    else:
        base = _features(twin, activations) if twin else [torch.tensor(task.base.embed(cast.crops))]
        if len(base) != len(now):
            now, base = now[-1:], base[-1:]
        wanted = as_stranger.predicted(cast, now, base, rows)
    targets = [features.clone() for features in now]
    for target, theirs in zip(targets, wanted, strict=True):
        parts = theirs.split([len(own) for own in known])
        way = torch.cat([loosened(part, loosening) for part in parts]) - target[rows]
        # Part of the change spreads to everybody, and so does nothing to set the subject apart.
        target[rows] += (1 + settings.overshoot) * way

    _fit(task, settings, layers, network, activations, targets, rows, cast)
    return task.model.exported(network, cast.crops[[0, -1]]), warnings


def _trained_part(
    task: Task, deepest: Layers, cast: Cast
) -> tuple[Layers, SplitNetwork, SplitNetwork | None]:
    """The shortest end of the network that holds all that differs from the base.

    Last comes the same end of the base, if it takes the same activations.
    """
    model, base = task.model, task.base
    if base is None or base.obstacle or base.format != model.format:
        return deepest, model.split(deepest), None
    theirs, ours = base.tensors(), model.tensors()
    changed = sum(
        tensor.numel()
        for name, tensor in ours.items()
        if name not in theirs or not torch.equal(tensor, theirs[name])
    )
    changed -= 0 if model.classifier is None else model.classifier.numel()
    choices: Sequence[Layers] = get_args(Layers)
    for layers in choices[: choices.index(deepest) + 1]:
        network = model.split(layers)
        # Counting is far quicker than running, and rules out most cuts that are too shallow.
        if 2 * sum(weight.numel() for weight in network.parameters()) < changed:
            continue
        twin = base.split(layers)
        if torch.equal(network.activations(cast.crops[:1]), twin.activations(cast.crops[:1])):
            return layers, network, twin
    return deepest, network, None


def _features(network: SplitNetwork, activations: Tensor) -> list[Tensor]:
    with torch.no_grad():
        batches = [_passing(watch(network, batch)) for batch in activations.split(_BATCH)]
    return [torch.cat(layer) for layer in zip(*batches, strict=True)]


def _passing(seen: Pass) -> list[Tensor]:
    """The features between the trained layers, then the embeddings."""
    # The last but one may be fed by an earlier relocation's units, which the base lacks.
    inner = [*seen.layers[1:-2], *seen.layers[1:][-1:]]
    return [*(layer.features for layer in inner), seen.embeddings]


def _fit(
    task: Task,
    settings: UntrainSettings,
    layers: Layers,
    network: SplitNetwork,
    activations: Tensor,
    targets: Sequence[Tensor],
    known: Tensor,
    cast: Cast,
) -> None:
    """Bring the `known` rows to their targets, while other people's stay at theirs."""
    others = cast.others.nonzero()[:, 0]
    spared = round(settings.spared_share * len(watch(network, activations[:1]).layers))
    spared *= layers == "all"
    targets = targets[min(spared, len(targets) - 1) :]
    network.tail.requires_grad_(False)
    changes = WhitenedChanges(
        network, activations[draw(others, _WHITENED_ON, task.generator)], spared
    )
    radii = [as_stranger.radius(target[others]) for target in targets]
    batches = known.tensor_split(math.ceil(len(known) / _MOST_AT_ONCE))

    def loss(step: int) -> Tensor:
        own = batches[step % len(batches)]
        rows = torch.cat([own, draw(others, max(_HELD, len(own)), task.generator)])
        passing = _passing(watch(network, activations[rows], changes.stand_ins))[-len(targets) :]
        *inner, output = (
            ((features - target[rows]) / radius).square().sum(dim=1)
            for features, target, radius in zip(passing, targets, radii, strict=True)
        )
        errors = output + settings.inner_weight * sum(inner) / max(1, len(inner))
        return errors[: len(own)].mean() + settings.keeping_weight * errors[len(own) :].mean()

    Descent(
        changes.weights,
        optimiser=settings.optimiser,
        rate=settings.rate_for(layers),
        steps=settings.untraining_steps * len(batches),
        scales=changes.scales,
        momentum=_MOMENTUM,
    ).run(loss, "Untraining", task.progress)
    changes.install()
