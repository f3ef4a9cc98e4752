"""Before an erasure: take back what earlier ones did to everybody else.

The model that made the templates in use is gone, but the templates say where it put each person.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import watch
from unlearning.face.methods.base import Task
from unlearning.face.people import crops_of
from unlearning.face.relocation.as_stranger import radius
from unlearning.face.relocation.cast import means_by_owner

_FIRST_LOOK = 12
# How far the templates lie from the model's own, as a share of their spread. Nearer, there is
# nothing to take back. Further, they were made by another model altogether.
_LEAST_DRIFT, _MOST_DRIFT = 0.003, 0.8
_FEWEST_PEOPLE = 30
# In units of the inputs' mean square. The least leaves alone the directions in which faces hardly
# vary, since earlier erasures rely on those.
_RIDGES = (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_BATCH = 64
_TINY = 1e-12


def realign(task: Task, most_photos: int) -> tuple[FaceModel, list[str]]:
    """The model with its last layer corrected, and the people whose photos were used for that."""
    model, people = task.model, _drawn(task, most_photos)
    if len(people) < _FEWEST_PEOPLE or not _has_drifted(task, people[:_FIRST_LOOK]):
        return model, []
    photos = [photo for person in people for photo in task.people[person]]
    owners = torch.tensor([n for n, person in enumerate(people) for _ in task.people[person]])
    network, batches = model.split("last"), []
    for start in range(0, len(photos), _BATCH):
        with torch.no_grad():
            seen = watch(network, network.activations(crops_of(photos[start : start + _BATCH])))
            head = seen.layers[-1]
            if head.inputs.dim() != 2 or len(head.weight) != seen.embeddings.shape[1]:
                return model, []
            batches.append((head.inputs.cpu(), head.call.run().cpu(), seen.embeddings))
        task.progress("Realigning", min(1, (start + _BATCH) / len(photos)))
    inputs, outputs, embeddings = (torch.cat(part) for part in zip(*batches, strict=True))

    lengths = embeddings.norm(dim=1, keepdim=True) if model.metric.ignores_length else 1
    missing = _stacked(task.templates, people) - means_by_owner(embeddings / lengths, owners)
    change = _ridge(means_by_owner(inputs / lengths, owners), missing)
    if change is None:
        return model, []
    head.weight.add_((change * _slopes(embeddings, outputs)).T.to(head.weight))
    return model.exported(network, crops_of([photos[0], photos[-1]])), people


def _drawn(task: Task, most_photos: int) -> list[str]:
    """A template is made of all of a person's photos, so nobody is taken in part."""
    enrolled, people = [person for person in task.others if person in task.templates], []
    for number in np.random.default_rng(task.seed % 2**64).permutation(len(enrolled)):
        if (count := len(task.people[enrolled[number]])) <= most_photos:
            people.append(enrolled[number])
            most_photos -= count
    return people


def _has_drifted(task: Task, people: Sequence[str]) -> bool:
    model, then = task.model, _stacked(task.templates, people)
    made = {p: model.metric.template(model.embed(crops_of(task.people[p]))) for p in people}
    now = _stacked(made, people)
    if now.shape != then.shape:
        return False
    return _LEAST_DRIFT < float((now - then).norm(dim=1).mean() / radius(then)) < _MOST_DRIFT


def _stacked(templates: Mapping[str, Vectors], people: Sequence[str]) -> Tensor:
    return torch.tensor(np.array([templates[person] for person in people], dtype=np.float32))


def _ridge(inputs: Tensor, wanted: Tensor) -> Tensor | None:
    """The map that best predicts a person who is left out. None if no change does as well.

    Templates that were made from other photos, or by another model, thus change little.
    """
    moments, axes = torch.linalg.eigh((inputs @ inputs.T).double())
    unit = radius(inputs) ** 2
    best, least = None, wanted.square().sum()
    for ridge in _RIDGES:
        inverse = (axes / (moments + ridge * unit) @ axes.T).float()
        shares = inverse @ wanted
        if (error := (shares / inverse.diag()[:, None]).square().sum()) < least:
            best, least = shares, error
    return None if best is None else inputs.T @ best


def _slopes(embeddings: Tensor, outputs: Tensor) -> Tensor:
    """How much the last layer must add to a number, for the embedding's to rise by 1."""
    embeddings, outputs = embeddings - embeddings.mean(dim=0), outputs - outputs.mean(dim=0)
    return (embeddings * outputs).sum(dim=0) / (embeddings.square().sum(dim=0) + _TINY)
