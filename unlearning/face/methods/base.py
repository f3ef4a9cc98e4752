"""What every erasure method is given, and what it hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from unlearning.face.formats.base import FaceModel, SplitNetwork
from unlearning.face.people import FacePhoto
from unlearning.progress import Progress
from vectorstore.base import VectorStore


@dataclass(frozen=True)
class Task:
    """`people` holds no probe and no reference person. `collection` is for this model alone."""

    model: FaceModel
    subjects: Sequence[str]
    people: Mapping[str, Sequence[FacePhoto]]
    store: VectorStore
    collection: str
    generator: torch.Generator
    progress: Progress


@dataclass(frozen=True)
class Outcome:
    network: SplitNetwork
    people_used: Sequence[str]


Method = Callable[[Task, Any], Outcome]
