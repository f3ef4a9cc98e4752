"""One attempt on a generator: erase into a candidate version, and audit it once or more."""

from pathlib import Path

from django.conf import settings

from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept
from audits.concept.panel import panel_for, with_photos
from audits.concept.report import SIZE, ConceptReport
from unlearning.concept.contexts import Side
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.targets import Target, target_for
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.kinds.generator_inputs import CONTROL_NAME, Inputs, record_name
from vestige.registry import archives, work_folders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews import reconstructions
from vestige.workflow.erasure import candidates


class _Bench:
    """The live model as it lies unpacked, and the judges."""

    def __init__(self, lease: Lease, work: Path) -> None:
        lease.report("Opening the generator", 0)
        self.lease, self.inputs = lease, Inputs.of(lease.case, lease.model.id)
        self.plan, brief = lease.case.plan.of_generator(lease.model.id), self.inputs.brief
        self.folder = _unpacked(lease.model.live, work / "before")
        self.before = load_pipeline(self.folder)
        self.panel = panel_for(self.before, brief.kind, clip=settings.CLIP_MODEL)

    def erase(self, out: Path, seed: int, checkpoint: Path) -> ErasureRecord:
        model, brief = load_pipeline(self.folder), self.inputs.brief
        concept = with_photos(model, Concept(brief.concept, brief.kind, self.inputs.photos))
        judge = self.panel.detector(concept)
        record = erase_concept(
            model,
            [self._target(Side.ERASURE, brief.for_the_erasure)],
            retain=brief.similar,
            method=self.plan.method,
            judges=[judge[1] if judge else None],
            seed=seed,
            checkpoint=checkpoint,
            progress=self.lease.report,
        )
        save_pipeline(model, out)
        return record

    def audit(self, after: ConceptModel, record: ErasureRecord, *, run: int) -> ConceptReport:
        """Each run draws the pictures of the last, and as many again as the first did."""
        brief, control = self.inputs.brief, self.inputs.control
        # The testbed's judge knows only drawn faces, and it has a control of its own.
        has_control = control and not self.before.origin.is_testbed
        return audit_concept(
            self.before,
            after,
            self._target(Side.AUDIT, brief.prompts),
            photos=self.inputs.photos,
            retain=brief.similar,
            control=Concept(CONTROL_NAME, brief.kind, control) if has_control else None,
            policy=self.plan.policy,
            panel=self.panel,
            record=record,
            size=SIZE * run,
            progress=self.lease.report,
        )

    def _target(self, side: Side, prompts: list[str]) -> Target:
        brief = self.inputs.brief
        return target_for(
            self.before, brief.concept, side, kind=brief.kind, anchor=brief.anchor, prompts=prompts
        )


def erase_and_audit(lease: Lease) -> None:
    live, number = lease.model.live, candidates.attempt_number(lease)
    checkpoint = live.checkpoints / str(lease.job.id)
    with work_folders.opened(live) as work:
        bench = _Bench(lease, work)
        record = bench.erase(work / "erased", number, checkpoint)
        archives.pack(work / "erased", work / "erased.zip")
        # The audit speaks for the file that would be released.
        archives.unpack(work / "erased.zip", work / "after")
        report = bench.audit(load_pipeline(work / "after"), record, run=1)
        packed = registry.Written.at(work / "erased.zip")
        with lease.ending():
            candidate = registry.add_version(lease.model, packed, parent=live)
            vault = Vault(lease.case.record_id)
            vault.write(record_name(candidate.id), record.model_dump_json().encode())
            _submit(lease, report, record, candidate, attempt=number)
            candidates.enter_descent(candidate, record.method)
    checkpoint.unlink(missing_ok=True)


def audit_again(lease: Lease) -> None:
    last = candidates.last_report(lease.case)
    kept = Vault(lease.case.record_id).read(record_name(last.candidate_id))
    record = ErasureRecord.model_validate_json(kept)
    with work_folders.opened(lease.model.live) as work:
        after = load_pipeline(_unpacked(last.candidate, work / "after"))
        report = _Bench(lease, work).audit(after, record, run=last.run + 1)
    with lease.ending():
        _submit(lease, report, record, last.candidate, attempt=last.attempt)


def _unpacked(version: ModelVersion, folder: Path) -> Path:
    registry.check_weights(version)
    with version.path.open("rb") as file:
        archives.unpack(file, folder)
    return folder


def _submit(
    lease: Lease,
    report: ConceptReport,
    record: ErasureRecord,
    candidate: ModelVersion,
    *,
    attempt: int,
) -> None:
    erasure = record.model_dump(mode="json", exclude={"prompts"})
    saved = candidates.submit(lease.case, candidate, report, erasure, attempt=attempt)
    reconstructions.keep_grids(saved, report.grids)
