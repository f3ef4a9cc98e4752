"""Decide which photos may serve as probes."""

from collections.abc import Sequence
from dataclasses import dataclass

from unlearning.face.fingerprints import SAME_SHOT_CORRELATION, SeenPhotos, shot_correlation
from unlearning.face.people import FacePhoto, Use, by_person
from unlearning.face.record import ErasureRecord


@dataclass(frozen=True)
class Sitting:
    """One person's photos: those behind their template, and the probes."""

    person: str
    is_reference: bool
    known: list[FacePhoto]
    probes: list[FacePhoto]


def arrange(
    photos: Sequence[FacePhoto], subject: str, record: ErasureRecord | None
) -> list[Sitting]:
    """Refuse as a probe any near-duplicate of a known photo, a used one or another probe."""
    used = [photo.fingerprint for photo in record.photos] if record else []
    seen = SeenPhotos(used + [photo.fingerprint for photo in photos if not photo.use.audit_only])
    sittings = []
    for person, theirs in by_person(photos).items():
        known = [photo for photo in theirs if not photo.use.audit_only]
        fresh: list[FacePhoto] = []
        for photo in theirs:
            if not photo.use.audit_only or photo.fingerprint in seen:
                continue
            # The slow comparison is kept for the one person on whom the verdict turns.
            if person == subject and _same_shot(photo, known + fresh):
                continue
            seen.add(photo.fingerprint)
            fresh.append(photo)
        is_reference = all(photo.use is Use.REFERENCE for photo in theirs)
        if is_reference:
            half = len(fresh) // 2
            known, fresh = fresh[:half], fresh[half:]
        if known or fresh:
            sittings.append(Sitting(person, is_reference, known, fresh))
    return sittings


def _same_shot(photo: FacePhoto, others: Sequence[FacePhoto]) -> bool:
    return any(shot_correlation(photo.crop, o.crop) >= SAME_SHOT_CORRELATION for o in others)
