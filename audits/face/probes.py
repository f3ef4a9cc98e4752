"""Decide which photos may serve as probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from audits.minimums import MIN_PROBES, MIN_REFERENCE_PEOPLE
from unlearning.face.fingerprints import SAME_SHOT_CORRELATION, SeenPhotos, shot_correlation
from unlearning.face.people import FacePhoto, Use, by_person
from unlearning.face.record import ErasureRecord


@dataclass(frozen=True)
class Album:
    """One person's photos: those behind their template, and the probes.

    `trained` says whether the model learnt from the person; None means unknown.
    Unless `enrols_again`, the model from after is shown their probes alone.
    """

    person: str
    is_reference: bool
    trained: bool | None
    known: list[FacePhoto]
    probes: list[FacePhoto]
    enrols_again: bool = True

    @property
    def photos(self) -> list[FacePhoto]:
        return self.known + self.probes

    @property
    def known_after(self) -> list[FacePhoto]:
        return self.known if self.enrols_again else []

    @property
    def candidates(self) -> list[FacePhoto]:
        """The known photos that training may have seen."""
        return [photo for photo in self.known if photo.use is not Use.ENROLLED] or self.known


def albums_of(
    photos: Sequence[FacePhoto],
    subject: str,
    record: ErasureRecord | None,
    trained: Mapping[str, bool] | None = None,
) -> list[Album]:
    """Refuse as a probe any near-duplicate of a known photo, a used one or another probe."""
    used = [photo.fingerprint for photo in record.photos] if record else []
    seen = SeenPhotos(used + [photo.fingerprint for photo in photos if not photo.use.audit_only])
    albums = []
    for person, theirs in by_person(photos).items():
        # A photo that is listed twice would look like two that training had pulled together.
        known = list({p.digest: p for p in theirs if not p.use.audit_only}.values())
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
            learnt = _declared(theirs) if trained is None else trained.get(person)
            albums.append(Album(person, is_reference, learnt, known, fresh))
    return albums


def _declared(photos: Sequence[FacePhoto]) -> bool | None:
    uses = {photo.use for photo in photos}
    return True if Use.TRAIN in uses else None if Use.UNKNOWN in uses else False


def _same_shot(photo: FacePhoto, others: Sequence[FacePhoto]) -> bool:
    return any(shot_correlation(photo.crop, o.crop) >= SAME_SHOT_CORRELATION for o in others)


def too_few_probes(probes: int) -> str:
    return f"The test needs {MIN_PROBES} photos that the erasure never saw, and has {probes}."


def too_few_strangers(strangers: int, photos_each: int) -> str:
    return (
        f"The test needs {MIN_REFERENCE_PEOPLE} reference people with at least {photos_each} "
        f"photos each, and has {strangers}."
    )
