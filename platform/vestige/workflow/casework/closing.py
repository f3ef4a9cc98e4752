"""The ends of a request, and the shedding of its details afterwards."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.case_file import CaseFile
from vestige.cases.changes import locked, record
from vestige.cases.evidence import Evidence
from vestige.cases.law import REFUSALS, Objection
from vestige.cases.models import Case, State
from vestige.cases.traces import has_record, traces_of
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.organisation.models import Organisation
from vestige.workflow.casework import clocks, connector_tasks, identity
from vestige.workflow.moves import changing


def refuse(*, actor: User, case_id: UUID, ground: str, reason: str) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        # Any other ground would tell a stranger that we hold the person's data.
        if ground not in Objection.values:
            identity.require_verified(case)
        elif ground == Objection.UNPROVED and case.verified_at:
            raise ConflictError("Their identity has been confirmed, so that ground does not apply.")
        case.refusal = ground
        _end_unerased(case, State.REFUSED)
        record(case, "request.refused", actor, note=reason, ground=ground)
        notify(case, Kind.REFUSAL, ground=REFUSALS[ground], reason=reason)


def withdraw(*, actor: User | None, case_id: UUID, note: str = "") -> None:
    """The actor is None for the person themselves."""
    if actor:
        actor.require(Duty.FILE_REQUESTS)
    with changing(case_id) as case:
        case.check_may_speak_for(actor)
        _end_unerased(case, State.WITHDRAWN)
        record(case, "request.withdrawn", actor, note=note)
        notify(case, Kind.WITHDRAWAL)


def close_as_not_found(
    *, actor: User, case_id: UUID, note: str = "", similar_are_others: bool = False
) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    if identifier := CaseFile(case_id).details().identifier:
        connector_tasks.check_none_lists(identifier, similar_are_others=similar_are_others)
    with changing(case_id) as case:
        identity.require_verified(case)
        if case.generator_ids:
            raise ConflictError("It names an image generator, which needs no record.")
        if has_record(case):
            raise ConflictError("There is a record under their identifier.")
        if (traces := traces_of(case)).trained:
            raise ConflictError(
                f"{traces.trained[0]} was trained on them. Enrol photos of them under their "
                "identifier, so that they can be erased from it."
            )
        traces.check_ruled(similar_are_others)
        _end_unerased(case, State.NOT_FOUND)
        record(case, "request.not_found", actor, note=note, ruled_out=len(traces.doubts))
        notify(case, Kind.NOT_FOUND)


def originals(case: Case) -> QuerySet[Case]:
    """Open requests that this one may repeat. Only the person may learn that there are any."""
    if not case.claimed:
        return Case.objects.none()
    others = case.related().open().filter(claimed=case.claimed)
    if case.verified_at:
        return others
    return others.filter(email_key=case.email_key).exclude(email_key="")


def close_as_duplicate(*, actor: User, case_id: UUID, original: Case) -> None:
    """Neither takes the other's proof of identity."""
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        if not originals(case).filter(id=original.id).exists():
            raise ConflictError("That is no open request by the same person.")
        _end_unerased(case, State.DUPLICATE)
        case.duplicate_of = original
        with changing(original.joined_to_id or original.id) as staying:
            staying.check_covers(case)
            clocks.take_earlier_clock(staying, case)
            record(staying, "request.repeated", actor, by=case.reference)
        record(case, "request.duplicate", actor, of=original.reference)
        notify(case, Kind.DUPLICATE, original=original.reference)


def _end_unerased(case: Case, state: State) -> None:
    if case.state != State.RECEIVED:
        raise ConflictError("The erasure has begun, and cannot be undone.")
    if case.hold and state != State.REFUSED:
        raise ConflictError("This request is on hold, and cannot be closed yet.")
    case.state, case.hold, case.hold_until = state, "", None
    case.lookalikes.all().delete()
    stop_clock(case)
    transaction.on_commit(Evidence(case.id).destroy_photos)


def stop_clock(case: Case) -> None:
    case.closed_at = timezone.now()
    case.shed_on = timezone.localdate() + timedelta(days=Organisation.current().details_days)


def shed_due() -> None:
    """A restriction delays it, because the person must be told before that is lifted."""
    due = Case.objects.filter(is_shed=False, shed_on__lte=timezone.localdate(), is_restricted=False)
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).is_shed:
                continue
            Evidence(case.id).destroy()
            Notes(case.id).destroy()
            case.file.destroy()
            case.is_shed, case.claimed, case.name_key, case.email_key = True, case.pseudonym, "", ""
            case.sender_key = ""
            case.save()
            unsent, _ = case.notices.filter(sent_at=None).delete()
            record(case, "details.shed", notices_unsent=unsent)
