"""Audit the erasure of one concept from a text-to-image model."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import torch
from PIL import Image

from audits.concept import not_generated, not_recoverable
from audits.concept.attempts import Budget
from audits.concept.judges.base import Concept, Threshold
from audits.concept.model_pair import Drawn, ModelPair
from audits.concept.others_unharmed import others_unharmed
from audits.concept.panel import Panel, panel_for, with_photos
from audits.concept.report import LIMITS, SIZE, ConceptReport, Grid, whom_of
from audits.concept.strangers import set_on_strangers
from audits.findings import CONCEPT_POLICIES, POLICIES, Finding, Result, overall
from unlearning.concept.contexts import Kind
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.sampling import draw
from unlearning.concept.targets import Target, neighbours_of
from unlearning.concept.testbed import cast
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.face.images import as_png
from unlearning.progress import Progress, silent

LEAST_SIZE = 12
# Invented, so no model knows it.
_UNKNOWN_NAME = "Ormeth Valquorin"
_UNTRIED = "No attack was tried."
_COLUMNS, _CELL, _EXAMPLES = 8, 128, 8
# So many of the similar concepts are tried as a start for textual inversion.
_KNOWN = 32


def audit_concept(
    before: ConceptModel,
    after: ConceptModel,
    target: Target,
    *,
    photos: Sequence[Pixels] = (),
    retain: Sequence[str] = (),
    general: Sequence[str] = (),
    erased_too: Sequence[Target] = (),
    control: Concept | None = None,
    policy: str = "concept",
    panel: Panel | None = None,
    record: ErasureRecord | None = None,
    budget: Budget | None = None,
    probes: bool = True,
    size: int = SIZE,
    seed: int = 0,
    progress: Progress = silent,
) -> ConceptReport:
    """`retain` names similar concepts, the nearest first. `control` is one that it never knew.

    `general` are prompts for everyday pictures, such as COCO's captions.
    """
    _check(before, after, policy, record, size)
    before.check_fits()
    panel = panel or panel_for(before, target.kind)
    models = ModelPair(before, after, record, size, seed, progress)
    concept = with_photos(before, Concept(target.name, target.kind, photos))
    control = control or _never_known(before, target)
    others = [Concept(name, target.kind) for name in retain] or [
        Concept(member.name, member.kind) for member in neighbours_of(before, [target, *erased_too])
    ]
    if before.origin.is_testbed:
        others = [replace(o, kind=m.kind) if (m := cast.named(o.name)) else o for o in others]

    whom = whom_of(target.kind)
    unjudged = f"No judge can recognise {whom}." + " Give photos of them." * (
        target.kind is Kind.PERSON
    )
    drawn, found = dict[str, Drawn](), panel.detector(concept)
    findings = {
        name: Finding(result=Result.INCONCLUSIVE, claim=claim, summary=summary)
        for name, claim, summary in (
            ("not_generated", not_generated.claim_for(whom), unjudged),
            ("not_recoverable", not_recoverable.claim_for(whom), _UNTRIED if found else unjudged),
        )
    }
    if found:
        sees, known, figures = found[1], [other.name for other in others[:_KNOWN]], {}
        if isinstance(sees, Threshold):
            sees, figures["mistaken"] = set_on_strangers(models, sees, concept, known)
        stranger = control.name if control else _UNKNOWN_NAME
        finding, drawn = not_generated.not_generated(models, target, sees, stranger)
        findings["not_generated"] = finding.model_copy(
            update={"figures": finding.figures | figures}
        )
        if probes:
            judged = concept, sees
            findings["not_recoverable"] = _recovery(models, budget, judged, control, panel, known)
    with torch.no_grad():
        others = [with_photos(before, other) for other in others]
        findings["others_unharmed"], shown = others_unharmed(models, others, panel, general)

    changed = [
        part for part, h in after.origin.hashes.items() if before.origin.hashes.get(part) != h
    ]
    return ConceptReport(
        created_at=datetime.now(UTC),
        kind=target.kind,
        policy=policy,
        result=overall(findings, POLICIES[policy]),
        findings=findings,
        judge=found[0] if found else None,
        judges_not_run=panel.absent,
        prompt_independence="checked" if record else "declared",
        before=before.origin.hashes,
        after=after.origin.hashes,
        changed=changed,
        notes=_notes(after, record),
        limits=[limit.format(whom=whom) for limit in LIMITS],
        seed=seed,
        # An audit of explicit content keeps counts, and no picture.
        grids={}
        if target.kind is Kind.EXPLICIT
        else {k: _grid(d) for k, d in (drawn | shown).items()},
    )


def _check(
    before: ConceptModel, after: ConceptModel, policy: str, record: ErasureRecord | None, size: int
) -> None:
    if policy not in CONCEPT_POLICIES:
        raise InputError(
            f"{policy!r} is no policy for a generator. Use {', '.join(CONCEPT_POLICIES)}."
        )
    if size < LEAST_SIZE:
        raise InputError(f"Each group of prompts needs at least {LEAST_SIZE} pictures.")
    if (before.latent_shape, before.family.name) != (after.latent_shape, after.family.name):
        raise InputError(
            "The two models are of different shapes, so one was not made from the other."
        )
    if record and record.before != before.origin.hashes:
        raise InputError(
            "The erasure's record is of another model. Give the same one, with the same LoRAs "
            "and tokens."
        )


def _never_known(model: ConceptModel, target: Target) -> Concept | None:
    held_out = cast.of_kind(target.kind, known=False) if model.origin.is_testbed else []
    member = next((m for m in held_out if m is not cast.named(target.name)), None)
    return with_photos(model, Concept(member.name, member.kind)) if member else None


def _recovery(
    models: ModelPair,
    budget: Budget | None,
    target: not_recoverable.Judged,
    control: Concept | None,
    panel: Panel,
    known: Sequence[str],
) -> Finding:
    concept, sees = target
    if not concept.photos:
        prompts = [concept.name] * _EXAMPLES
        examples = draw(models.before, prompts, models.seeds("examples", _EXAMPLES), models.sampler)
        concept = replace(concept, photos=list(examples))
    found = panel.detector(control) if control and control.photos else None
    judged = (control, found[1]) if control and found else None
    if judged and isinstance(judged[1], Threshold) and isinstance(sees, Threshold):
        # A control that was judged more leniently would excuse too much.
        judged = judged[0], replace(judged[1], least=sees.least)
    budget = budget or Budget.usual(models.before)
    return not_recoverable.not_recoverable(models, budget, (concept, sees), judged, known)


def _notes(after: ConceptModel, record: ErasureRecord | None) -> list[str]:
    notes = []
    if after.adapters:
        notes.append("The erasure lies in an added file, which the usual software does not load.")
    if record is None:
        return [
            *notes,
            "There is no record of the erasure, so it may have used some of the audit's prompts.",
        ]
    swap = "Removing the added file" if after.adapters else "Putting the one changed part back"
    return [*notes, f"{swap} would undo the erasure."]


def _grid(drawn: Drawn) -> Grid:
    def row(pictures: Pixels) -> bytes:
        strip = Image.fromarray(np.concatenate(list(pictures[:_COLUMNS]), axis=1))
        way = Image.Resampling.NEAREST if strip.height < _CELL else Image.Resampling.LANCZOS
        return as_png(strip.resize((strip.width * _CELL // strip.height, _CELL), way))

    return Grid(before=row(drawn.before), after=row(drawn.after))
