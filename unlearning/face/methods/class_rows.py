"""Find people's rows in a classifier. No file says whose row is whose, but the geometry does."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Task
from unlearning.face.people import Use

# One person can hold several rows: a duplicate identity, or sub-centres.
_SHARE_OF_BEST = 0.8
_LEAST_FURTHER_COSINE = 0.3


@dataclass(frozen=True)
class ClassRows:
    """The nearest row comes first. It is `doubtful` if it lies nearer still to somebody else."""

    rows: list[int]
    doubtful: bool = False


def class_rows(task: Task, classifier: Tensor, people: Sequence[str]) -> dict[str, ClassRows]:
    """Someone who was only enrolled has no row; someone declared trained always has one."""
    everyone = list(task.people)
    prototypes = functional.normalize(retrieval.prototypes(task, everyone), dim=1)
    axes = functional.normalize(classifier, dim=1)
    found = {}
    for person in people:
        uses, own = {photo.use for photo in task.people[person]}, everyone.index(person)
        if uses == {Use.ENROLLED} or not len(axes):
            found[person] = ClassRows([])
            continue
        cosines, order = (axes @ prototypes[own]).sort(descending=True)
        least = max(_SHARE_OF_BEST * float(cosines[0]), _LEAST_FURTHER_COSINE)
        candidates = order[: max(1, int((cosines >= least).sum()))]
        theirs = (axes[candidates] @ prototypes.T).argmax(dim=1) == own
        doubtful = Use.TRAIN in uses and not theirs[0]
        theirs[0] |= doubtful
        found[person] = ClassRows(candidates[theirs].tolist(), doubtful)
    return found
