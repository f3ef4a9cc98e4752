"""Aligned photos, whose they are, and who may see them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from unlearning.errors import InputError
from unlearning.face.alignment import Aligner, every_face
from unlearning.face.arrays import Pixels
from unlearning.face.fingerprints import fingerprint
from unlearning.face.images import decode_photo


class Use(StrEnum):
    TRAIN = "train"
    ENROLLED = "enrolled"
    UNKNOWN = "unknown"
    HOLDOUT = "holdout"
    REFERENCE = "reference"

    @property
    def audit_only(self) -> bool:
        return self in (Use.HOLDOUT, Use.REFERENCE)

    @property
    def may_be_trained(self) -> bool:
        return self in (Use.TRAIN, Use.UNKNOWN)


@dataclass(frozen=True, eq=False)
class FacePhoto:
    """`crop` is the model's input; `fingerprint` is of the whole photo.

    `others` are the crops of any other faces in it.
    """

    person: str
    use: Use
    crop: Pixels
    fingerprint: str
    others: Sequence[Pixels] = ()

    @classmethod
    def from_file(cls, content: bytes, *, person: str, use: Use, align: Aligner) -> "FacePhoto":
        pixels = decode_photo(content)
        crop, *others = every_face(align, pixels)
        return cls(person, use, crop, fingerprint(pixels), others)

    @cached_property
    def digest(self) -> str:
        """Of the pixels, so that a photo keeps its identity under any name or lossless format."""
        return hashlib.sha256(self.crop.tobytes()).hexdigest()


def crops_of(photos: Sequence[FacePhoto]) -> Pixels:
    return np.stack([photo.crop for photo in photos])


def by_person(photos: Iterable[FacePhoto]) -> dict[str, list[FacePhoto]]:
    """Group photos in an order that depends on their pixels alone, not on names or rows."""
    grouped = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: photo.digest):
        grouped[photo.person].append(photo)
    return dict(grouped)


def choose_probes(photos: Iterable[FacePhoto]) -> list[FacePhoto]:
    """Hold out half the photos, rounded down, of each person who has only undeclared ones.

    Erasure and audit make the same choice without talking to each other.
    """
    chosen = []
    for theirs in by_person(photos).values():
        distinct = list({photo.digest: photo for photo in theirs}.values())
        if all(photo.use is Use.UNKNOWN for photo in theirs):
            half = len(distinct) // 2
            theirs = [replace(p, use=Use.HOLDOUT) for p in distinct[:half]] + distinct[half:]
        chosen += theirs
    return chosen


def check_subjects(subjects: Collection[str], uses: Iterable[tuple[str, Use]]) -> None:
    """Refuse a subject who is not listed, or of whom no photo may be used."""
    if not subjects:
        raise InputError("Name at least one subject.")
    listed = set(uses)
    for subject in subjects:
        theirs = {use for person, use in listed if person == subject}
        if not theirs:
            raise InputError(f"Unknown subject {subject!r}: no photo is listed for that person.")
        if all(use.audit_only for use in theirs):
            raise InputError(
                f"Subject {subject!r} has only holdout or reference photos. "
                "At least one must be train or enrolled."
            )
