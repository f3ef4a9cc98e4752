"""Look for a person on the shards' lists: by identifier, by photo and by face."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from audits.face.thresholds import calibrate
from audits.findings import Finding, failed, inconclusive
from unlearning.face.arrays import Vectors
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.formats.base import FaceModel
from unlearning.face.record import ListedPhoto

_MOST_PEOPLE, _SAMPLE, _NEAREST = 500, 100, 10
# Shares of what a usual photo of somebody reaches. docs/results.md gives the rates.
_WELL, _LEAD = 0.3, 0.7


@dataclass(frozen=True)
class Matches:
    """Counts of photos. `sought` are the person's own, and `excused` those ruled to be others'.

    `suspects` are the tags under which the copies and the look-alikes are filed.
    """

    listed: int
    sought: int
    named: int
    copies: int
    lookalikes: int
    excused: int
    suspects: set[str]

    @property
    def doubts(self) -> Iterator[Finding]:
        if self.named:
            yield failed(f"A shard still lists the person, with {self.named} photos.")
        if self.copies:
            yield failed(
                f"The shards list photos of the person under another name ({self.copies}). "
                "Take those off the training list, and train again."
            )
        if self.lookalikes:
            yield inconclusive(
                "Photos on the shards' lists, filed as somebody else's, look like the person "
                f"({self.lookalikes}). Check whose they are."
            )
        if not self.sought:
            yield inconclusive(
                "No photo of the person is at hand, so the shards' lists could not be searched "
                "for them under other names."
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
    unruled = {row for row in alike if others[row].person not in different}
    return Matches(
        listed=len(listed),
        sought=len(own),
        named=len(listed) - len(others),
        copies=len(copies),
        lookalikes=len(unruled),
        excused=len(alike - unruled),
        suspects={others[row].person for row in copies | unruled},
    )


def _lookalikes(
    others: Sequence[ListedPhoto], own: Sequence[ListedPhoto], base: FaceModel
) -> set[int]:
    """Among thousands some match by chance, so a photo must match well, and also stand out.

    A weak model finds some faces like many others. So each likeness is also taken less that of both
    faces to their nearest other people (adaptive score normalisation).
    """
    order = sorted(range(len(others)), key=lambda row: others[row].person)
    metric, faces = base.metric, _faces([others[row] for row in order])
    _, starts, owners = np.unique([others[row].person for row in order], True, True)
    people, likeness_to_all = np.split(faces, starts[1:]), metric.likeness_to(faces)

    def scores(face: Vectors, template: Vectors, owner: int) -> tuple[float, float]:
        by_person = np.maximum.reduceat(likeness_to_all(np.stack([face, template])), starts, axis=1)
        nearest = np.sort(np.delete(by_person, owner, axis=1))[:, -_NEAREST:]
        likeness = metric.likeness(face[None], template[None]).item()
        return likeness, likeness - (nearest.mean() if nearest.size else -1)

    genuine = [
        scores(theirs[0], metric.template(theirs[1 : 1 + len(own)]), owner)
        for owner, theirs in islice(((n, p) for n, p in enumerate(people) if len(p) > 1), _SAMPLE)
    ]
    chance, template = _chance(base, people[:_MOST_PEOPLE]), metric.template(_faces(own))
    usual, usual_lead = np.median(genuine or [(chance, 0)], axis=0)
    close = np.flatnonzero(likeness_to_all(template[None])[0] >= chance + _WELL * (usual - chance))
    leads = (scores(faces[row], template, owners[row])[1] for row in close)
    return {
        order[row] for row, lead in zip(close, leads, strict=True) if lead >= _LEAD * usual_lead
    }


def _chance(base: FaceModel, people: Sequence[Vectors]) -> float:
    """The least likeness that matches."""
    if base.rule or len(people) < 2:
        return base.rule.least_likeness if base.rule else -1
    return calibrate(base.metric, people, list(map(base.metric.template, people)))[0].least_likeness


def _faces(photos: Sequence[ListedPhoto]) -> Vectors:
    packed = bytes.fromhex("".join(photo.face for photo in photos))
    return np.frombuffer(packed, "<f2").reshape(len(photos), -1).astype(np.float32)
