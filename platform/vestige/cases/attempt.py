"""One attempt: erase the person into a candidate version, and audit it."""

from django.db.models import Q

from audits.face.audit import audit_face
from unlearning.face.arrays import Vectors
from unlearning.face.erasure import erase_face
from unlearning.face.settings import DEFAULT_METHOD
from vectorstore.base import VectorStore
from vestige.cases.models import ErasureRequest
from vestige.cases.sealing import sealed_template
from vestige.cases.services import State, advance
from vestige.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.faces import index_missing, read_faces
from vestige.gallery.models import Person, Photo
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.registry import services as registry
from vestige.registry.loading import open_base, open_decoder, open_version
from vestige.registry.models import Membership, ModelVersion
from vestige.reviews import reconstructions
from vestige.reviews.models import AuditReport


def erase_and_audit(lease: Lease) -> None:
    case, plan = lease.case, lease.case.plan
    if case.model is None:
        raise ConflictError("This request's plan names no model.")
    live, subject = case.model.live, str(case.person_id)
    # The attempt's number is its seed, so that nobody can choose one.
    number = case.jobs.filter(kind=Job.Kind.ERASE).count()

    lease.report("Opening the vault", 0)
    before, base = open_version(live), open_base(case.model)
    trained = _trained_on(live)
    photos = Photo.objects.filter(
        Q(person__state=Person.State.ENROLLED) | Q(id__in=plan.known_photos + plan.probes)
    )
    faces = read_faces(photos, before.aligner())
    # Whoever was never trained on is left out: using them now would make that untrue.
    usable = [f for f in faces if not f.use.audit_only and trained.get(f.person) is not False]
    lease.report("Indexing", 0)
    with vectors.open_store() as store:
        index_missing(store, live, before, usable, subject=subject)
        templates = _templates_in_use(store, case, live)
        erasure = erase_face(
            before,
            usable,
            subjects=[subject],
            method=plan.method or DEFAULT_METHOD,
            settings=plan.settings,
            base=base,
            vectors=(store, vectors.version_collection(live.id)),
            seed=number,
            progress=lease.report,
        )
    report = audit_face(
        before,
        erasure.model,
        faces,
        subject=subject,
        policy=plan.policy,
        base=base,
        decoder=open_decoder(case.model),
        record=erasure.record,
        trained=trained,
        templates=templates,
        progress=lease.report,
    )

    with lease.ending():
        candidate = registry.add_version(case.model, erasure.model.content, parent=live)
        person = Person.objects.get(id=case.person_id)
        registry.declare(candidate, person, status=Membership.Status.ERASED, source=case.reference)
        reconstructions.keep(case.person_id, number, report.semantic_residual.faces)
        AuditReport.objects.create(
            case=case,
            attempt=number,
            candidate=candidate,
            # The photos' fingerprints are personal data, and the report outlives the case.
            erasure=erasure.record.model_dump(mode="json", exclude={"photos"}),
            body=report.model_dump(mode="json"),
        )
        advance(case, State.IN_REVIEW)
        ledger.append(
            "candidate.audited", case_id=case.id, sha256=candidate.sha256, result=report.result
        )


def _trained_on(version: ModelVersion) -> dict[str, bool]:
    """As declared for this version. A photo's use may speak of another model."""
    return {
        str(person): membership.status == Membership.Status.TRAINED
        for person, membership in registry.memberships(version).items()
        if membership.status != Membership.Status.ERASED
    }


def _templates_in_use(
    store: VectorStore, case: ErasureRequest, version: ModelVersion
) -> dict[str, Vectors]:
    entries = store.fetch(vectors.templates_collection(version.model_id))
    templates = {entry.person: entry.vector for entry in entries}
    if (own := sealed_template(case.person_id, version.model_id)) is not None:
        templates[str(case.person_id)] = own
    return templates
