"""Gather a finished case into a statement, render it and sign it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cryptography import x509
from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from audits.findings import Finding
from vestige.cases.holders import Holders
from vestige.cases.models import Case, Task
from vestige.cases.plan import Declaration, Search
from vestige.certificates import erasures, signers
from vestige.certificates.keys import KeyRecord, Keys
from vestige.certificates.models import Certificate
from vestige.certificates.rendering import render_pdf
from vestige.certificates.signing import Pen
from vestige.certificates.statement import (
    RECORD_LIMITS,
    STORE_LIMITS,
    ClearedSystem,
    DeployedCopy,
    HeldVersion,
    Signature,
    Statement,
)
from vestige.certificates.verifying import check
from vestige.core import places
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.organisation.models import Organisation
from vestige.provenance.record import Status
from vestige.recovery import checkpoints
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.reviews.models import AuditReport, Review
from vestige.reviews.services import accepted_report
from vestige.workflow.casework import outcomes, planner


def issue(case: Case) -> Certificate:
    """Call inside a transaction that holds the ledger's lock, so that the record stands still."""
    records = case.record_ids()
    if any(Vault(record).exists() for record in records) or Person.objects.filter(id__in=records):
        raise ConflictError("The person's key or record still exists.")
    if outcomes.kept(case):
        raise ConflictError("Something of the person is kept under an exception.")
    if late := (holders := Holders(case)).in_use:
        raise ConflictError(
            f"Since the scan, {late[0]} has come to be on record as perhaps holding them. It must "
            "be replaced before there is a certificate."
        )
    with signing_key() as (pen, key):
        signature = Signature(
            key=key.origin,
            fingerprint=key.fingerprint,
            is_timestamped=pen.stamper is not None,
            container_sha256=pen.container_shape(),
        )
        statement = _statement(case, holders, signature)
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
    places.write(certificate.path, pdf)
    return certificate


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


def _statement(case: Case, holders: Holders, signature: Signature) -> Statement:
    sequence, head = checkpoints.check(from_start=False)
    if not (case.approved_by and case.verified_at and case.shed_on):
        raise ConflictError("The request has no approval on record.")
    plan = case.plan
    report = accepted_report(case, case.model_id) if case.model_id else None
    reports = [accepted_report(case, generator.model_id) for generator in plan.generators]
    everyone = [*filter(None, [report]), *reports]
    limits = [limit for each in everyone for limit in each.content.limits]
    limits += [*STORE_LIMITS, *(RECORD_LIMITS if plan.has_record else ())]
    untested = RegisteredModel.objects.generators().exclude(id__in=plan.model_ids).order_by("name")
    is_qualified = any(each.review.decision == Review.Decision.QUALIFY for each in everyone)
    versions = ModelVersion.objects.filter(model__in=holders.models).order_by("number")
    held = versions.filter(
        state=ModelVersion.State.SUPERSEDED, held_until__gte=timezone.localdate()
    )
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
        opinion="qualified" if is_qualified else "unqualified",
        findings={
            "stores": Finding.model_validate(case.stores_finding),
            **(report.content.findings if report else {}),
        },
        declarations=_declarations(case, holders, report),
        search=_search(case) if plan.has_record else None,
        erased_model=erasures.of_recogniser(report, holders.record) if report else None,
        review=erasures.review_of(report) if report else None,
        erased_generators=list(map(erasures.of_generator, reports)),
        untested_generators=[model.name for model in untested],
        deployments=_deployments(holders.models),
        outside_systems=list(map(_cleared, case.tasks.order_by("system"))),
        held_versions=[
            HeldVersion(model=version.model.name, version=version.number, until=version.held_until)
            for version in held
            if version.path.exists()
        ],
        base_models=[model.base_sha256 for model in holders.models if model.base_sha256],
        has_identifier=plan.has_identifier,
        details_kept_until=case.shed_on,
        limits=list(dict.fromkeys(limits)),
        ledger_sequence=sequence,
        ledger_sha256=head,
        ledger_key=checkpoints.public_key(),
        verify_url=f"{settings.PUBLIC_URL}{reverse('verify', args=[case.id])}",
        signature=signature,
    )


def _declarations(case: Case, holders: Holders, report: AuditReport | None) -> list[Declaration]:
    """Of the versions in the plan and those that are live, as the record stands at the signing."""
    versions = ModelVersion.objects.filter(model__in=RegisteredModel.objects.recognisers())
    cited = Q(state=ModelVersion.State.LIVE)
    for planned in case.plan.declarations:
        cited |= Q(model__name=planned.model, number=planned.version)
    versions = versions.filter(cited).exclude(id__in=[report.candidate_id] if report else [])
    declared = [
        planner.declaration(version, holders.standing(version.sha256))
        for version in versions.order_by("model__name", "number")
    ]
    if case.plan.has_record:
        return declared
    # Nothing was done to the recognisers, but the person should hear of one that names them.
    return [each for each in declared if each.membership == Status.TRAINED or each.is_near_miss]


def _search(case: Case) -> Search:
    search = Search.model_validate(case.search)
    later = Entry.objects.filter(action__in=("person.enrolled", "person.photos_added"))
    if search.ledger_sequence is None:
        later = later.filter(at__date__gte=search.on)
    else:
        later = later.filter(sequence__gt=search.ledger_sequence)
    records = {json.loads(details)["person"] for details in later.values_list("details", flat=True)}
    return search.model_copy(update={"records_since": len(records)})


def _cleared(task: Task) -> ClearedSystem:
    if not task.done_at:
        raise ConflictError(f"{task} has not confirmed its deletion.")
    fields = {
        name: getattr(task, name) for name in ("outcome", "confirmed_by", "records", "searched_by")
    }
    return ClearedSystem(name=task.system, confirmed_at=task.done_at, **fields)


def _deployments(models: list[RegisteredModel]) -> list[DeployedCopy]:
    running = Deployment.objects.filter(version__model__in=models, retired_at=None)
    return [
        DeployedCopy(
            name=deployment.name,
            kind=deployment.kind,
            model=deployment.version.model.name,
            version=deployment.version.number,
            sha256=deployment.sha256,
        )
        for deployment in running.order_by("name")
    ]
