"""Look for a person on the shards' lists: by identifier, by photo and by face."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.thresholds import calibrate
from audits.findings import Result
from unlearning.face.arrays import Vectors
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.formats.base import FaceModel
from unlearning.face.record import ListedPhoto

_MOST_PEOPLE = 500


@dataclass(frozen=True)
class Matches:
    """Counts of photos. `sought` are the person's own, and `excused` those ruled to be others'."""

    listed: int
    sought: int
    named: int
    copies: int
    lookalikes: int
    excused: int

    @property
    def doubts(self) -> Iterator[tuple[Result, str]]:
        if self.named:
            yield Result.FAIL, f"A shard still lists the person, with {self.named} photos."
        if self.copies:
            yield (
                Result.FAIL,
                (
                    f"The shards list photos of the person under another name ({self.copies}). "
                    "Take those off the training list, and train again."
                ),
            )
        if self.lookalikes:
            yield (
                Result.INCONCLUSIVE,
                (
                    "Photos on the shards' lists, filed as somebody else's, look like the person "
                    f"({self.lookalikes}). Check whose they are."
                ),
            )
        if not self.sought:
            yield (
                Result.INCONCLUSIVE,
                (
                    "No photo of the person is at hand, so the shards' lists could not be searched "
                    "for them under other names."
                ),
            )

    @property
    def summary(self) -> str:
        ruled = f", except {self.excused} that somebody ruled to show another person"
        return (
            f"Of the {self.listed:,} photos on the shards' lists, none is filed under the person, "
            f"is a known photo of them, or looks like them{ruled * bool(self.excused)}."
        )


def search_lists(
    listed: Sequence[ListedPhoto],
    own: Sequence[ListedPhoto],
    *,
    tags: Collection[str],
    different: Collection[str],
    base: FaceModel,
) -> Matches:
    """The faces are as the base sees them, since it knows none of these people."""
    own = list({photo.sha256: photo for photo in own}.values())
    others = [photo for photo in listed if photo.person not in tags]
    seen, digests = SeenPhotos(p.fingerprint for p in others), {photo.sha256 for photo in own}
    copies = {row for photo in own for row in seen.rows_like(photo.fingerprint)}
    copies |= {row for row, photo in enumerate(others) if photo.sha256 in digests}
    alike = _lookalikes(others, own, base) - copies if own and others else set()
    excused = sum(others[row].person in different for row in alike)
    named = len(listed) - len(others)
    return Matches(len(listed), len(own), named, len(copies), len(alike) - excused, excused)


def _lookalikes(
    others: Sequence[ListedPhoto], own: Sequence[ListedPhoto], base: FaceModel
) -> set[int]:
    """Among thousands some match by chance, so the bar is halfway from there to a true match."""
    metric, faces, rows_of = base.metric, _faces(others), defaultdict[str, list[int]](list)
    for row, photo in enumerate(others):
        rows_of[photo.person].append(row)
    people = [faces[rows] for _, rows in sorted(rows_of.items())[:_MOST_PEOPLE]]
    if base.rule or len(people) < 2:
        chance = base.rule.least_likeness if base.rule else -np.inf
    else:
        chance = calibrate(metric, people, list(map(metric.template, people)))[0].least_likeness
    genuine = [
        metric.likeness(theirs[:1], metric.template(theirs[1 : 1 + len(own)])[None]).item()
        for theirs in people
        if len(theirs) > 1
    ]
    bar = (chance + np.median(genuine or [chance])) / 2
    likeness = metric.likeness(faces, metric.template(_faces(own))[None])[:, 0]
    return set(map(int, np.flatnonzero(likeness >= bar)))


def _faces(photos: Sequence[ListedPhoto]) -> Vectors:
    packed = bytes.fromhex("".join(photo.face for photo in photos))
    return np.frombuffer(packed, "<f2").reshape(len(photos), -1).astype(np.float32)
