"""Gather a finished case into a statement, render it and sign it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cryptography import x509
from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from audits.findings import Finding
from unlearning.files import write_atomically
from vestige.cases import outcomes
from vestige.cases.models import ErasureRequest, Task
from vestige.cases.plans import Search
from vestige.certificates import signers
from vestige.certificates.keys import KeyRecord, Keys
from vestige.certificates.models import Certificate
from vestige.certificates.rendering import render_pdf
from vestige.certificates.signing import Pen
from vestige.certificates.statement import (
    STORE_LIMITS,
    ClearedSystem,
    DeployedCopy,
    ErasedModel,
    HeldVersion,
    ReviewOutcome,
    Signature,
    Statement,
)
from vestige.certificates.verifying import check
from vestige.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import checkpoints
from vestige.ledger import services as ledger
from vestige.organisation.models import Organisation
from vestige.registry.models import Deployment, ModelVersion
from vestige.reviews.models import AuditExport, AuditReport, Review
from vestige.reviews.services import accepted_report, failed_earlier


def issue(case: ErasureRequest) -> Certificate:
    """Call inside a transaction."""
    records = case.record_ids()
    if any(Vault(record).exists() for record in records) or Person.objects.filter(id__in=records):
        raise ConflictError("The person's key or record still exists.")
    if outcomes.kept(case):
        raise ConflictError("Something of the person is kept under an exception.")
    if case.model and (late := _from_before(accepted_report(case).candidate)):
        raise ConflictError(
            f"{late} was recorded after the scan, and must confirm the new version."
        )
    with signing_key() as (pen, key):
        signature = Signature(
            key=key.origin,
            fingerprint=key.fingerprint,
            is_timestamped=pen.stamper is not None,
            container_sha256=pen.container_shape(),
        )
        statement = _statement(case, signature)
        pdf = pen.sign(render_pdf(statement))
    check(pdf, None)
    certificate = Certificate.objects.create(
        case=case,
        opinion=statement.opinion,
        statement=statement.model_dump(mode="json"),
        sha256=hashlib.sha256(pdf).hexdigest(),
        issued_at=statement.issued_at,
    )
    ledger.append(
        "certificate.issued", case_id=case.id, sha256=certificate.sha256, opinion=statement.opinion
    )
    write_atomically(certificate.path, pdf)
    return certificate


def _from_before(released: ModelVersion) -> Deployment | None:
    older = released.model.versions.filter(number__lt=released.number)
    return Deployment.objects.filter(version__in=older, retired_at=None).first()


@contextmanager
def signing_key() -> Iterator[tuple[Pen, KeyRecord]]:
    keys, own = Keys(settings.HOME), settings.SIGNING_KEY
    with (
        signers.opened(own, settings.SIGNING_PASSWORD)
        if own
        else nullcontext(signers.from_pkcs12(keys.generated(Organisation.current().name)))
    ) as signer:
        assert signer.signing_cert is not None
        certificate = x509.load_der_x509_certificate(signer.signing_cert.dump())
        yield Pen(signer, settings.TIMESTAMP_URL), keys.note(certificate, signers.origin_of(own))


def _statement(case: ErasureRequest, signature: Signature) -> Statement:
    sequence, head = checkpoints.check(from_start=False)
    if not (case.approved_by and case.verified_at and case.shed_on):
        raise ConflictError("The request has no approval on record.")
    report = accepted_report(case) if case.model_id else None
    review = _review(report) if report else None
    versions = ModelVersion.objects.filter(state=ModelVersion.State.SUPERSEDED).order_by("number")
    return Statement(
        organisation=Organisation.current().name,
        request_id=case.id,
        reference=case.reference,
        regime=case.regime,
        subject_hash=case.pseudonym,
        received=case.received,
        due=case.due,
        issued_at=timezone.now().replace(microsecond=0),
        approved_by=str(case.approved_by),
        policy=case.plan.policy,
        opinion="qualified" if review and review.decision == "qualify" else "unqualified",
        findings={
            "stores": Finding.model_validate(case.stores_finding),
            **(report.content.findings if report else {}),
        },
        declarations=case.plan.declarations,
        search=Search.model_validate(case.search),
        erased_model=_erased_model(report) if report else None,
        review=review,
        deployments=_deployments(),
        outside_systems=list(map(_cleared, case.tasks.order_by("system"))),
        held_versions=[
            HeldVersion(model=version.model.name, version=version.number, until=version.held_until)
            for version in versions.filter(held_until__gte=timezone.localdate())
        ],
        details_kept_until=case.shed_on,
        limits=[*(report.content.limits if report else ()), *STORE_LIMITS],
        ledger_sequence=sequence,
        ledger_sha256=head,
        ledger_key=checkpoints.public_key(),
        verify_url=f"{settings.PUBLIC_URL}{reverse('verify', args=[case.id])}",
        signature=signature,
    )


def _review(report: AuditReport) -> ReviewOutcome:
    exports = AuditExport.objects.filter(report__candidate=report.candidate)
    return ReviewOutcome(
        auditor=str(report.review.auditor),
        decision="qualify" if report.review.decision == Review.Decision.QUALIFY else "accept",
        reason=report.review.reason,
        decided_at=report.review.decided_at,
        exported_to=sorted({str(export.auditor) for export in exports.exclude(downloaded_at=None)}),
    )


def _cleared(task: Task) -> ClearedSystem:
    if not task.done_at:
        raise ConflictError(f"{task} has not confirmed its deletion.")
    fields = {name: getattr(task, name) for name in ("outcome", "confirmed_by", "records")}
    return ClearedSystem(name=task.system, confirmed_at=task.done_at, **fields)


def _deployments() -> list[DeployedCopy]:
    return [
        DeployedCopy(
            name=deployment.name,
            kind=deployment.kind,
            model=deployment.version.model.name,
            version=deployment.version.number,
            sha256=deployment.sha256,
        )
        for deployment in Deployment.objects.filter(retired_at=None).order_by("name")
    ]


def _erased_model(report: AuditReport) -> ErasedModel:
    content, model = report.content, report.candidate.model
    notes = [*report.erasure["warnings"], *content.notes]
    if failed := failed_earlier(report):
        notes.append(f"An earlier audit of this same model failed: {', '.join(failed)}.")
    if model.threshold_is_measured:
        notes.append("The threshold is not the owner's: it was set by the false-match rate.")
    if model.base_sha256:
        notes.append(
            f"A base model is kept ({model.base_sha256}). That it never saw the person is as "
            "declared at its registration."
        )
    return ErasedModel(
        name=model.name,
        version=report.candidate.number,
        before_sha256=content.before_sha256,
        after_sha256=content.after_sha256,
        method=report.erasure["method"],
        attempts=report.attempt,
        audits=report.case.reports.count(),
        changed_layers=report.erasure["changed_layers"],
        metric=content.metric,
        threshold=content.threshold,
        search="1:N" if model.search == model.Search.ONE_TO_MANY else "1:1",
        verification=content.verification,
        people_to_enrol_again=len(content.must_enrol_again),
        notes=notes,
    )
