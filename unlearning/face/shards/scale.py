"""Choose how far to go along the shards' mean change."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import FALSE_MATCH_RATE, MatchRule
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.face.shards.changes import mean_change, moved
from unlearning.face.shards.store import ShardStore
from unlearning.progress import Progress

_GRID = (1.0, 1.5, 2.0, 3.0, 4.5, 6.0, 9.0, 14.0, 20.0, 30.0)
_MIN_PEOPLE, _MOST_PEOPLE, _PHOTOS_EACH = 10, 300, 6
# Accuracy at one false-match rate is too noisy to choose by.
_FALSE_MATCH_RATES = FALSE_MATCH_RATE * np.geomspace(1 / 3, 10, 8)
# A difference is clear beyond so many standard errors, and such a share of the pairs.
_STANDARD_ERRORS, _LEAST_GAIN = 1.5, 0.002
_MOST_LOST_AT_THRESHOLD = 0.02


def choose_scale(
    base: FaceModel, store: ShardStore, references: Sequence[FacePhoto], progress: Progress
) -> float | None:
    """A larger scale must verify the reference people clearly better. None if they are too few."""
    people = [own[:_PHOTOS_EACH] for own in by_person(references).values() if len(own) > 1]
    if len(people := people[:_MOST_PEOPLE]) < _MIN_PEOPLE:
        return None
    crops = crops_of([photo for own in people for photo in own])
    owners = np.array([owner for owner, own in enumerate(people) for _ in own])
    first, second = np.triu_indices(len(crops), 1)
    is_same, change = owners[first] == owners[second], mean_change(store)

    def pairs(model: FaceModel) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        embeddings = model.embed(crops)
        likeness = base.metric.likeness(embeddings, embeddings)[first, second]
        return likeness[is_same], likeness[~is_same]

    allowed = _errors(base.rule, *pairs(base)) if base.rule else 0
    allowed += np.array([_MOST_LOST_AT_THRESHOLD, FALSE_MATCH_RATE])
    chosen, best = _GRID[0], None
    for number, scale in enumerate(_GRID):
        progress("Choosing the scale", number / len(_GRID))
        genuine, impostors = pairs(moved(base, change, scale))
        bars = np.quantile(impostors, 1 - _FALSE_MATCH_RATES)
        matched = np.bincount(owners[first][is_same], (genuine[:, None] > bars).mean(axis=1))
        if best is None:
            best = matched
            continue
        gain, error = (matched - best).sum(), (matched - best).std() * np.sqrt(len(people))
        clear = max(_STANDARD_ERRORS * error, _LEAST_GAIN * len(genuine))
        if gain < -clear:
            break
        is_safe = not base.rule or (_errors(base.rule, genuine, impostors) <= allowed).all()
        if is_safe and gain > clear:
            chosen, best = scale, matched
    return chosen


def _errors(
    rule: MatchRule, genuine: NDArray[np.float64], impostors: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Misses and false matches at the threshold that the owner runs, which nobody will set anew."""
    return np.array([1 - rule.accepts(genuine).mean(), rule.accepts(impostors).mean()])
