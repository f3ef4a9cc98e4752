"""What people do to a request. Pages, the API and the demo all come through here."""

from collections.abc import Mapping
from datetime import date
from uuid import UUID

from django.conf import settings as django_settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from audits.findings import check_model_policy
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.face.settings import DEFAULT_METHOD, method_name, parse_settings
from vestige.accounts.models import Role, User
from vestige.cases import lookalikes
from vestige.cases.attachments import Contact, keep_contact
from vestige.cases.deadlines import Regime, check_received, deadline
from vestige.cases.discovery import discover
from vestige.cases.models import ErasureRequest, Lookalike
from vestige.cases.plans import DATA_ONLY, Declaration, Plan
from vestige.errors import ConflictError, UnknownSubjectError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.registry.models import RegisteredModel
from vestige.registry.services import live_standings, reject

State = ErasureRequest.State

_JOB_OF_STATE = {
    State.SEALING: Job.Kind.SEAL,
    State.ERASING: Job.Kind.ERASE,
    State.FINALISING: Job.Kind.FINALISE,
}
_RESUMES_AS = {
    State.REJECTED: State.ERASING,
    State.LOOKALIKE: State.FINALISING,
    State.PENDING: State.FINALISING,
}


@transaction.atomic
def file_request(
    *,
    actor: User | None,
    subject: str,
    received: date | None = None,
    regime: Regime = Regime.GDPR,
    country: str | None = None,
    contact: Contact | None = None,
) -> ErasureRequest:
    """The actor is None for an import, which whoever runs the installation makes."""
    if actor:
        actor.require(Role.DPO, "file a request")
    received = received or timezone.localdate()
    person = person_to_erase(subject, received)
    country = django_settings.COUNTRY if country is None else country
    try:
        case = ErasureRequest.objects.create(
            person_id=person.id,
            pseudonym=person.pseudonym,
            regime=regime,
            country=country,
            received=received,
            due=deadline(received, regime, country).due,
            filed_by=actor,
        )
    except IntegrityError:
        raise ConflictError("A request for that subject is already open.") from None
    if contact:
        keep_contact(case, contact)
    action = "request.filed" if actor else "request.imported"
    ledger.append(action, actor=actor, case_id=case.id, received=received.isoformat())
    return case


def person_to_erase(subject: str, received: date) -> Person:
    check_received(received, timezone.localdate())
    people = Person.objects.exclude(state=Person.State.ENROLLING)
    if person := people.filter(pseudonym=pseudonym_of(subject)).first():
        return person
    zeros = " A spreadsheet may have dropped its leading zeros." * subject.isdecimal()
    raise UnknownSubjectError(f"Unknown subject: nobody is enrolled under that identifier.{zeros}")


def draft_plan(
    case: ErasureRequest,
    *,
    policy: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
) -> Plan:
    """Find where the person is, and say what would be done. Changes nothing."""
    theirs = case.lookalikes.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE)
    records = Person.objects.filter(id__in=theirs.values("person_id")).values_list("id", flat=True)
    standings = live_standings(case.person_id, *records)
    holders = [standing.version for standing in standings if standing.may_hold_them]
    photos = list(Photo.objects.filter(person_id=case.person_id).order_by("id"))
    photos += [photo for record in theirs for photo in record.their_photos().order_by("id")]
    plan = Plan(
        policy=DATA_ONLY,
        declarations=[
            Declaration(
                model=standing.version.model.name,
                version=standing.version.number,
                sha256=standing.version.sha256,
                membership=standing.status,
                source=standing.source,
            )
            for standing in standings
        ],
        known_photos=[photo.id for photo in photos if not Use(photo.use).audit_only],
        probes=[photo.id for photo in photos if Use(photo.use).audit_only],
    )
    if not holders:
        if policy not in (None, DATA_ONLY):
            raise InputError("No model was trained on this person, so the policy is data_only.")
        return plan
    if len(holders) > 1:
        raise ConflictError(
            "More than one model may have been trained on this person, and a request erases "
            "from only one. Declare the models that were not."
        )
    if policy == DATA_ONLY:
        raise InputError(f"{holders[0]} may have been trained on this person: data_only is barred.")
    check_model_policy(policy := policy or "strict")
    _check_method(holders[0].model, method := method_name(method))
    return plan.model_copy(
        update={
            "policy": policy,
            "model_id": holders[0].model_id,
            "method": method,
            "settings": parse_settings(method, settings or {}).model_dump(mode="json"),
        }
    )


def _check_method(model: RegisteredModel, method: str) -> None:
    if model.obstacle:
        raise ConflictError(f"Nobody can be erased from {model}, because {model.obstacle}")
    if method == "retrain" and not model.base_sha256 and model.format != "state-dict":
        raise InputError(f"Retraining needs a base model, and {model} was registered without one.")


def approve(
    *,
    actor: User,
    case_id: UUID,
    identity_verified: bool,
    policy: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
) -> ErasureRequest:
    actor.require(Role.DPO, "approve a request")
    _check_lookalikes(case_id)
    with transaction.atomic():
        case = locked(case_id)
        if case.state != State.RECEIVED:
            raise ConflictError("This request has already been approved.")
        if not identity_verified:
            raise InputError("Confirm that the request comes from the person, or on their behalf.")
        plan = draft_plan(case, policy=policy, method=method, settings=settings)
        case.approved_by = actor
        _freeze(case, plan)
        ledger.append(
            "request.approved", actor=actor, case_id=case.id, policy=plan.policy, method=plan.method
        )
    return case


def _check_lookalikes(case_id: UUID) -> None:
    """Outside any transaction, since the search of a large gallery takes a while."""
    case = ErasureRequest.objects.get(id=case_id)
    if lookalikes.can_decide(case) and (undecided := discover(case).undecided):
        raise ConflictError(
            f"Other records look like this person ({len(undecided)}). Decide on each of them first."
        )


def _freeze(case: ErasureRequest, plan: Plan) -> None:
    case.frozen_plan, case.model_id = plan.model_dump(mode="json"), plan.model_id
    Person.objects.filter(id=case.person_id).update(state=Person.State.SEALED)
    lookalikes.join(case)
    advance(case, State.SEALING)


def can_retry(case: ErasureRequest) -> bool:
    job = case.jobs.last()
    return case.state in _RESUMES_AS or (job is not None and job.state == Job.State.FAILED)


def retry(*, actor: User, case_id: UUID) -> ErasureRequest:
    """Go on after a rejection, a failed job, a look-alike, or a scan that found something."""
    actor.require(Role.DPO, "try again")
    _check_lookalikes(case_id)
    with transaction.atomic():
        case = locked(case_id)
        if not can_retry(case):
            raise ConflictError("There is nothing to try again.")
        state = State(case.state)
        if state == State.LOOKALIKE and any(row.their_photos() for row in case.lookalikes.all()):
            _plan_again(case)
        else:
            advance(case, _RESUMES_AS.get(state, state))
        ledger.append("request.retried", actor=actor, case_id=case.id)
    return case


def _plan_again(case: ErasureRequest) -> None:
    """More of the person has turned up, which the audited candidate knew nothing of."""
    old = case.plan
    for report in case.reports.all():
        reject(report.candidate)
    if old.method:
        _freeze(case, draft_plan(case, policy=old.policy, method=old.method, settings=old.settings))
    else:
        _freeze(case, draft_plan(case))


def rescan_pending() -> None:
    """Scan again for each pending erasure whose day has come."""
    due = ErasureRequest.objects.filter(
        state=State.PENDING, pending_until__lte=timezone.localdate()
    )
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).state == State.PENDING:
                advance(case, State.FINALISING)


def locked(case_id: UUID) -> ErasureRequest:
    return ErasureRequest.objects.select_for_update().get(id=case_id)


def advance(case: ErasureRequest, state: ErasureRequest.State) -> None:
    """Save the case in its next state, and queue the work that the state stands for."""
    case.state = state
    case.save()
    if state in _JOB_OF_STATE:
        enqueue(case, _JOB_OF_STATE[state])
