"""What a method reads from the vector store (FUSE, section 3.1)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unlearning.errors import InputError
from unlearning.face.indexing import FACE, PROTOTYPE, person_entries, region_kind
from unlearning.face.methods.base import Task
from unlearning.face.regions import REGIONS
from unlearning.face.settings import RegionSet


def prototypes(task: Task, people: Sequence[str]) -> Tensor:
    """[people, dimension], in the order asked for."""
    entries = task.store.fetch(task.collection, kind=PROTOTYPE, people=people)
    stored = {entry.person: entry.vector for entry in entries}
    if missing := len(set(people) - set(stored)):
        raise InputError(f"The vector store lacks the prototypes of {missing} of these people.")
    return torch.tensor(np.stack([stored[person] for person in people]))


def face_vectors(task: Task, person: str) -> Tensor:
    """[photos, dimension]."""
    entries = task.store.fetch(task.collection, kind=FACE, people=[person])
    return torch.tensor(np.stack([entry.vector for entry in entries]))


def region_vectors(task: Task, person: str, regions: RegionSet) -> Tensor:
    """[regions, photos, dimension]."""
    kinds = [region_kind(name) for name in REGIONS[regions]]
    entries = task.store.fetch(task.collection, people=[person])
    if not set(kinds) <= {entry.kind for entry in entries}:
        # Computed for this run alone: a method never writes to the store.
        entries = person_entries(task.model, task.people[person], regions)
    return torch.tensor(np.array([[e.vector for e in entries if e.kind == k] for k in kinds]))


def nearest_people(task: Task, count: int) -> list[str]:
    """The `count` others nearest to each subject."""
    others = set(task.people) - set(task.subjects)
    # The store may hold people whom this run must not use.
    passed_over = len(task.store.fetch(task.collection, kind=PROTOTYPE)) - len(others)
    nearest: list[str] = []
    for prototype in prototypes(task, task.subjects).numpy():
        found = task.store.nearest(task.collection, PROTOTYPE, prototype, count + passed_over)
        nearest += [neighbour.person for neighbour in found if neighbour.person in others][:count]
    return list(dict.fromkeys(nearest))


def sample_of_others(task: Task, count: int) -> list[str]:
    """A sample whose size does not grow with the gallery."""
    others = [person for person in task.people if person not in task.subjects]
    order = torch.randperm(len(others), generator=task.generator)
    return [others[row] for row in order[:count]]
