"""Choose how far to go along the shards' mean change."""

from collections.abc import Sequence

import numpy as np

from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import MatchRule
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.face.shards.changes import mean_change, moved
from unlearning.face.shards.store import ShardStore
from unlearning.progress import Progress

_GRID = (1.0, 2.0, 3.0, 4.0, 6.0, 9.0)
_MIN_PEOPLE, _MOST_PEOPLE, _PHOTOS_EACH = 10, 200, 6


def choose_scale(
    base: FaceModel, store: ShardStore, references: Sequence[FacePhoto], progress: Progress
) -> float | None:
    """The smallest that verifies the reference people best, or None if they are too few."""
    people = [own[:_PHOTOS_EACH] for own in by_person(references).values() if len(own) > 1]
    if len(people := people[:_MOST_PEOPLE]) < _MIN_PEOPLE:
        return None
    crops = crops_of([photo for own in people for photo in own])
    owners = np.array([owner for owner, own in enumerate(people) for _ in own])
    pairs = np.triu_indices(len(crops), 1)
    is_same, change, rates = (owners[:, None] == owners)[pairs], mean_change(store), []
    for scale in _GRID:
        progress("Choosing the scale", len(rates) / len(_GRID))
        embeddings = moved(base, change, scale).embed(crops)
        likeness = base.metric.likeness(embeddings, embeddings)[pairs]
        rule = MatchRule.calibrated(base.metric, likeness[~is_same])
        rates.append(rule.accepts(likeness[is_same]).mean())
    return _GRID[int(np.argmax(rates))]
