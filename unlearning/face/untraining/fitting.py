"""Take back what training learnt from the subjects' photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.arrays import Pixels
from unlearning.face.augmentation import augment
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import Pass, watch
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.methods.base import Task
from unlearning.face.optimising import Descent
from unlearning.face.people import Use
from unlearning.face.settings import Layers, UntrainSettings
from unlearning.face.untraining import as_stranger
from unlearning.face.untraining.activation_cache import ActivationCache
from unlearning.face.untraining.cohort import Cohort, draw, loosened
from unlearning.face.untraining.whitened import WhitenedChanges

_BATCH = 32
_HELD = 16
_ALTERED_COPIES = 4
_FORMS = 2 + _ALTERED_COPIES
# Holding other people back would stop the inner layers about halfway, so falling short costs extra.
_SHORTFALL_WEIGHT = 8
# Other people's templates depend on the output alone.
_OUTPUT_KEEPING = 12
_WHITENED_ON = 128
_MOMENTUM = 0.7
_MOST_AT_ONCE = 16
_GUESSED = (
    "There is no base model, and too few people who were only enrolled, so how much training "
    "drew the subject's photos together was assumed."
)


@dataclass(frozen=True)
class _Goal:
    """Where each view should lie at one layer, and the direction in which it has to go."""

    targets: Tensor
    directions: Tensor
    radius: Tensor

    @classmethod
    def of(cls, features: Tensor, ways: Tensor, others: Tensor) -> "_Goal":
        radius = as_stranger.radius(features[others])
        return cls(features + ways, functional.normalize(ways, dim=1), radius)

    def errors(self, features: Tensor, rows: Tensor) -> Tensor:
        missed = (features - self.targets[rows]) / self.radius
        shortfall = (missed * self.directions[rows]).sum(dim=1)
        return missed.square().sum(dim=1) + _SHORTFALL_WEIGHT * shortfall.square()


def untrained(
    task: Task, settings: UntrainSettings, cohort: Cohort, cache: ActivationCache
) -> tuple[FaceModel, list[str]]:
    """The model with the subjects as strangers, and any warnings."""
    subjects = [
        number
        for number, person in enumerate(task.subjects)
        if any(photo.use is not Use.ENROLLED for photo in task.people[person])
    ]
    if not (subjects and settings.untraining_steps):
        return task.model, []
    layers, network, twin = _trained_part(task, settings.layers, cohort)
    known = [cohort.known(subject) for subject in subjects]
    copies = _copies(cohort.crops[torch.cat(known).numpy()], task.generator)
    activations = torch.cat([cache.of(network), network.activations(copies)])
    rows = torch.cat([*known, torch.arange(len(cohort.crops), len(activations))])
    now, others = _features(network, activations), cohort.others.nonzero()[:, 0]
    loosening, warnings = 0.0, []
    if task.base is None:
        measured = as_stranger.loosening_of_the_untrained(task)
        loosening = settings.assumed_loosening if measured is None else measured
        wanted, warnings = [features[rows] for features in now], [_GUESSED] * (measured is None)
    else:
        if twin:
            base = _features(twin, activations)
        else:
            base = [torch.tensor(task.base.embed(np.concatenate([cohort.crops, copies])))]
        if len(base) != len(now):
            now, base = now[-1:], base[-1:]
        wanted = as_stranger.predicted(now, base, rows, others)
    # Part of the change spreads to everybody, and so does nothing to set the subject apart. But a
    # few people show little of what training did for all faces, so their prediction already errs
    # on the far side.
    reach = 1 + settings.overshoot * (1 - cohort.shortage)
    ways = [torch.zeros_like(features) for features in now]
    for way, features, theirs in zip(ways, now, wanted, strict=True):
        parts = theirs.split([len(own) for own in known] * _FORMS)
        way[rows] = reach * (torch.cat([loosened(p, loosening) for p in parts]) - features[rows])

    goals = [_Goal.of(features, way, others) for features, way in zip(now, ways, strict=True)]
    _fit(task, settings, layers, network, activations, goals, rows.view(_FORMS, -1), others)
    return task.model.exported(network, cohort.crops[[0, -1]]), warnings


def _copies(photos: Pixels, generator: torch.Generator) -> Pixels:
    """Training saw mirrored and altered photos too, and a fit to the exact pixels leaves those."""
    altered = (augment(photos, generator) for _ in range(_ALTERED_COPIES))
    return np.concatenate([photos[:, :, ::-1], *altered])


def _trained_part(
    task: Task, deepest: Layers, cohort: Cohort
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
        if torch.equal(network.activations(cohort.crops[:1]), twin.activations(cohort.crops[:1])):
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
    goals: Sequence[_Goal],
    known: Tensor,
    others: Tensor,
) -> None:
    """Bring the `known` rows, [forms, photos], to their goals, while the `others` stay."""
    spared = round(settings.spared_share * len(watch(network, activations[:1]).layers))
    spared *= layers == "all"
    goals = goals[min(spared, len(goals) - 1) :]
    network.tail.requires_grad_(False)
    changes = WhitenedChanges(
        network, activations[draw(others, _WHITENED_ON, task.generator)], spared
    )
    batches = known.tensor_split(math.ceil(known.shape[1] / _MOST_AT_ONCE), dim=1)

    def loss(step: int) -> Tensor:
        turn, number = divmod(step, len(batches))
        # Each photo is shown twice: as it is or mirrored, and as one of its altered copies.
        turns = turn + torch.arange(batches[number].shape[1])
        forms = torch.stack([turns % 2, 2 + turns % _ALTERED_COPIES])
        own = batches[number].gather(0, forms).flatten()
        rows = torch.cat([own, draw(others, max(_HELD, len(own) * 3 // 4), task.generator)])
        passing = _passing(watch(network, activations[rows], changes.overrides))[-len(goals) :]
        *inner, output = (goal.errors(f, rows) for goal, f in zip(goals, passing, strict=True))
        errors = output + settings.inner_weight * sum(inner) / max(1, len(inner))
        keeping = (errors + _OUTPUT_KEEPING * output)[len(own) :].mean()
        return errors[: len(own)].mean() + settings.keeping_weight * keeping

    Descent(
        changes.weights,
        optimiser=settings.optimiser,
        rate=settings.rate_for(layers),
        steps=settings.untraining_steps * len(batches),
        scales=changes.scales,
        momentum=_MOMENTUM,
    ).run(loss, "Untraining", task.progress)
    changes.install()
