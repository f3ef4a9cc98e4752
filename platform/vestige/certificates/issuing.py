"""Gather a finished case into a statement, render it and sign it."""

import hashlib

from django.conf import settings
from django.utils import timezone

from audits.findings import Finding
from unlearning.files import write_atomically
from vestige.cases.models import ErasureRequest
from vestige.cases.plans import Search
from vestige.certificates.models import Certificate
from vestige.certificates.rendering import render_pdf
from vestige.certificates.signing import sign_pdf
from vestige.certificates.statement import STORE_LIMITS, ErasedModel, ReviewOutcome, Statement
from vestige.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.reviews.models import AuditReport, Review
from vestige.reviews.services import accepted_report


def issue(case: ErasureRequest) -> Certificate:
    """Call inside a transaction."""
    records = [request.person_id for request in case.with_joined()]
    if any(Vault(record).exists() for record in records) or Person.objects.filter(id__in=records):
        raise ConflictError("The person's key or record still exists.")
    statement = _statement(case)
    pdf = sign_pdf(render_pdf(statement), settings.HOME, statement.organisation)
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


def _statement(case: ErasureRequest) -> Statement:
    head = ledger.check_chain()
    if head is None or case.approved_by is None:
        raise ConflictError("The request has no approval on record.")
    report = accepted_report(case) if case.model_id else None
    qualified = report is not None and report.review.decision == Review.Decision.QUALIFY
    return Statement(
        organisation=settings.ORGANISATION,
        request_id=case.id,
        reference=case.reference,
        regime=case.regime,
        subject_hash=case.pseudonym,
        received=case.received,
        due=case.due,
        issued_at=timezone.now().replace(microsecond=0),
        approved_by=case.approved_by.username,
        policy=case.plan.policy,
        opinion="qualified" if qualified else "unqualified",
        findings={
            "stores": Finding.model_validate(case.stores_finding),
            **(report.content.findings if report else {}),
        },
        declarations=case.plan.declarations,
        search=Search.model_validate(case.search),
        erased_model=_erased_model(report) if report else None,
        review=ReviewOutcome(
            auditor=report.review.auditor.username,
            decision="qualify" if qualified else "accept",
            reason=report.review.reason,
            decided_at=report.review.decided_at,
        )
        if report
        else None,
        limits=[*(report.content.limits if report else ()), *STORE_LIMITS],
        ledger_sequence=head.sequence,
        ledger_sha256=head.sha256,
        signing_key="generated",
    )


def _erased_model(report: AuditReport) -> ErasedModel:
    content, model = report.content, report.candidate.model
    notes = [*report.erasure["warnings"], *content.notes]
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
        changed_layers=report.erasure["changed_layers"],
        metric=content.metric,
        threshold=content.threshold,
        search="1:N" if model.search == model.Search.ONE_TO_MANY else "1:1",
        verification=content.verification,
        people_to_enrol_again=len(content.must_enrol_again),
        notes=notes,
    )
