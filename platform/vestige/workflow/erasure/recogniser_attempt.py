"""One attempt on a recogniser: erase into a candidate version, and audit it once or more."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid5

from audits.face.audit import audit_face
from audits.face.report import FaceReport
from unlearning.errors import InputError, VestigeError
from unlearning.face.erasure import erase_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.record import ErasureRecord, UsedPhoto
from unlearning.face.settings import DEFAULT_METHOD
from vestige.cases.evidence import Evidence
from vestige.cases.models import Case
from vestige.core.errors import StorageError
from vestige.gallery import vectors
from vestige.gallery.faces import index_missing, read_faces
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.kinds import recogniser_inputs
from vestige.kinds.loading import open_base, open_decoder, open_version
from vestige.kinds.recogniser_inputs import Used
from vestige.provenance.record import Status
from vestige.registry import services as registry
from vestige.registry import standings
from vestige.registry.models import ModelVersion
from vestige.reviews import reconstructions
from vestige.workflow import batches
from vestige.workflow.erasure import candidates

logger = logging.getLogger(__name__)

_SMALLEST_BATCH = 2


class _Bench:
    """The live model, and everybody's faces as it takes them."""

    def __init__(self, lease: Lease, cases: Sequence[Case]) -> None:
        lease.report("Opening the vault", 0)
        self.lease, self.live = lease, lease.model.live
        self.subjects = [str(case.person_id) for case in cases]
        self.trained = recogniser_inputs.trained_on(self.live)
        self.before, self.base = open_version(self.live), open_base(lease.model)
        photos = list(recogniser_inputs.photos_for(*cases))
        faces = read_faces(photos, self.before.aligner())
        self.faces = {photo.id: face for photo, face in zip(photos, faces, strict=True)}

    def audit(
        self, case: Case, after: FaceModel, erasure: ErasureRecord
    ) -> tuple[FaceReport, set[str]]:
        """Also returns the names of the person's own photos that it took."""
        companions = set(self.subjects) - {subject := str(case.person_id)}
        faces = [face for face in self.faces.values() if face.person not in companions]
        sent = Evidence(case.id).photos()
        supplied = self._recognised(case, sent)
        with vectors.open_store() as store:
            templates = recogniser_inputs.templates_in_use(store, case, self.live.model_id)
        report = audit_face(
            self.before,
            after,
            [*faces, *supplied.values()],
            subject=subject,
            policy=case.plan.policy,
            base=self.base,
            decoder=open_decoder(self.live.model),
            record=erasure,
            trained=self.trained,
            templates=templates,
            progress=self.lease.report,
        )
        if sent:
            note = (
                f"Photos sent with the request: {len(sent)}. The model from before recognised the "
                f"person in {len(supplied)}, and only those could serve as probes."
            )
            report = report.model_copy(update={"notes": [*report.notes, note]})
        return report, set(supplied)

    def _recognised(self, case: Case, sent: dict[str, bytes]) -> dict[str, FacePhoto]:
        """A photo of somebody else would never match, and so pass for proof of erasure."""
        model = self.before
        known = [self.faces[photo] for photo in case.plan.known_photos if photo in self.faces]
        if not (sent and known and model.rule):
            return {}
        align, taken = model.aligner(), {}
        template = model.metric.template(model.embed(crops_of(known)))
        for name, content in sent.items():
            with suppress(InputError):
                face = FacePhoto.from_file(
                    content, person=str(case.person_id), use=Use.HOLDOUT, align=align
                )
                if model.rule.matches(model.embed(crops_of([face])), template[None]).all():
                    taken[name] = face
        return taken


def erase_and_audit(lease: Lease) -> None:
    if companions := batches.companions_of(lease.job, lease.case):
        try:
            _attempt(lease, companions)
            return
        except StorageError:
            raise
        except VestigeError:
            logger.warning("%s failed with other requests, and goes on alone.", lease.job)
    _attempt(lease, [])


def _attempt(lease: Lease, companions: Sequence[Case]) -> None:
    cases, plan = [lease.case, *companions], lease.case.plan
    bench, number = _Bench(lease, cases), candidates.attempt_number(lease)
    # Whoever it does not hold is left out: using them now would make that untrue.
    allowed = {*bench.subjects, *_held_by(bench.live)}
    usable = {
        photo: face
        for photo, face in bench.faces.items()
        if not face.use.audit_only and face.person in allowed
    }
    checkpoint = bench.live.checkpoints / str(uuid5(lease.job.id, " ".join(bench.subjects)))
    lease.report("Indexing", 0)
    with vectors.open_store() as store:
        index_missing(
            store,
            vectors.version_collection(bench.live.id),
            bench.before,
            [*usable.values()],
            subjects=bench.subjects,
        )
        erasure = erase_face(
            bench.before,
            list(usable.values()),
            subjects=bench.subjects,
            method=plan.method or DEFAULT_METHOD,
            settings=plan.settings | lease.job.settings,
            base=bench.base,
            vectors=(store, vectors.version_collection(bench.live.id)),
            seed=number,
            checkpoint=checkpoint,
            progress=lease.report,
        )
    record = erasure.record
    if companions:
        note = f"The same run erased {len(cases)} people. Each was audited without the others."
        record = record.model_copy(update={"warnings": [*record.warnings, note]})
    audits = {case: bench.audit(case, erasure.model, record) for case in cases}
    seen = {photo.sha256 for photo in record.photos if not photo.erased}
    used = {face.person for face in usable.values() if face.digest in seen} - set(bench.subjects)
    with lease.fenced():
        if not used <= set(held := _held_by(bench.live)):
            checkpoint.unlink(missing_ok=True)
            lease.put_off("Starting again, since it used somebody whom the model must not learn")
            return
        if not batches.end_jobs_of(companions, lease.case):
            lease.put_off("Starting again, since another request has left the run")
            return
        with lease.ending():
            content = erasure.model.content
            candidate = registry.add_version(lease.model, content, parent=bench.live)
            for case, (report, supplied) in audits.items():
                photos = Used(by_erasure=set(usable), supplied=supplied)
                _submit(case, report, record, photos, candidate, attempt=number)
            unsure = {person for person in used if held[person] is Status.UNKNOWN}
            people = Person.objects.values_list("id", "pseudonym")
            pseudonyms = [pseudonym for person, pseudonym in people if str(person) in unsure]
            candidates.enter_descent(candidate, record.method, pseudonyms)
    checkpoint.unlink(missing_ok=True)


def _held_by(version: ModelVersion) -> dict[str, Status]:
    everybody = standings.of_everybody(version).items()
    return {str(person): status for person, status in everybody if status.may_hold}


def smaller_batch(job: Job) -> int | None:
    """Half of what an erasure from a recogniser last ran with, if its method has batches."""
    if not (job.kind == Job.Kind.ERASE and job.case and job.model_id == job.case.model_id):
        return None
    size = (job.case.plan.settings | job.settings).get("batch_size")
    return size // 2 if isinstance(size, int) and size >= 2 * _SMALLEST_BATCH else None


def audit_again(lease: Lease) -> None:
    """On all the evidence that there is by now, which includes the earlier audit's."""
    bench, last = _Bench(lease, [lease.case]), candidates.last_report(lease.case)
    used = Used.read(lease.case, last.attempt)
    seen = [bench.faces[photo] for photo in used.by_erasure if photo in bench.faces]
    erasure = ErasureRecord(**last.erasure, photos=_as_used(seen, bench.subjects[0]))
    report, used.supplied = bench.audit(lease.case, open_version(last.candidate), erasure)
    with lease.ending():
        _submit(lease.case, report, erasure, used, last.candidate, attempt=last.attempt)


def _as_used(faces: Sequence[FacePhoto], subject: str) -> list[UsedPhoto]:
    return [
        UsedPhoto(sha256=face.digest, fingerprint=face.fingerprint, erased=face.person == subject)
        for face in faces
    ]


def _submit(
    case: Case,
    report: FaceReport,
    erasure: ErasureRecord,
    used: Used,
    candidate: ModelVersion,
    *,
    attempt: int,
) -> None:
    used.keep(case, attempt)
    # The photos' fingerprints are personal data.
    kept = erasure.model_dump(mode="json", exclude={"photos"})
    saved = candidates.submit(case, candidate, report, kept, attempt=attempt)
    reconstructions.keep(saved, report.semantic_residual.faces)
