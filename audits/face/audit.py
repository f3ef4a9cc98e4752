"""Audit an erasure from the files before and after it."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import TYPE_CHECKING

from audits.face import sampling
from audits.face.attacks import attacks
from audits.face.evidence import Evidence, gather
from audits.face.exact import ShardEvidence, exact, limits
from audits.face.judging import Judgement
from audits.face.others_unharmed import must_enrol_again
from audits.face.probes import Album, albums_of
from audits.face.report import (
    LIMIT_OF_A_KEY,
    LIMIT_OF_AN_EDIT,
    LIMIT_OF_BLOCKING,
    LIMITS,
    FaceReport,
    Residual,
)
from audits.face.retrained import Retraining
from audits.face.sightings import Cache
from audits.findings import FORGETTING_POLICIES, Result, check_model_policy, overall, required_by
from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.keys import ModelKey, checked_key
from unlearning.face.matching import FALSE_MATCH_RATE
from unlearning.face.people import FacePhoto, check_subjects, choose_probes, crops_of
from unlearning.face.record import ErasureRecord
from unlearning.face.shards.store import ShardStore
from unlearning.methods import FACE_METHODS
from unlearning.progress import Progress, silent

if TYPE_CHECKING:
    from audits.face.decoder.base import Decoder

_SOFTWARE = ("vestige", "torch", "numpy", "scipy", "onnxruntime", "dlib-bin", "diffusers")
_NO_DECODER = Residual(
    status="not_run", summary="The audit was given no decoder to draw faces with."
)


def audit_face(
    before: FaceModel,
    after: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    subject: str,
    policy: str | None = None,
    base: FaceModel | None = None,
    decoder: "Decoder | None" = None,
    record: ErasureRecord | None = None,
    key: ModelKey | None = None,
    shards: ShardStore | ShardEvidence | None = None,
    listed: Sequence[FacePhoto] = (),
    templates: Mapping[str, Vectors] | None = None,
    trained: Mapping[str, bool] | None = None,
    groups: Mapping[str, str] | None = None,
    seed: int = 0,
    cache: Cache | None = None,
    progress: Progress = silent,
) -> FaceReport:
    """Test `after` for what is left of `subject`, with `before` as the control.

    Unless it is given, `policy` is that of the method in `record`, or else the default method's.
    The metric and threshold are those of `before`'s profile. `base` never saw the subject.
    `templates` are the ones really in use; anyone without one gets it from `before`.
    `trained` replaces what the photos' uses say of who was trained on; the rest are then unknown.
    `groups` labels people, so that harm to one group cannot hide in the average.
    `key` is the new one that `after` was given, if any. `templates` are from before it.
    `shards` are those of `after`. With them the policy is `exact`, which needs no photo of the
    subject. `listed` are photos that a retraining used, and that `photos` lack.
    `cache` starts as an empty dict, and spares later audits of these photos the same embedding.
    """
    checked = record is not None and record.after_sha256 == after.sha256
    if policy is None:
        policy = "exact" if shards else _policy_of(record if checked else None)
    check_model_policy(policy)
    shards = ShardEvidence(shards) if isinstance(shards, ShardStore) else shards
    is_exact, unlisted = policy == "exact", record.unlisted if record and checked else []
    if shards and not is_exact:
        raise InputError("Only the policy exact looks at shards.")
    if not (shards and shards.has_erased(subject)):
        check_subjects([subject], ((photo.person, photo.use) for photo in photos))
    if not photos:
        raise InputError("The audit needs photos of other people.")
    _check_models(before, after, base, decoder, photos[0])
    if key is not None:
        key = checked_key(key)
    elif record and checked and record.has_new_key:
        raise InputError("This model was given a new key, and the audit needs that too.")
    rebuilt, lookalikes = None, list[str]()
    if is_exact:
        rebuilt, lookalikes = exact(
            after,
            base,
            shards,
            photos,
            subject=subject,
            unlisted=unlisted,
            seed=seed,
            progress=progress,
        )
    erased = {p.sha256 for p in record.photos if p.erased} if record and checked else set()
    also_erased = {photo.person for photo in photos if photo.digest in erased} - {subject}
    photos = choose_probes(photo for photo in photos if photo.person not in also_erased)
    retraining = None
    if record and checked:
        retraining = Retraining.of(
            record, [*photos, *listed], subject, base.sha256 if base else None
        )
    albums = albums_of(photos, subject, record, trained)
    if all(album.person != subject for album in albums):
        albums.append(Album(subject, False, None, [], []))
    used = {photo for album in albums for photo in album.photos}
    refused = sum(photo.use.audit_only and photo not in used for photo in photos)
    evidence = gather(
        before,
        after,
        base,
        sampling.sampled(albums, subject),
        subject=subject,
        templates=templates or {},
        key=key,
        listed=retraining.listed if retraining else (),
        in_depth=not is_exact,
        seed=seed,
        cache=cache,
        progress=progress,
    )
    residual, notes = _NO_DECODER, _notes(evidence, checked, refused, len(also_erased))
    if sampling.is_large(albums):
        notes.append(sampling.NOTE)
    if decoder is not None:
        # diffusers takes seconds to import.
        from audits.face.residual import pool_notes, semantic_residual

        residual = semantic_residual(evidence, decoder, before, progress)
        notes += pool_notes(decoder, evidence.subject)
    judgement = Judgement(evidence, groups, retraining, rebuilt)
    findings = judgement.findings(policy)
    if policy in ("influence", "forgotten") and judgement.no_trace.result is Result.NOT_APPLICABLE:
        notes.append(
            "The model is declared never to have learnt from the person, so "
            " it had nothing of them to lose."
        )
    return FaceReport(
        created_at=datetime.now(UTC).replace(microsecond=0),
        policy=policy,
        result=overall(findings, required_by(policy, findings)),
        findings=findings,
        verification=judgement.verification,
        class_drift=judgement.class_drift,
        semantic_residual=residual,
        attacks=attacks(None if is_exact else evidence.lineup, residual),
        must_enrol_again=must_enrol_again(evidence),
        lookalikes=lookalikes,
        probe_independence="checked" if checked else "declared",
        probes_refused=refused,
        notes=notes,
        limits=[
            *(limit for limit in LIMITS if not (is_exact and limit == LIMIT_OF_AN_EDIT)),
            *(limits(shards.store) if shards else ()),
            *[LIMIT_OF_BLOCKING] * (policy not in FORGETTING_POLICIES),
            *[LIMIT_OF_A_KEY] * (key is not None),
        ],
        before_sha256=before.sha256,
        after_sha256=after.sha256,
        base_sha256=base and base.sha256,
        decoder_sha256=decoder and decoder.sha256,
        photos_sha256=_hash_of(photos),
        metric=evidence.rule.metric,
        threshold=evidence.rule.threshold,
        seed=seed,
        software={name: metadata.version(name) for name in _SOFTWARE},
        plots=judgement.plots,
    )


def _policy_of(record: ErasureRecord | None) -> str:
    """Anybody may write a record, so its method need not be one of ours."""
    if record and record.method in FACE_METHODS.names:
        return FACE_METHODS[record.method].policy
    return FACE_METHODS.default.policy


def _check_models(
    before: FaceModel,
    after: FaceModel,
    base: FaceModel | None,
    decoder: "Decoder | None",
    photo: FacePhoto,
) -> None:
    if before.crop_shape != after.crop_shape:
        raise InputError("The two models take different crops, so they are not one model.")
    if base is not None and base.crop_shape != before.crop_shape:
        raise InputError("The base model takes other crops than the model does.")
    if base is not None and base.sha256 == before.sha256:
        raise InputError("The base is the model itself. It must be one that never saw the subject.")
    if decoder and decoder.dimension != (size := before.embed(crops_of([photo])).shape[1]):
        raise InputError(
            f"The decoder takes embeddings of {decoder.dimension} numbers, and the model's have "
            f"{size}. Train one for this model."
        )


def _hash_of(photos: Sequence[FacePhoto]) -> str:
    """Of the crops and their uses, whatever their names and order."""
    lines = sorted(f"{photo.digest} {photo.use}\n" for photo in photos)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _notes(evidence: Evidence, checked: bool, refused: int, also_erased: int) -> list[str]:
    notes = []
    if evidence.calibration_pairs:
        notes.append(
            "The model's owner did not say how close a match must be. The audit set that "
            f"threshold on {evidence.calibration_pairs:,} pairs of other people, so that 1 in "
            f"{1 / FALSE_MATCH_RATE:,.0f} of them matches by mistake (a false-match rate of "
            f"{FALSE_MATCH_RATE})."
        )
    if evidence.key is not None:
        notes.append(
            "The model has a new key. The key is no evidence of forgetting, so each test undoes "
            "it, unless it says that it tried old templates as they are."
        )
    if not checked:
        notes.append(
            "No erasure record matches this model, so the audit could not check that the test "
            "photos were kept from the erasure. That is only declared."
        )
    if refused:
        notes.append(
            f"Photos that could not serve as test photos: {refused}. The erasure had used them, "
            "or they were nearly the same as another photo."
        )
    if also_erased:
        notes.append(f"People erased in the same run and left out of this audit: {also_erased}.")
    return notes
