"""Set an erasure going, and going again."""

from collections.abc import Collection, Mapping
from uuid import UUID

from django.db import transaction

from unlearning.face.settings import DEFAULT_METHOD
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases import traces
from vestige.cases.changes import locked, record
from vestige.cases.discovery import discover
from vestige.cases.models import Case, State
from vestige.cases.plan import Plan
from vestige.cases.traces import traces_of
from vestige.core.errors import ConflictError
from vestige.gallery.identifiers import keyed
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger.models import Entry
from vestige.provenance.near_misses import others_like
from vestige.provenance.record import Relation
from vestige.workflow import batches, provenance
from vestige.workflow.casework import identity, lookalikes, tasks
from vestige.workflow.casework.planner import (
    draft_plan,
    unplanned_holder,
    with_generator_method,
    with_method,
)
from vestige.workflow.moves import advance, changing

_RESUMES_AS = {
    State.REJECTED: State.ERASING,
    State.LOOKALIKE: State.FINALISING,
    State.PENDING: State.FINALISING,
}


def check_approvable(case: Case) -> None:
    if case.state != State.RECEIVED:
        raise ConflictError("This request has already been approved or closed.")
    identity.require_verified(case)
    if not needs_no_record(case):
        identity.require_matched(case)
    _check_not_held(case)


def needs_no_record(case: Case) -> bool:
    """A generator may draw somebody who was never enrolled."""
    if case.person_id or not case.generator_ids:
        return False
    taken = Case.objects.open().filter(pseudonym=case.claimed).exclude(pseudonym="")
    return not (traces.has_record(case) or taken.exists())


def approve(
    *,
    actor: User,
    case_id: UUID,
    policy: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
    model_exemption: str = "",
    kept_in: Collection[str] = (),
    kept_exemption: str = "",
    similar_are_others: bool = False,
) -> Case:
    actor.require(Duty.HANDLE_REQUESTS)
    check_approvable(case := Case.objects.get(id=case_id))
    _check_lookalikes(case)
    with changing(case_id) as case:
        check_approvable(case)
        if not case.person_id:
            traces_of(case).check_ruled(similar_are_others)
        plan = draft_plan(
            case, policy=policy, method=method, settings=settings, model_exemption=model_exemption
        )
        case.approved_by = actor
        if not plan.has_record:
            _open_record(case)
        _freeze(case, plan)
        entry = record(case, "request.approved", actor, policy=plan.policy, method=plan.method)
        lookalikes.enter_rulings(case, entry)
        if not plan.has_record:
            _enter_identifier(case, entry)
        tasks.keep(case, actor, kept_in, kept_exemption)
        tasks.add_standing(case)
    return case


def _check_not_held(case: Case) -> None:
    if case.hold:
        raise ConflictError("This request is on legal hold. Lift the hold first.")


def _check_lookalikes(case: Case) -> None:
    """Outside any transaction, since the search of a large gallery takes a while."""
    if lookalikes.can_decide(case) and (undecided := discover(case).undecided):
        raise ConflictError(
            f"Other records look like this person ({len(undecided)}). Decide on each of them first."
        )


def _open_record(case: Case) -> None:
    """An empty one, with a key for what the erasure makes. It goes as any other does."""
    case.pseudonym = case.claimed = case.claimed or keyed(f"\0request {case.id}")
    case.person_id = Person.objects.create(pseudonym=case.pseudonym).id
    Vault(case.person_id).create_key(case.pseudonym)


def _enter_identifier(case: Case, entry: Entry) -> None:
    """It was never enrolled, and is barred all the same. The officer has ruled out its likes."""
    if identifier := case.file.details().identifier:
        alike = others_like([identifier])[identifier].undecided
        enrolled = Person.objects.filter(pseudonym__in=alike).values_list("pseudonym", flat=True)
        provenance.add_spellings(entry, [identifier])
        provenance.add_rulings(entry, [(case.pseudonym, p) for p in enrolled], Relation.DIFFERENT)


def _freeze(case: Case, plan: Plan) -> None:
    case.frozen_plan, case.model_id = plan.model_dump(mode="json"), plan.model_id
    case.generator_id = plan.generators[0].model_id if plan.generators else None
    Person.objects.filter(id=case.record_id).update(state=Person.State.SEALED)
    lookalikes.join(case)
    case.is_restricted = False
    case.of_the_person().update(is_restricted=False)
    advance(case, State.SEALING)


def can_retry(case: Case) -> bool:
    return case.state in _RESUMES_AS or case.has_failed


def retry(*, actor: User, case_id: UUID, method: str = "") -> Case:
    """Go on after a rejection, a failed job, a look-alike, or a scan that found something."""
    actor.require(Duty.CARRY_OUT)
    _check_lookalikes(Case.objects.get(id=case_id))
    with changing(case_id) as case:
        if not can_retry(case):
            raise ConflictError("There is nothing to try again.")
        _check_not_held(case)
        state = _RESUMES_AS.get(State(case.state), State(case.state))
        if state == State.ERASING and method not in ("", method_in_use(case)):
            case.frozen_plan = _with_method(case, method).model_dump(mode="json")
        was_ruled_on = case.state == State.LOOKALIKE
        if _has_outgrown_plan(case):
            _plan_again(case)
        else:
            advance(case, state)
        entry = record(case, "request.retried", actor, method=method_in_use(case))
        if was_ruled_on:
            lookalikes.enter_rulings(case, entry)
    return case


def _has_outgrown_plan(case: Case) -> bool:
    if case.state == State.LOOKALIKE and any(r.their_photos() for r in case.lookalikes.all()):
        return True
    has_photos = Person.objects.filter(id=case.record_id, state=Person.State.SEALED).exists()
    return has_photos and unplanned_holder(case) is not None


def method_in_use(case: Case) -> str | None:
    return (
        case.plan.of_generator(case.generator_id).method if case.generator_id else case.plan.method
    )


def _with_method(case: Case, method: str) -> Plan:
    if case.generator_id:
        return with_generator_method(case.plan, case.generator_id, method)
    return with_method(case.plan, case.model, method, {}) if case.model else case.plan


def _plan_again(case: Case) -> None:
    """More of the person has turned up, which the plan and any candidate knew nothing of."""
    old = case.plan
    for report in case.reports.all():
        batches.drop(report.candidate)
    if old.method:
        _freeze(case, draft_plan(case, policy=old.policy, method=old.method, settings=old.settings))
    else:
        _freeze(case, draft_plan(case, model_exemption=old.model_exemption))
    tasks.start_over(case)
    tasks.add_standing(case)


@transaction.atomic
def assign(*, actor: User, case_id: UUID, assignee: User | None) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    if assignee and not assignee.may(Duty.HANDLE_REQUESTS):
        raise ConflictError("Only a data protection officer can be given a request.")
    case = locked(case_id)
    case.assignee = assignee
    case.save(update_fields=["assignee"])
    record(case, "request.assigned", actor, to=assignee.pk if assignee else None)
