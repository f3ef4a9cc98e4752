"""Erase concepts from an image generator, and audit that."""

from collections.abc import Sequence
from pathlib import Path

from django.conf import settings

from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept
from audits.concept.panel import panel_for, with_photos
from audits.concept.report import SIZE
from unlearning.concept.contexts import Side
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.targets import Target, target_for
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.models import Case
from vestige.cases.plan import PlannedErasure
from vestige.jobs.leases import Lease
from vestige.kinds import generator_inputs
from vestige.kinds.base import Attempt, Audit, Eraser
from vestige.kinds.generator_inputs import CONTROL_NAME, Inputs
from vestige.provenance.models import Sketch
from vestige.registry import archives, work_folders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews import reconstructions
from vestige.reviews.models import AuditReport


class GeneratorEraser(Eraser):
    def __init__(self, lease: Lease, cases: Sequence[Case]) -> None:
        super().__init__(lease, cases)
        lease.report("Opening the generator", 0)
        self.inputs = {case: Inputs.of(case, lease.model.id) for case in cases}
        self.work = self.enter_context(work_folders.opened(self.live))
        self.before = load_pipeline(self._unpacked(self.live, "before"))
        kinds = {inputs.concept_request.kind for inputs in self.inputs.values()}
        self.panels = {k: panel_for(self.before, k, clip=settings.CLIP_MODEL) for k in kinds}

    def erase_and_audit(self, plan: PlannedErasure, seed: int, checkpoint: Path) -> Attempt:
        model, everyone = load_pipeline(self.work / "before"), self.inputs.values()
        concept_requests = [inputs.concept_request for inputs in everyone]
        concepts = (
            Concept(each.concept_request.concept, each.concept_request.kind, each.photos)
            for each in everyone
        )
        judges = (self.panels[c.kind].detector(with_photos(model, c)) for c in concepts)
        record = erase_concept(
            model,
            [
                self._target(concept_request, Side.ERASURE, concept_request.for_the_erasure)
                for concept_request in concept_requests
            ],
            retain=list(
                dict.fromkeys(
                    name for concept_request in concept_requests for name in concept_request.similar
                )
            ),
            method=plan.method,
            judges=[judge[1] if judge else None for judge in judges],
            seed=seed,
            checkpoint=checkpoint,
            progress=self.lease.report,
        )
        save_pipeline(model, self.work / "erased")
        del model
        archives.pack(self.work / "erased", packed := self.work / "erased.zip")
        # The audit speaks for the file that would be released.
        archives.unpack(packed, self.work / "after")
        after = load_pipeline(self.work / "after", beside=self.before)
        shares = generator_inputs.shares_of(
            record.model_dump_json().encode(), len(concept_requests)
        )
        audits = {
            case: self._audit(case, after, record, self.cases, run=1, share=share)
            for case, share in zip(self.cases, shares, strict=True)
        }
        kept = record.model_dump(mode="json", exclude={"prompts"})
        sketch = Sketch(
            weights=self.live.sha256, content={"fingerprint": self.before.fingerprint()}
        )
        return Attempt(registry.Written.at(packed), kept, audits, sketches=[sketch])

    def audit_again(self, last: AuditReport) -> Audit:
        record = ErasureRecord.model_validate_json(generator_inputs.read_record(last))
        after = load_pipeline(self._unpacked(last.candidate, "after"), beside=self.before)
        erased = generator_inputs.erased_in(last)
        return self._audit(self.cases[0], after, record, erased, run=last.run + 1)

    def _audit(
        self,
        case: Case,
        after: ConceptModel,
        record: ErasureRecord,
        erased: Sequence[Case],
        *,
        run: int,
        share: bytes = b"",
    ) -> Audit:
        """Each run draws the pictures of the last, and as many again as the first did."""
        inputs, model_id = self.inputs[case], self.live.model_id
        concept_request, others = (
            inputs.concept_request,
            [ConceptRequest.read(c.id, model_id) for c in erased if c != case],
        )
        # The testbed's judge knows only drawn faces, and it has a control of its own.
        has_control = inputs.control and not self.before.origin.is_testbed
        report = audit_concept(
            self.before,
            after,
            self._target(concept_request, Side.AUDIT, concept_request.prompts),
            photos=inputs.photos,
            retain=concept_request.similar,
            erased_too=[self._target(other, Side.AUDIT, []) for other in others],
            control=Concept(CONTROL_NAME, concept_request.kind, inputs.control)
            if has_control
            else None,
            policy=case.plan.of(model_id).policy,
            panel=self.panels[concept_request.kind],
            record=record,
            size=SIZE * run,
            progress=self.lease.report,
        )

        def keep(saved: AuditReport) -> None:
            reconstructions.keep_grids(saved, report.grids)
            if share:
                generator_inputs.keep_share(saved, share)

        return Audit(report, keep)

    def _target(self, concept_request: ConceptRequest, side: Side, prompts: list[str]) -> Target:
        return target_for(
            self.before,
            concept_request.concept,
            side,
            kind=concept_request.kind,
            anchor=concept_request.anchor,
            prompts=prompts,
        )

    def _unpacked(self, version: ModelVersion, name: str) -> Path:
        registry.check_weights(version)
        with version.path.open("rb") as file:
            archives.unpack(file, self.work / name)
        return self.work / name
