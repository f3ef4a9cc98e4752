"""What every erasure method is given, and what it hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.indexing import index_in_memory
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.record import Recipe
from unlearning.progress import Progress
from vectorstore.base import VectorStore


@dataclass(frozen=True)
class Outcome:
    """`model` is loaded back from its file. `retained` names the others whose photos were used.

    Only a model that was trained anew has a `recipe`.
    """

    model: FaceModel
    retained: Sequence[str]
    warnings: Sequence[str] = ()
    recipe: Recipe | None = None


@dataclass(frozen=True)
class Task:
    """`people` holds no probe and no reference person. `base` never saw the subjects."""

    model: FaceModel
    subjects: Sequence[str]
    people: Mapping[str, Sequence[FacePhoto]]
    seed: int
    progress: Progress
    base: FaceModel | None = None
    checkpoint: Path | None = None
    stored: tuple[VectorStore, str] | None = field(default=None, repr=False)

    @cached_property
    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    @cached_property
    def vectors(self) -> tuple[VectorStore, str]:
        """A store, and its collection of these people's vectors under this model."""
        return self.stored or index_in_memory(self.model, self.people, self.progress)

    @property
    def others(self) -> list[str]:
        return [person for person in self.people if person not in self.subjects]

    def outcome(
        self, network: SplitNetwork, retained: Sequence[str], warnings: Sequence[str] = ()
    ) -> Outcome:
        crops = crops_of([self.people[person][0] for person in (self.subjects[0], self.others[0])])
        return Outcome(self.model.exported(network, crops), retained, warnings)


Method = Callable[[Task, Any], Outcome]
