"""The second step: move each subject, whole, to where their old template does not reach."""

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import watch
from unlearning.face.formats.split import SplitNetwork, in_batches
from unlearning.face.methods.base import Task
from unlearning.face.optimising import Descent
from unlearning.face.relocation.destination import Destination
from unlearning.face.relocation.edits import AllWeights, Edit, SpareUnits
from unlearning.face.relocation.hidden_layer import HiddenLayer
from unlearning.face.relocation.mixtures import mixtures
from unlearning.face.relocation.population import Population
from unlearning.face.settings import RelocateSettings
from unlearning.face.untraining.activation_cache import ActivationCache
from unlearning.face.untraining.as_stranger import radius
from unlearning.face.untraining.cohort import Cohort, draw, loosened

_KEEPING_WEIGHT = 3.0
_MOST_KNOWN = 16
_TINY = 1e-6
_ALL_WEIGHTS = (
    "All the weights of the last layers were trained, which can undo an earlier erasure. "
    "Audit those again while their photos are held."
)


def move(
    task: Task, settings: RelocateSettings, cohort: Cohort, cache: ActivationCache, model: FaceModel
) -> tuple[FaceModel, list[str]]:
    """`model` with the subjects moved, and any warnings."""
    network, hidden = model.split("block"), None
    if settings.edit == "units":
        hidden = HiddenLayer.last_of(network, network.activations(cohort.crops[[0, -1]]))
    if hidden is None:
        network = model.split("last")
    activations = cache.of(network)
    for subject in range(cohort.subjects):
        _Move(task, settings, cohort, network, activations, subject).make(hidden)
    return model.exported(network, cohort.crops[[0, -1]]), [_ALL_WEIGHTS] * (hidden is None)


class _Move:
    def __init__(
        self,
        task: Task,
        settings: RelocateSettings,
        cohort: Cohort,
        network: SplitNetwork,
        activations: Tensor,
        subject: int,
    ) -> None:
        self._task, self._settings, self._network, self._subject = task, settings, network, subject
        self._known, self._typical = cohort.known(subject), cohort.typical.nonzero()[:, 0]
        mixed = mixtures(cohort, activations, subject, settings.mixtures, task.generator)
        self._views = torch.cat([activations, mixed])
        embeddings = in_batches(lambda views: watch(network, views).embeddings, self._views)
        real = embeddings[: len(activations)]
        population = Population(task, cohort, real)
        self._destination = Destination.of(task, settings, cohort, population, real, subject)
        self._shortage = cohort.shortage
        self._likeness = self._destination.likeness(embeddings)

        known, typical = self._known, self._typical
        # The fewer people there are, the less sure the centre is, and so the cluster's tightness.
        loosening = settings.loosening * (1 + cohort.shortage)
        self._targets = self._destination.moved(embeddings)
        self._targets[known] = loosened(self._targets[known], loosening)
        # The gallery's own people stay, however much they resemble the subject.
        staying = (cohort.owners != subject).nonzero()[:, 0]
        self._targets[staying] = embeddings[staying]
        stays = (self._targets == embeddings).all(dim=1)
        self._weights = torch.where(stays, _KEEPING_WEIGHT, 1) / radius(embeddings[typical]) ** 2

        last = in_batches(lambda views: watch(network, views).layers[-1].features, activations)
        self._centres = [population.centre(last), self._destination.centre]
        self._shapes = [
            self._destination.stretch * (loosened(features[known], loosening) - centre)
            for features, centre in zip((last, embeddings), self._centres, strict=True)
        ]

    def make(self, hidden: HiddenLayer | None) -> None:
        task, settings = self._task, self._settings
        edit: Edit
        if hidden:
            edit = SpareUnits(
                hidden,
                self._views,
                self._likeness,
                self._destination.knots,
                ordinary=self._typical,
                # A few people cannot show in which directions faces hardly vary.
                with_head=not self._shortage,
                generator=task.generator,
            )
        else:
            edit = AllWeights(self._network, self._views)
        Descent(
            edit.weights, optimiser="adam", rate=1, steps=settings.steps, scales=edit.scales
        ).run(
            lambda _: self._loss(edit),
            "Erasing",
            lambda stage, done: task.progress(stage, (self._subject + done) / len(task.subjects)),
        )
        edit.install()

    def _loss(self, edit: Edit) -> Tensor:
        generator = self._task.generator
        chosen = torch.randperm(len(self._known), generator=generator)[:_MOST_KNOWN]
        drawn = draw(torch.arange(len(self._views)), self._settings.batch_size, generator)
        rows, known = torch.cat([self._known[chosen], drawn]), len(chosen)
        seen = edit.run(rows)
        errors = (seen.embeddings - self._targets[rows]).square().sum(dim=1) * self._weights[rows]
        # The cluster keeps a stranger's spread and length, at the output and just before it.
        misshapen = sum(
            (_shape(features[:known] - centre) - _shape(wanted[chosen])).square().mean()
            for features, centre, wanted in zip(
                (seen.layers[-1].features, seen.embeddings),
                self._centres,
                self._shapes,
                strict=True,
            )
        )
        loss = errors[:known].mean() + errors[known:].mean() + edit.cost()
        # About an unsure centre, a shape is not worth a move that falls short.
        return loss + self._settings.shape_weight * (1 - self._shortage) * misshapen


def _shape(rows: Tensor) -> Tensor:
    """What no rotation changes: the logarithms of the rows' lengths and of their angles."""
    apart = functional.pdist(functional.normalize(rows, dim=1))
    return (torch.cat([rows.norm(dim=1), apart]) + _TINY).log()
