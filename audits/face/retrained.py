"""Was the model trained anew without the person? Its evidence is how the model was made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.evidence import Evidence
from audits.findings import Finding, Result, counted, inconclusive
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.people import FacePhoto, Use
from unlearning.face.record import ErasureRecord, Recipe


@dataclass(frozen=True)
class Retraining:
    """`listed` are the audit's photos that the record names, but for those of the erased.

    `copies` counts the subject's photos that are on that list too, under any name or edit.
    """

    recipe: Recipe
    listed: Sequence[FacePhoto]
    copies: int
    has_known_start: bool

    @classmethod
    def of(
        cls, record: ErasureRecord, photos: Sequence[FacePhoto], subject: str, base: str | None
    ) -> "Retraining | None":
        """`record` is that of the audited file, and `base` the hash of the audit's base."""
        if record.recipe is None:
            return None
        trained = [photo for photo in record.photos if not photo.erased]
        digests, seen = {p.sha256 for p in trained}, SeenPhotos(p.fingerprint for p in trained)
        own = [photo for photo in photos if photo.person == subject]
        return cls(
            recipe=record.recipe,
            listed=[
                p
                for p in photos
                if p.digest in digests and p.person != subject and p.use is not Use.ENROLLED
            ],
            copies=sum(photo.digest in digests or photo.fingerprint in seen for photo in own),
            has_known_start=record.recipe.start_sha256 in (None, base),
        )


def retrained(evidence: Evidence, retraining: Retraining | None) -> Finding:
    if retraining is None:
        return inconclusive("No record says that this file was trained anew.")
    lookalikes = _lookalikes(evidence)
    figures = {
        "photos": counted("Photos that it was trained on", retraining.recipe.photos),
        "copies": counted("The person's photos among them", retraining.copies),
        "lookalikes": counted("Photos among them that look like the person", lookalikes),
    }

    result, summary = _judge(retraining, lookalikes)
    return Finding(result=result, summary=summary, figures=figures)


def _lookalikes(evidence: Evidence) -> int:
    """Among thousands some match by chance, so the bar is halfway from there to a true match."""
    rule, template = evidence.rule, evidence.subject_template[None]
    genuine = [
        rule.metric.likeness(person.before.probes, np.array([person.old_template])).mean()
        for person in evidence.probed_others
    ]
    bar = (rule.least_likeness + np.median(genuine or [rule.least_likeness])) / 2
    return int((rule.metric.likeness(evidence.listed, template) >= bar).sum())


def _judge(retraining: Retraining, lookalikes: int) -> tuple[Result, str]:
    recipe = retraining.recipe
    if retraining.copies:
        return Result.FAIL, f"The model was trained on {retraining.copies} of the person's photos."
    if lookalikes:
        return Result.INCONCLUSIVE, (
            f"Photos on its training list, filed as somebody else's, look like the person "
            f"({lookalikes}). Check whose they are."
        )
    if (missing := recipe.photos - len(retraining.listed)) > 0:
        return Result.INCONCLUSIVE, (
            f"The audit lacks {missing} of the photos that it was trained on, so it cannot say "
            "whom they show."
        )
    if not retraining.has_known_start:
        return Result.INCONCLUSIVE, (
            "Its training began from a model that is not this audit's base, and that may have "
            "seen the person."
        )
    start = (
        "a model that is declared never to have seen the person"
        if recipe.start_sha256
        else "scratch"
    )
    return Result.PASS, (
        f"By its record, the model was trained from {start}, on {recipe.photos:,} photos of "
        f"{recipe.people:,} people. None is a photo of the person that we hold, or looks like one."
    )
