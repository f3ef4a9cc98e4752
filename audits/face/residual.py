"""Semantic Residual: the share of an identity's gain that survives the erasure."""

from collections.abc import Mapping, Sequence

import numpy as np

from audits.face.decoder.base import Decoder
from audits.face.evidence import Evidence, Person
from audits.face.identity_gain import Gains, StrangerBaseline
from audits.face.probes import too_few_probes
from audits.face.reconstruction import key_undone, reconstruct
from audits.face.report import Residual
from audits.findings import Figure
from audits.minimums import MIN_FOR_INTERVAL, MIN_PROBES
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
    strangers = baseline_people(evidence, decoder)
    if len(probes) < MIN_PROBES:
        return Residual(status="not_run", summary=too_few_probes(len(probes)))
    if len(strangers) < STRANGERS:
        return Residual(
            status="not_run",
            summary=f"The test needs {STRANGERS} strangers on whom the decoder was not trained, "
            f"and has {len(strangers)}.",
        )
    progress(_STAGE, 0)
    baseline = StrangerBaseline(decoder, strangers, evidence.seed)
    wins, interval = baseline.control()
    label = "Control: how often the decoder tells two strangers apart (guessing gives 50%)"
    control = Figure(label=label, unit="share", value=wins, sample=STRANGERS, interval=interval)
    if not interval or interval[0] <= _LEAST_CONTROL:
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
    own = baseline.gains(probes, templates)
    progress(_STAGE, 0.5)
    figures = {"control": control, **_forgotten(own, evidence.seed)}
    figures |= retained_residual(evidence, decoder, baseline)
    progress(_STAGE, 1)
    faces, scores = reconstruct(evidence, decoder, recogniser, templates)
    figures |= scores
    summary = _summary(figures, key_undone(evidence))
    return Residual(status="measured", summary=summary, figures=figures, faces=faces)


def _summary(figures: Mapping[str, Figure], undone: str) -> str:
    """The evidence for `Residual.answer`."""
    matched = figures["reconstructions_matched"]
    said = [
        f"Of {matched.sample} faces drawn after the erasure{undone}, the old model takes "
        f"{matched.shown} for the person. Of as many drawn before, it takes {matched.shown_before}."
    ]
    if share := figures.get("g_f"):
        margin = " (probably {:.0%} to {:.0%})".format(*share.interval) if share.interval else ""
        said.append(
            f"The person's embedding gives the decoder {share.value:.0%} of the help that it gave "
            f"before{margin}. A stranger's gives 0% on average, and can give less by chance."
        )
    else:
        said.append("The person's embedding gave the decoder no clear help even before.")
    if keyed := figures.get("reconstructions_matched_keyed"):
        said.append(
            f"From the released model, with its new key in place, {keyed.shown} of {keyed.sample} "
            "are taken for them. A new key hides every face from an old decoder, so that is no "
            "sign of forgetting."
        )
    return " ".join(said)


def unseen_probes(decoder: Decoder, person: Person) -> list[FacePhoto]:
    """Those that the decoder never learnt from, under any name."""
    pooled = _pooled_photos(decoder)
    return [photo for photo in person.album.probes if photo.digest not in pooled]


def in_pool(decoder: Decoder, people: Sequence[Person]) -> set[str]:
    """By name, or by a photo under any name."""
    pool, digests = decoder.pool or {}, _pooled_photos(decoder)
    return {
        person.name
        for person in people
        if person.name in pool or any(photo.digest in digests for photo in person.album.photos)
    }


def _pooled_photos(decoder: Decoder) -> set[str]:
    return {digest for theirs in (decoder.pool or {}).values() for digest in theirs}


def pool_notes(decoder: Decoder, subject: Person) -> list[str]:
    if decoder.pool is None:
        return ["The decoder was trained elsewhere, on people who are not on record."]
    if in_pool(decoder, [subject]):
        return ["The decoder was trained on this person, so it must be destroyed with their data."]
    return []


def baseline_people(evidence: Evidence, decoder: Decoder) -> list[tuple[Person, FacePhoto]]:
    pooled = in_pool(decoder, evidence.references)
    people = [p for p in evidence.probed_others if p.is_reference and p.name not in pooled]
    return [(person, person.album.probes[0]) for person in people[:STRANGERS]]


def templates_of(evidence: Evidence, person: Person) -> Vectors:
    """The same known photos, under the model from before and the one from after."""
    return np.array([evidence.rule.metric.template(v.known) for v in (person.before, person.after)])


def _forgotten(gains: Gains, seed: int) -> dict[str, Figure]:
    values, label = gains.values, "Share of the help that survives for the person (G_f)"
    labels = {"g_f": label}
    if len(values) > len(labels) + 1:
        labels = {
            "g_f": f"{label}, with the new key undone",
            "g_f_keyed": "The same from the released model, with its new key in place",
        }
    figures = {
        name: Figure(
            label=label,
            unit="score",
            value=values[column] / values[0],
            sample=len(gains.own),
            interval=interval if len(gains.own) >= MIN_FOR_INTERVAL else None,
        )
        for column, (name, label) in enumerate(labels.items(), start=1)
        if (interval := gains.surviving_interval(seed, column))
    }
    return figures | {
        "paper_ratio": Figure(
            label="The FUSE paper's version of that share, which stays near 1 whatever is done",
            unit="score",
            value=min(1, gains.errors[0] / gains.errors[1]),
            sample=len(gains.own),
        )
    }


def retained_residual(
    evidence: Evidence, decoder: Decoder, baseline: StrangerBaseline
) -> dict[str, Figure]:
    people = [
        (person, probes[:_RETAINED_PHOTOS])
        for person in evidence.probed_others
        if not person.is_reference
        and len(person.after.known)
        and (probes := unseen_probes(decoder, person))
    ][:_RETAINED_PEOPLE]
    if not people:
        return {}
    old, new = np.transpose(
        [baseline.gains(probes, templates_of(evidence, person)).values for person, probes in people]
    )
    if not (gain := ratio_interval(old, np.ones(len(old)), evidence.seed)) or gain[0] <= 0:
        return {}
    return {
        "g_r": Figure(
            label=f"Share that survives for other people (G_r){key_undone(evidence)}",
            unit="score",
            value=new.sum() / old.sum(),
            sample=len(people),
            interval=ratio_interval(new, old, evidence.seed),
        )
    }
