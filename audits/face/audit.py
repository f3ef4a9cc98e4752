"""Audit an erasure from the files before and after it."""

from collections.abc import Mapping, Sequence
from importlib import metadata

from audits.face.evidence import gather
from audits.face.others_unharmed import must_enrol_again, others_unharmed
from audits.face.probes import arrange
from audits.face.rates import verification
from audits.face.report import LIMITS, FaceReport
from audits.face.unlinked import unlinked
from audits.findings import POLICIES, check_model_policy, not_tested, overall
from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import FALSE_MATCH_RATE
from unlearning.face.people import FacePhoto, check_subjects, choose_probes
from unlearning.face.record import ErasureRecord
from unlearning.progress import Progress, silent

_SOFTWARE = ("vestige", "torch", "numpy", "onnxruntime")


def audit_face(
    before: FaceModel,
    after: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    subject: str,
    policy: str = "strict",
    record: ErasureRecord | None = None,
    templates: Mapping[str, Vectors] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> FaceReport:
    """Test `after` for what is left of `subject`, with `before` as the control.

    The metric and threshold are those of `before`'s profile.
    `templates` are the ones really in use; anyone without one gets it from `before`.
    """
    check_model_policy(policy)
    check_subjects([subject], ((photo.person, photo.use) for photo in photos))
    if before.crop_shape != after.crop_shape:
        raise InputError("The two models take different crops, so they are not one model.")
    checked = record is not None and record.after_sha256 == after.sha256
    erased = {p.sha256 for p in record.photos if p.erased} if record and checked else set()
    also_erased = {photo.person for photo in photos if photo.digest in erased} - {subject}
    photos = choose_probes(photo for photo in photos if photo.person not in also_erased)
    sittings = arrange(photos, subject, record)
    refused = len(photos) - sum(len(sitting.known + sitting.probes) for sitting in sittings)
    evidence = gather(
        before,
        after,
        sittings,
        subject=subject,
        templates=templates or {},
        seed=seed,
        progress=progress,
    )
    rates = verification(evidence)
    findings = {
        "unlinked": unlinked(evidence),
        "no_trace": not_tested("No membership inference was run."),
        "no_scar": not_tested("No test was run for whether the model gives the erasure away."),
        "others_unharmed": others_unharmed(evidence, rates),
    }
    return FaceReport(
        policy=policy,
        result=overall(findings, POLICIES[policy]),
        findings=findings,
        verification=rates,
        must_enrol_again=must_enrol_again(evidence),
        probe_independence="checked" if checked else "declared",
        probes_refused=refused,
        notes=_notes(checked, refused, len(also_erased), evidence.calibration_pairs),
        limits=list(LIMITS),
        before_sha256=before.sha256,
        after_sha256=after.sha256,
        metric=evidence.rule.metric,
        threshold=evidence.rule.threshold,
        seed=seed,
        software={name: metadata.version(name) for name in _SOFTWARE},
    )


def _notes(checked: bool, refused: int, also_erased: int, calibration_pairs: int) -> list[str]:
    notes = []
    if calibration_pairs:
        notes.append(
            "The owner's threshold was not given. It was set for a false-match rate of "
            f"{FALSE_MATCH_RATE} on {calibration_pairs:,} pairs of other people."
        )
    if not checked:
        notes.append(
            "No erasure record matches this model, so the probes' independence is only declared."
        )
    if refused:
        notes.append(
            f"Photos refused as probes: {refused}. Each was used by the erasure, or is a "
            "near-duplicate of another photo."
        )
    if also_erased:
        notes.append(f"People erased in the same run and left out of this audit: {also_erased}.")
    return notes
