"""Find people's rows in a classifier, which does not say whose row is whose.

Being nearest is no evidence: the file may hold only a share of the classes, and a person may never
have been one. A row is somebody's only if

1. it is far nearer to them than chance would put it,
2. it is nearer to them than to anybody else who is known, and
3. it is about as near as other people's own rows are to them.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Task

# Duplicate identities and sub-centres give one person several rows, but no more than this.
_MOST_ROWS = 16
_CHANCE_DEVIATIONS = 3
_TIMES_CHANCE = 1.5
_SHARE_OF_NEAREST = 0.6
_SHARE_OF_USUAL = 0.8
# Assumed when too few of the others have a row here to show how near one's own lies.
_USUAL_COSINE = 0.75
_MOST_COMPARED = 50
_PHOTOS_AT_ONCE = 32


@dataclass(frozen=True)
class ClassRows:
    """`own` has the nearest first. `doubtful` rows are beyond chance, but not shown to be own."""

    own: list[int]
    doubtful: list[int]


def class_rows(task: Task, classifier: Tensor, people: Sequence[str]) -> dict[str, ClassRows]:
    """Somebody who is declared to be only enrolled has no row of their own, however near one is."""
    everyone = list(task.people)
    trained = [p for p in everyone if any(photo.use.may_be_trained for photo in task.people[p])]
    found = match_rows(
        classifier,
        dict(zip(everyone, retrieval.prototypes(task, everyone), strict=True)),
        partial(retrieval.face_vectors, task),
        people,
        compared=trained[:_MOST_COMPARED],
    )
    return {
        person: rows if person in trained else ClassRows([], rows.own + rows.doubtful)
        for person, rows in found.items()
    }


def match_rows(
    classifier: Tensor,
    prototypes: dict[str, Tensor],
    faces_of: Callable[[str], Tensor],
    people: Sequence[str],
    *,
    compared: Sequence[str],
) -> dict[str, ClassRows]:
    """`prototypes` are of everybody who is known. Those `compared` may have been classes."""
    axes, everyone = functional.normalize(classifier, dim=1), list(prototypes)
    centres = functional.normalize(torch.stack(list(prototypes.values())), dim=1)
    near, unrivalled = {}, {}
    for person in dict.fromkeys([*people, *compared]):
        # Each photo counts by itself, since a sub-centre may stand for only some of them.
        near[person] = _beyond_chance(axes, faces_of(person))
        unrivalled[person] = {
            row: cosine
            for row, cosine in near[person].items()
            if everyone[int((centres @ axes[row]).argmax())] == person
        }
    found = {}
    for person in people:
        others = [unrivalled[other] for other in compared if other != person]
        least = _SHARE_OF_USUAL * _usual_cosine(others)
        own = [row for row, cosine in unrivalled[person].items() if cosine >= least]
        found[person] = ClassRows(own, [row for row in near[person] if row not in own])
    return found


def _beyond_chance(axes: Tensor, faces: Tensor) -> dict[int, float]:
    """The rows that stand out from the rest, the nearest first, each with its best cosine."""
    batches = functional.normalize(faces, dim=1).split(_PHOTOS_AT_ONCE)
    best = torch.stack([(axes @ batch.T).amax(dim=1) for batch in batches]).amax(dim=0)
    cosines, rows = best.topk(min(len(best), _MOST_ROWS + 1))
    # A long classifier shows how near strangers come. For a short one, random directions stand in.
    chance = max([_CHANCE_DEVIATIONS / math.sqrt(axes.shape[1]), *cosines[_MOST_ROWS:].tolist()])
    stands_out = cosines >= max(_TIMES_CHANCE * chance, _SHARE_OF_NEAREST * float(cosines[0]))
    return dict(zip(rows[stands_out].tolist(), cosines[stands_out].tolist(), strict=True))


def _usual_cosine(others: Sequence[dict[int, float]]) -> float:
    """How near people's own rows lie. In a share most have none, and some have a look-alike's."""
    nearest = [max(rows.values()) for rows in others if rows]
    if 2 * len(nearest) > len(others):
        return statistics.median(nearest)
    return max(_USUAL_COSINE, statistics.median(nearest or [0]))
