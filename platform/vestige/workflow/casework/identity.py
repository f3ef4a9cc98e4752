"""Confirm who is asking. A mailed code shows only that they can read a mailbox."""

from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils import timezone

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.gallery.identifiers import checked_identifier, pseudonym_of
from vestige.workflow.casework import clocks
from vestige.workflow.casework.filing import find_person
from vestige.workflow.moves import changing


def can_verify(case: Case) -> bool:
    """Until a record is matched, another identifier may be tried."""
    return case.state == State.RECEIVED and not (case.verified_at and case.person_id)


def verify(
    *,
    actor: User,
    case_id: UUID,
    proof: str,
    identifier: str = "",
    agent_is_authorised: bool = False,
    restart_clock: bool = False,
    note: str = "",
) -> Case:
    """The requester is, or acts for, whoever has that identifier. Their record is then matched."""
    actor.require(Duty.HANDLE_REQUESTS if restart_clock else Duty.FILE_REQUESTS)
    with changing(case_id) as case:
        case.check_may_speak_for(actor)
        if not can_verify(case):
            raise ConflictError("Their identity has already been confirmed.")
        if case.by_agent and not agent_is_authorised:
            raise InputError("Confirm that the agent has the person's authority.")
        if restart_clock:
            clocks.restart(case, actor)
        case.verified_at, case.proof = timezone.now(), proof
        if identifier and not case.person_id:
            identifier = checked_identifier(identifier)
            case.claimed = pseudonym_of(identifier)
            case.file.keep(case.file.details().model_copy(update={"identifier": identifier}))
            _match(case, identifier)
        record(case, "identity.confirmed", actor, note=note, proof=proof)
    return case


def _match(case: Case, identifier: str) -> None:
    """It stays unmatched if there is no such record, or another request has it."""
    if (person := find_person(identifier)) is None:
        return
    try:
        with transaction.atomic():
            Case.objects.filter(id=case.id).update(pseudonym=person.pseudonym)
    except IntegrityError:
        return
    case.person_id, case.pseudonym = person.id, person.pseudonym


def require_verified(case: Case) -> None:
    if not case.verified_at:
        raise ConflictError("Confirm who made the request first.")


def require_matched(case: Case) -> UUID:
    require_verified(case)
    return case.record_id
