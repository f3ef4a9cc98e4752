"""Train a recogniser on labelled faces, from scratch or from a checkpoint."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unlearning.devices import exact_convolutions
from unlearning.errors import InputError
from unlearning.face.augmentation import augment
from unlearning.face.checkpoints import Checkpoints
from unlearning.face.cones import Sphere
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import watch
from unlearning.face.formats.split import in_batches
from unlearning.face.margins import USUAL_MARGINS, margin_loss, pair_loss
from unlearning.face.matching import Metric
from unlearning.face.optimising import Descent
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.face.settings import TrainingSettings, parse_as
from unlearning.progress import Progress, chunks, silent

MIN_PEOPLE = 2
_CHUNK = 128
_CACHE_BYTES = 2 << 30
_TOGETHER = 5
_AUGMENTED_SHARE = 0.5
# ArcFace ignores where embeddings lie and how long they are, but a Euclidean threshold does not.
_ANCHOR_WEIGHTS = {Metric.EUCLIDEAN: 4.0, Metric.COSINE: 0.0}
# New weights have further to go than ones that already tell faces apart.
_FRESH_RATE_FACTOR = 10


@exact_convolutions()
def train_face(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    settings: Mapping[str, object] | None = None,
    fresh: bool = False,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> FaceModel:
    """Return `model` trained on `photos`, leaving out those that only an audit may see.

    `fresh` says that it has never been trained on faces: its batch statistics are then learnt too.
    A run that was interrupted goes on from `checkpoint`, and ends with the same weights.
    """
    parsed = parse_as(TrainingSettings, settings or {}, "training")
    people = by_person(photo for photo in photos if not photo.use.audit_only)
    if len(people) < MIN_PEOPLE:
        raise InputError(f"Training needs photos of at least {MIN_PEOPLE} people.")
    if parsed.keep_classifier and not model.can_hold_classifier:
        raise InputError(f"A {model.format} file cannot hold a classifier.")
    if fresh and parsed.loss == "pairs":
        raise InputError("The loss pairs only fine-tunes a model that already tells faces apart.")
    kind = _PairRun if parsed.loss == "pairs" else _ClassRun
    run = kind(model, list(people.values()), parsed, fresh, seed, progress)
    checkpoints = Checkpoints(checkpoint, run.identity(), run.learner, run.descent)
    checkpoints.run(run.loss, "Training", progress)
    run.finish()
    trained = model.exported(run.network, crops_of(run.photos[:2]))
    if isinstance(run, _ClassRun) and (parsed.keep_classifier or model.classifier is not None):
        by_name = torch.tensor(np.argsort(list(people)))
        trained = trained.with_classifier(run.class_axes.detach()[by_name])
    checkpoints.delete()
    return trained


class _Run(ABC):
    """`VIEWS` of each photo are cached: the first is plain, and any other is augmented."""

    VIEWS: ClassVar[int]
    learner: nn.Module
    descent: Descent

    def __init__(
        self,
        model: FaceModel,
        people: Sequence[Sequence[FacePhoto]],
        settings: TrainingSettings,
        fresh: bool,
        seed: int,
        progress: Progress,
    ) -> None:
        self._model, self._settings, self._fresh, self._seed = model, settings, fresh, seed
        self.photos = [photo for theirs in people for photo in self._shown(theirs)]
        self._labels = torch.tensor([n for n, own in enumerate(people) for _ in self._shown(own)])
        self._margin = USUAL_MARGINS[settings.loss] if settings.margin is None else settings.margin
        self.network = model.split(settings.layers)
        self._cache = self._cached_activations(progress)
        # Batches differ in size by one at most, so that none is too small to normalise.
        self._batches = math.ceil(len(self.photos) / settings.batch_size)
        self._batches = min(self._batches, len(self.photos) // 2)
        self._order: tuple[int, Sequence[Tensor]] = (-1, ())
        self._start(progress)

    @abstractmethod
    def _start(self, progress: Progress) -> None: ...

    @abstractmethod
    def _loss(self, rows: Tensor, generator: torch.Generator) -> Tensor: ...

    def finish(self) -> None:
        self.network.tail.eval()

    def identity(self) -> str:
        """A hash of all that decides the result."""
        parts = [self._model.sha256, self._model.profile, self._settings, self._fresh, self._seed]
        parts += [self._labels.tolist(), [photo.digest for photo in self.photos]]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def loss(self, step: int) -> Tensor:
        epoch, batch = divmod(step, self._batches)
        if self._order[0] != epoch:
            order = self._shuffled(self._generator("epoch", epoch))
            self._order = epoch, order.tensor_split(self._batches)
        return self._loss(self._order[1][batch], self._generator("step", step))

    def _shown(self, theirs: Sequence[FacePhoto]) -> Sequence[FacePhoto]:
        return theirs

    def _shuffled(self, generator: torch.Generator) -> Tensor:
        return torch.randperm(len(self.photos), generator=generator)

    def _descent(self, parameters: Sequence[Tensor], boost: float = 1) -> Descent:
        settings = self._settings
        rate, steps = settings.rate * boost, settings.epochs * self._batches
        return Descent(parameters, optimiser=settings.optimiser, rate=rate, steps=steps)

    def _generator(self, *purpose: object) -> torch.Generator:
        """Each draw depends on the seed and its place alone, so that resuming changes none."""
        digest = hashlib.sha256(repr((self._seed, *purpose)).encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:7]))

    def _activations(self, rows: Tensor, generator: torch.Generator, augmented: float) -> Tensor:
        crops = crops_of([self.photos[row] for row in rows])
        chosen = (torch.rand(len(rows), generator=generator) < augmented).numpy()
        if chosen.any():
            crops[chosen] = augment(crops[chosen], generator)
        return self.network.activations(crops)

    def _plain(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        if self._cache is None:
            return self._activations(rows, generator, 0)
        return self._cache[0, rows]

    def _cached_activations(self, progress: Progress) -> Tensor | None:
        """The frozen layers' output for each photo, if that fits."""
        one = self.network.activations(crops_of(self.photos[:1]))[0]
        shape = (self.VIEWS, len(self.photos), *one.shape)
        if self._settings.layers == "all" or math.prod(shape) * one.element_size() > _CACHE_BYTES:
            return None
        cache, generator = one.new_empty(shape), self._generator("cache")
        for rows in chunks(torch.arange(len(self.photos)), _CHUNK, "Caching activations", progress):
            for view in range(self.VIEWS):
                cache[view, rows] = self._activations(rows, generator, augmented=min(view, 1))
        return cache


class _ClassRun(_Run):
    """A margin loss, with an axis for each person."""

    VIEWS = 2

    def _start(self, progress: Progress) -> None:
        self._anchor_weight = self._settings.anchor_weight
        if self._anchor_weight is None:
            self._anchor_weight = 0 if self._fresh else _ANCHOR_WEIGHTS[self._model.metric]
        self._original = self.network.frozen() if self._anchor_weight else None
        self.class_axes = nn.Parameter(self._first_class_axes(int(self._labels[-1]) + 1, progress))
        self.network.tail.train(self._fresh)
        self.learner = nn.ModuleList([self.network.tail, nn.ParameterList([self.class_axes])])
        boosted = self._fresh and self._settings.learning_rate is None
        self.descent = self._descent(
            [*self.network.parameters(), self.class_axes], _FRESH_RATE_FACTOR if boosted else 1
        )

    def _loss(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        if self._cache is None:
            inputs = self._activations(rows, generator, _AUGMENTED_SHARE)
        else:
            inputs = self._cache[torch.randint(self.VIEWS, rows.shape, generator=generator), rows]
        embeddings = self.network(inputs)
        loss = margin_loss(
            self._sphere.direction(embeddings),
            self.class_axes,
            self._labels[rows],
            kind=self._settings.loss,
            scale=self._settings.scale,
            margin=self._margin,
        )
        if self._original and self._anchor_weight:
            moved = (embeddings - self._original(inputs)).square().sum(dim=1).mean()
            loss = loss + self._anchor_weight * moved / self._spread
        return loss

    def _first_class_axes(self, classes: int, progress: Progress) -> Tensor:
        """Start each class where its photos already lie, or anywhere if nothing is learnt yet."""
        generator = self._generator("classes")
        shown = torch.arange(2 if self._fresh else len(self.photos))
        batches = chunks(shown, _CHUNK, "Placing classes", progress)
        embeddings = torch.cat(
            [in_batches(self.network, self._plain(b, generator)) for b in batches]
        )
        # Under a Euclidean rule the origin means nothing, so angles are taken about the mean.
        centred = self._model.metric is Metric.EUCLIDEAN and not self._fresh
        self._sphere = Sphere(embeddings.mean(dim=0) * centred)
        self._spread = self._sphere.radius(embeddings).square().mean()
        axes = torch.randn(classes, embeddings.shape[1], generator=generator)
        if not self._fresh:
            axes = axes.zero_().index_add(0, self._labels, self._sphere.direction(embeddings))
        return nn.functional.normalize(axes, dim=1)


class _PairRun(_Run):
    """Pairs of plain photos, which need no axes that a few steps could not place."""

    VIEWS = 1

    def _start(self, progress: Progress) -> None:
        # The loss ignores a shift of everybody, so a bias's gradient may be rounding alone.
        for weight in self.network.parameters():
            weight.requires_grad_(weight.squeeze().dim() > 1)
        self.learner, self.descent = self.network.tail, self._descent(self.network.parameters())
        generator = self._generator("sample")
        rows = torch.randperm(len(self.photos), generator=generator)[: self._settings.batch_size]
        self._sample = self._plain(rows, generator)
        self._mean = self.network.device.run_exactly(self.network.tail, self._sample).mean(dim=0)

    def _shown(self, theirs: Sequence[FacePhoto]) -> Sequence[FacePhoto]:
        """A lone photo is paired with its mirror image."""
        first, *others = theirs
        return theirs if others else [first, replace(first, crop=first.crop[:, ::-1])]

    def _shuffled(self, generator: torch.Generator) -> Tensor:
        """A few photos of one person at a time, so that a batch has pairs of both kinds."""
        order = super()._shuffled(generator)
        people = order[self._labels[order].argsort(stable=True)].split(
            self._labels.bincount().tolist()
        )
        groups = [g for own in people for g in own.tensor_split(math.ceil(len(own) / _TOGETHER))]
        return torch.cat([groups[n] for n in torch.randperm(len(groups), generator=generator)])

    def _loss(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        embeddings, scale = self.network(self._plain(rows, generator)), self._settings.scale
        return pair_loss(embeddings, self._labels[rows], scale=scale, margin=self._margin)

    def finish(self) -> None:
        """Put the mean embedding back, by the least change to the last layer.

        A merge would magnify its drift, until strangers matched at the owner's threshold.
        """
        seen = watch(self.network, self._sample)
        drift, weight = seen.embeddings.mean(dim=0) - self._mean, seen.layers[-1].call.arguments[1]
        (slope,) = torch.autograd.grad(drift @ drift.detach(), weight)
        if self.descent.steps and (steepness := float(slope.square().sum())):
            weight.detach().sub_(slope, alpha=float(drift.detach().square().sum()) / steepness)
