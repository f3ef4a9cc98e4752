"""The faces that an erasure works with. Their number does not grow with the gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from unlearning.face.arrays import Pixels
from unlearning.face.augmentation import augment
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Task
from unlearning.face.people import crops_of
from unlearning.face.regions import region_crops
from unlearning.face.settings import ErasureSettings, RegionSet

_MOST_PHOTOS_OF_ANOTHER = 5
# A small gallery is filled up with altered copies, to this many views or six of each photo.
_FEWEST_VIEWS, _MOST_COPIES, _VIEWS_EACH = 400, 5, 3
_ENOUGH_PEOPLE, _MOST_SUBJECT_COPIES = 100, 40


@dataclass(frozen=True)
class Cohort:
    """A row for each view. `owners` count through `people`, among whom the subjects come first.

    `photographed` marks the real photos, and `typical` the people who were drawn at random:
    the neighbours would pull any average towards the subject. `shortage`, from 0 to 1, says how
    far the gallery falls short of showing how faces vary.
    """

    people: Sequence[str]
    subjects: int
    crops: Pixels
    owners: Tensor
    photographed: Tensor
    typical: Tensor
    shortage: float

    @classmethod
    def of(
        cls,
        task: Task,
        settings: ErasureSettings,
        *,
        altered_views: int | None = None,
        regions: RegionSet | None = None,
    ) -> "Cohort":
        """Without `altered_views`, the subjects have their real photos alone."""
        drawn = retrieval.drawn_people(task, settings.retained_people)
        others = dict.fromkeys(retrieval.nearest_people(task, settings.neighbours) + drawn)
        people = [*task.subjects, *others]
        own = [list(task.people[person]) for person in task.subjects]
        theirs = [task.people[person][:_MOST_PHOTOS_OF_ANOTHER] for person in others]
        real = [photo for photos in own + theirs for photo in photos]

        originals = [photo for photos in theirs for photo in photos]
        shortage = max(0, 1 - len(task.others) / _ENOUGH_PEOPLE)
        fewest = _FEWEST_VIEWS if shortage else min(_FEWEST_VIEWS, _VIEWS_EACH * len(others))
        wanted = min(fewest - len(originals), _MOST_COPIES * len(originals))
        # Somebody's lone photo shows nothing of how a face varies.
        copied = [photos[0] for photos in theirs if len(photos) == 1]
        copied += islice(cycle(originals), max(0, wanted - len(copied)))
        if altered_views is not None:
            for photos in own:
                copies = altered_views + round(shortage * _MOST_SUBJECT_COPIES)
                copied += islice(cycle(photos), copies)
        crops, shown = [crops_of(real)], real + copied
        if copied:
            crops.append(augment(crops_of(copied), task.generator))
        if regions:
            for photos in own:
                parts = region_crops(crops_of(photos), task.model.crop_shape, regions)
                crops += parts.values()
                shown += photos * len(parts)

        numbers, at_random = {person: n for n, person in enumerate(people)}, set(drawn)
        return cls(
            people=people,
            subjects=len(task.subjects),
            crops=np.concatenate(crops),
            owners=torch.tensor([numbers[photo.person] for photo in shown]),
            photographed=torch.arange(len(shown)) < len(real),
            typical=torch.tensor([photo.person in at_random for photo in shown]),
            shortage=shortage,
        )

    @property
    def others(self) -> Tensor:
        """Marks the views of people who stay."""
        return self.owners >= self.subjects

    def known(self, subject: int) -> Tensor:
        """The rows of one subject's real photos."""
        return ((self.owners == subject) & self.photographed).nonzero()[:, 0]


def draw(rows: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Some of these row numbers, with replacement."""
    return rows[torch.randint(len(rows), (count,), generator=generator)]


def means_by_owner(rows: Tensor, owners: Tensor) -> Tensor:
    """Owners count from 0 without gaps."""
    counts = owners.bincount()
    sums = rows.new_zeros(len(counts), *rows.shape[1:]).index_add(0, owners, rows)
    return sums / counts.view(-1, *[1] * (rows.dim() - 1))


def loosened(rows: Tensor, share: float) -> Tensor:
    """Each row, this much further from their mean."""
    return rows + share * (rows - rows.mean(dim=0))
