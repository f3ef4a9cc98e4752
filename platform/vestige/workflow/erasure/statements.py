"""Gather what a certificate says of a finished case, from the record as it stands."""

import json

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from audits.findings import TITLES, Finding
from unlearning.methods import Grade
from vestige.cases.holders import Holders
from vestige.cases.models import Case, Task
from vestige.cases.plan import DATA_ONLY, Declaration, Search
from vestige.certificates.doubts import is_trained_anew
from vestige.certificates.rendering import check_fonts
from vestige.certificates.stated_copies import ClearedSystem, DeployedCopy, HeldVersion
from vestige.certificates.stated_erasures import (
    ErasedGenerator,
    ErasedModel,
    ErasedRecogniser,
    Erasure,
    ReviewOutcome,
    earned_grade,
)
from vestige.certificates.statement import RECORD_LIMITS, STORE_LIMITS, Signature, Statement
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.kinds.catalogue import kind_of
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.models import Organisation
from vestige.provenance.record import Status
from vestige.recovery import checkpoints
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.reviews.models import AuditExport, AuditReport
from vestige.reviews.services import accepted_report, failed_earlier
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.planning import planner
from vestige.workflow.casework.review.decisions import check_reason_names_nobody
from vestige.workflow.casework.systems import tasks


def statement_of(case: Case, signature: Signature) -> Statement:
    if not (case.approved_by and case.verified_at and case.purge_on):
        raise ConflictError("The request has no approval on record.")
    _check_is_gone(case, holders := Holders(case))
    sequence, head = checkpoints.check(from_start=False)
    plan = case.plan
    reports = [accepted_report(case, model_id) for model_id in plan.model_ids]
    erasures = [_erasure(report, holders) for report in reports]
    recognisers = [each for each in erasures if isinstance(each, ErasedRecogniser)]
    first = recognisers[0] if recognisers else None
    limits = [limit for report in reports for limit in report.content.limits]
    limits += [*STORE_LIMITS, *(RECORD_LIMITS if plan.has_record else ())]
    untested = RegisteredModel.objects.generators().exclude(id__in=plan.model_ids).order_by("name")
    is_qualified = any(report.review.is_exception for report in reports)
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
        policy=first.policy if first else DATA_ONLY,
        opinion="qualified" if is_qualified else "unqualified",
        findings={
            "stores": Finding.model_validate(case.stores_finding),
            **(first.findings if first else {}),
        },
        declarations=_declarations(case, holders, reports),
        search=_search(case) if plan.has_record else None,
        erased_model=first and ErasedModel.model_validate(dict(first)),
        review=first and first.review,
        further_models=recognisers[1:],
        erased_generators=[each for each in erasures if isinstance(each, ErasedGenerator)],
        untested_generators=[model.name for model in untested],
        deployments=_deployments(holders.models),
        outside_systems=list(map(_cleared, case.tasks.order_by("system"))),
        held_versions=[
            HeldVersion(model=version.model.name, version=version.number, until=version.held_until)
            for version in held
            if version.path.exists()
        ],
        base_models=[model.base_sha256 for model in holders.models if model.base_sha256],
        weights_elsewhere=sorted({each for m in holders.models for each in holders.elsewhere(m)}),
        has_identifier=plan.has_identifier,
        had_photos=bool(plan.photo_count),
        without_training_set=tasks.trained_outside_sets(case, is_declared=True) * plan.has_record,
        without_checkpoints=tasks.checkpoints_unregistered(case, is_declared=True),
        is_import_declared_gone=plan.was_imported and not case.tasks.filter(system=tasks.IMPORTS),
        is_retention=case.is_retention,
        unasked_systems=_unasked(case),
        sites=plan.sites,
        details_kept_until=case.purge_on,
        limits=list(dict.fromkeys(limits)),
        ledger_sequence=sequence,
        ledger_sha256=head,
        ledger_key=checkpoints.public_key(),
        verify_url=f"{settings.PUBLIC_URL}{reverse('verify', args=[case.id])}",
        signature=signature,
    )


def _check_is_gone(case: Case, holders: Holders) -> None:
    records = case.record_ids()
    if any(Vault(record).exists() for record in records) or Person.objects.filter(id__in=records):
        raise ConflictError("The person's key or record still exists.")
    if outcomes.kept(case):
        raise ConflictError("Something of the person is kept under an exception.")
    if late := holders.in_use:
        raise ConflictError(
            f"Since the scan, {late[0]} has come to be on record as perhaps holding them. It must "
            "be replaced before there is a certificate."
        )


def _erasure(report: AuditReport, holders: Holders) -> Erasure:
    released, review = report.candidate, report.review
    assert released.parent is not None
    exports = AuditExport.objects.filter(report__candidate=released).exclude(downloaded_at=None)
    notes = [*report.warnings, *report.content.notes]
    if failed := ", ".join(TITLES[name].lower() for name in failed_earlier(report)):
        notes.append(f"An earlier audit of this same model failed: {failed}.")
    earned = earned_grade(report.erasure["method"], report.content.findings)
    common = {
        "name": released.model.name,
        "version": released.number,
        "before_sha256": released.parent.sha256,
        "after_sha256": released.sha256,
        "method": report.erasure["method"],
        "attempts": report.attempt,
        "audits": report.case.reports.filter(candidate__model=released.model).count(),
        "notes": notes,
        "is_trained_anew": is_trained_anew(released, holders.record),
        # The record knows whether a retraining began from weights that were only adjusted.
        "grade": Grade.weakest(earned, holders.membership(released.sha256).grade),
        "policy": report.content.policy,
        "findings": report.content.findings,
        "review": ReviewOutcome(
            auditor=str(review.auditor),
            decision="qualify" if review.is_exception else "accept",
            reason=review.reason,
            decided_at=review.decided_at,
            exported_to=sorted({str(export.auditor) for export in exports}),
        ),
    }
    return kind_of(released.model).certified(report, common)


def _declarations(case: Case, holders: Holders, reports: list[AuditReport]) -> list[Declaration]:
    """Of the versions in the plan and those that are live, as the record stands at the signing."""
    versions = ModelVersion.objects.filter(model__in=RegisteredModel.objects.recognisers())
    cited = Q(state=ModelVersion.State.LIVE)
    for planned in case.plan.declarations:
        cited |= Q(model__name=planned.model, number=planned.version)
    versions = versions.filter(cited).exclude(id__in=[report.candidate_id for report in reports])
    declared = [
        planner.declaration(version, holders.membership(version.sha256)).model_copy(
            update={"trace": case.plan.traces.get(version.sha256)}
        )
        for version in versions.order_by("model__name", "number")
    ]
    if case.plan.has_record:
        return declared
    # Nothing was done to the recognisers, but the person should hear of one that names them.
    return [each for each in declared if each.membership == Status.TRAINED or each.is_near_miss]


def _search(case: Case) -> Search:
    search = Search.model_validate(case.search)
    later = Entry.objects.filter(action__in=(Action.PERSON_ENROLLED, Action.PERSON_PHOTOS_ADDED))
    if search.ledger_sequence is None:
        later = later.filter(at__date__gte=search.on)
    else:
        later = later.filter(sequence__gt=search.ledger_sequence)
    records = {json.loads(details)["person"] for details in later.values_list("details", flat=True)}
    photos = sum(
        max(0, each.details.photos_seen - search.training_photos_seen.get(each.name, 0))
        for each in TrainingSet.all()
        if each.name in search.training_sets
    )
    return search.model_copy(
        update={"records_since": len(records), "training_photos_since": photos}
    )


def _unasked(case: Case) -> list[str]:
    if case.plan.has_identifier or not case.plan.has_record:
        return []
    asked = set(case.tasks.values_list("system", flat=True))
    return [system for system in tasks.recognising_systems(case) if system not in asked]


def _cleared(task: Task) -> ClearedSystem:
    if not task.done_at:
        raise ConflictError(f"{task} has not confirmed its deletion.")
    fields = {
        name: getattr(task, name)
        for name in ("outcome", "confirmed_by", "records", "searched_by", "gaps")
    }
    fields["holds_training_photos"] = tasks.is_of_training_photos(task)
    fields["holds_checkpoints"] = tasks.is_of_checkpoints(task)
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
            is_checked=deployment.is_told_apart if deployment.is_build else None,
        )
        for deployment in running.order_by("name")
    ]


def check_wording(case: Case) -> None:
    """Call on a worker, since its fonts decide."""
    if outcomes.kept(case):
        return
    reports = list(case.reports.accepted())
    texts = _texts(case, reports)
    try:
        # Another name of theirs may have come to light since the review.
        for report in reports:
            check_reason_names_nobody(case, report.review.reason, "The auditor's reason")
        check_fonts({what: " ".join(lines) for what, lines in texts.items()})
    except InputError as error:
        raise ConflictError(f"The certificate of {case} could not be issued. {error}") from None


def _texts(case: Case, reports: list[AuditReport]) -> dict[str, list[str]]:
    """All that a certificate prints and that somebody typed, or that came out of their files."""
    declarations = [*case.plan.declarations, *planner.declarations_of(case)]
    exports = AuditExport.objects.filter(report__case=case).exclude(downloaded_at=None)
    people = [case.approved_by, *(r.review.auditor for r in reports), *(e.auditor for e in exports)]
    return {
        "the organisation's name": [Organisation.current().name],
        "a model's name": [model.name for model in RegisteredModel.objects.all()],
        "a deployment's name": [copy.name for copy in Deployment.objects.filter(retired_at=None)],
        "a site's name": case.plan.sites or [],
        "a system's name": [*map(str, case.tasks.all()), *tasks.standing_systems()],
        "a declaration's citation": [declaration.source for declaration in declarations],
        "a colleague's name": list(map(str, people)),
        "the auditor's reason": [r.review.reason for r in reports if r.review.is_exception],
        "a note on the erasure": [n for r in reports for n in (*r.warnings, *r.content.notes)],
    }
