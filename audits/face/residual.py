"""Semantic Residual: the share of an identity's gain that survives the erasure."""

from collections.abc import Sequence

import numpy as np

from audits.face.decoder.base import Decoder
from audits.face.evidence import Evidence, Person
from audits.face.identity_gain import Gains, Yardstick
from audits.face.probes import too_few_probes
from audits.face.reconstruction import reconstruct
from audits.face.report import Residual
from audits.findings import Figure
from audits.minimums import MIN_PROBES
from audits.statistics import ratio_interval
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.progress import Progress

STRANGERS = 16
# A decoder that ignores the embedding wins half the time.
_LEAST_CONTROL = 0.6
SUBJECT_PHOTOS = 8
_RETAINED_PEOPLE, _RETAINED_PHOTOS = 8, 2
_STAGE = "Measuring Semantic Residual"


def semantic_residual(
    evidence: Evidence, decoder: Decoder, recogniser: FaceModel, progress: Progress
) -> Residual:
    """`recogniser` is the model from before, which scores the reconstructions."""
    probes = unseen_probes(decoder, evidence.subject)[:SUBJECT_PHOTOS]
    strangers = yardstick_people(evidence, decoder)
    if len(probes) < MIN_PROBES:
        return Residual(status="not_run", summary=f"Not run. {too_few_probes(len(probes))}")
    if len(strangers) < STRANGERS:
        return Residual(
            status="not_run",
            summary=f"Not run. It needs {STRANGERS} reference people who are not in the "
            f"decoder's pool, and has {len(strangers)}.",
        )
    progress(_STAGE, 0)
    yardstick = Yardstick(decoder, strangers, evidence.seed)
    wins, interval = yardstick.control()
    label = "Control: the decoder tells one stranger from another (by chance, 50%)"
    control = Figure(label=label, unit="share", value=wins, sample=STRANGERS, interval=interval)
    if interval[0] <= _LEAST_CONTROL:
        return Residual(
            status="control_failed",
            summary="The decoder does not clearly tell people apart, so no figure is shown. "
            "Train one on more people, from this model's embeddings.",
            figures={"control": control},
        )
    progress(_STAGE, 0.25)
    templates = templates_of(evidence, evidence.subject)
    if evidence.key is not None:
        templates = np.concatenate([templates, evidence.as_released(templates[1:])])
    own = yardstick.gains(probes, templates)
    progress(_STAGE, 0.5)
    figures = {"control": control, **_forgotten(own, evidence.seed)}
    figures |= retained_residual(evidence, decoder, yardstick)
    progress(_STAGE, 1)
    faces, scores = reconstruct(evidence, decoder, recogniser, templates)
    summary = (
        "The decoder made nothing of this person's embedding even before, so no share is given."
    )
    if share := figures.get("g_f"):
        summary = (
            f"Of the help that the person's embedding gave in drawing their face, a share of "
            f"{share.shown} survives ({share.shown_interval}). 1 is all of it, and 0 is none."
        )
    if share and (keyed := figures.get("g_f_keyed")):
        summary += (
            f" That is with the new key undone. With it, the share is {keyed.shown}, but a new key "
            "does that for everybody, and is no sign of forgetting."
        )
    return Residual(status="measured", summary=summary, figures=figures | scores, faces=faces)


def unseen_probes(decoder: Decoder, person: Person) -> list[FacePhoto]:
    """Those that the decoder never learnt from, under any name."""
    pooled = _pooled_photos(decoder)
    return [photo for photo in person.sitting.probes if photo.digest not in pooled]


def in_pool(decoder: Decoder, people: Sequence[Person]) -> set[str]:
    """By name, or by a photo under any name."""
    pool, digests = decoder.pool or {}, _pooled_photos(decoder)
    return {
        person.name
        for person in people
        if person.name in pool or any(photo.digest in digests for photo in person.sitting.photos)
    }


def _pooled_photos(decoder: Decoder) -> set[str]:
    return {digest for theirs in (decoder.pool or {}).values() for digest in theirs}


def pool_notes(decoder: Decoder, subject: Person) -> list[str]:
    if decoder.pool is None:
        return ["The decoder was trained elsewhere, on people who are not on record."]
    if in_pool(decoder, [subject]):
        return ["The decoder was trained on this person, so it must be destroyed with their data."]
    return []


def yardstick_people(evidence: Evidence, decoder: Decoder) -> list[tuple[Person, FacePhoto]]:
    pooled = in_pool(decoder, evidence.references)
    people = [p for p in evidence.probed_others if p.is_reference and p.name not in pooled]
    return [(person, person.sitting.probes[0]) for person in people[:STRANGERS]]


def templates_of(evidence: Evidence, person: Person) -> Vectors:
    """The same known photos, under the model from before and the one from after."""
    return np.array([evidence.rule.metric.template(v.known) for v in (person.before, person.after)])


def _forgotten(gains: Gains, seed: int) -> dict[str, Figure]:
    values, label = gains.values, "Semantic Residual of the person (G_f)"
    labels = {"g_f": label}
    if len(values) > len(labels) + 1:
        labels = {
            "g_f": f"{label}, with the new key undone",
            "g_f_keyed": f"{label}, with the new key",
        }
    figures = {
        name: Figure(
            label=label,
            unit="score",
            value=values[column] / values[0],
            sample=len(gains.own),
            interval=interval,
        )
        for column, (name, label) in enumerate(labels.items(), start=1)
        if (interval := gains.surviving_interval(seed, column))
    }
    return figures | {
        "paper_ratio": Figure(
            label="The paper's ratio of denoising errors, which stays near 1 whatever is done",
            unit="score",
            value=min(1, gains.errors[0] / gains.errors[1]),
            sample=len(gains.own),
        )
    }


def retained_residual(
    evidence: Evidence, decoder: Decoder, yardstick: Yardstick
) -> dict[str, Figure]:
    people = [
        (person, probes[:_RETAINED_PHOTOS])
        for person in evidence.probed_others
        if not person.is_reference
        and len(person.after.known)
        and (probes := unseen_probes(decoder, person))
    ][:_RETAINED_PEOPLE]
    if len(people) < 2:
        return {}
    old, new = np.transpose(
        [
            yardstick.gains(probes, templates_of(evidence, person)).values
            for person, probes in people
        ]
    )
    if ratio_interval(old, np.ones(len(old)), evidence.seed)[0] <= 0:
        return {}
    return {
        "g_r": Figure(
            label="Semantic Residual of retained people (G_r)",
            unit="score",
            value=new.sum() / old.sum(),
            sample=len(people),
            interval=ratio_interval(new, old, evidence.seed),
        )
    }
