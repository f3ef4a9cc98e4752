"""What a method reads from the vector store (FUSE, section 3.1)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unlearning.errors import InputError
from unlearning.face.indexing import FACE, PROTOTYPE, person_entries, region_kind
from unlearning.face.methods.base import Task
from unlearning.face.regions import REGIONS
from unlearning.face.settings import ErasureSettings, RegionSet


def prototypes(task: Task, people: Sequence[str]) -> Tensor:
    """[people, dimension], in the order asked for."""
    store, collection = task.vectors
    entries = store.fetch(collection, kind=PROTOTYPE, people=set(people))
    stored = {entry.person: entry.vector for entry in entries}
    if missing := len(set(people) - set(stored)):
        raise InputError(f"The vector store lacks the prototypes of {missing} of these people.")
    return torch.tensor(np.stack([stored[person] for person in people]))


def face_vectors(task: Task, person: str) -> Tensor:
    """[photos, dimension]."""
    store, collection = task.vectors
    entries = store.fetch(collection, kind=FACE, people=[person])
    return torch.tensor(np.stack([entry.vector for entry in entries]))


def region_vectors(task: Task, person: str, regions: RegionSet) -> Tensor:
    """[regions, photos, dimension]."""
    store, collection = task.vectors
    kinds = [region_kind(name) for name in REGIONS[regions]]
    entries = store.fetch(collection, people=[person])
    if not set(kinds) <= {entry.kind for entry in entries}:
        # Computed for this run alone: a method never writes to the store.
        entries = person_entries(task.model, task.people[person], regions)
    return torch.tensor(np.array([[e.vector for e in entries if e.kind == k] for k in kinds]))


def nearest_people(task: Task, count: int) -> list[str]:
    """The `count` others nearest to each subject."""
    (store, collection), others = task.vectors, set(task.others)
    # The store may hold people whom this run must not use.
    passed_over = store.count(collection, PROTOTYPE) - len(others)
    nearest: list[str] = []
    for prototype in prototypes(task, task.subjects).numpy():
        found = store.nearest(collection, PROTOTYPE, prototype, count + passed_over, exact=False)
        nearest += [neighbour.person for neighbour in found if neighbour.person in others][:count]
    return list(dict.fromkeys(nearest))


def drawn_people(task: Task, count: int) -> list[str]:
    others = task.others
    return [others[row] for row in torch.randperm(len(others), generator=task.generator)[:count]]


def retained_people(task: Task, settings: ErasureSettings) -> list[str]:
    """The subjects' neighbours, then a sample whose size does not grow with the gallery."""
    sample = drawn_people(task, settings.retained_people)
    return list(dict.fromkeys(nearest_people(task, settings.neighbours) + sample))
