"""What moves a request's deadline. Each is explicit, and on the ledger."""

from collections.abc import Sequence
from datetime import date, timedelta

from django.db.models import Min
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.deadlines import Regime, deadline, worded
from vestige.cases.models import Case, Channel
from vestige.core.errors import ConflictError
from vestige.ledger.actions import Action
from vestige.notices.letters import compose, notify
from vestige.notices.models import WITH_THE_DEADLINE, Kind, Notice, Notices
from vestige.workflow.step import Bulk, ReasonForm, step

DUE_SOON_DAYS = 7
EARLIER_REQUEST = "We now count from another request that you made about the same thing."


def due_of(requests: Sequence[Case], extended_on: date | None) -> date:
    """Of one person's requests the earliest deadline counts, whatever the law of each.

    An extension covers each request whose first deadline had not passed when it went out.
    """

    def own(case: Case) -> date:
        first, extended = (
            deadline(case.counts_from, Regime(case.regime), case.country, extended=is_so).due
            for is_so in (False, True)
        )
        days = [extended_on]
        days += [_first_sent(_extensions([case]))] * (case != requests[0])
        return extended if any(day and day <= first for day in days) else first

    return min(own(case) for case in requests if case.channel != Channel.SEARCH)


def extended_on(case: Case) -> date | None:
    """The day on which the notice of its extension, or a follower's copy, first went out."""
    if (first := _extensions([case]).first()) is None:
        return None
    return _first_sent(_extensions(case.with_followers()).filter(created_at__gte=first.created_at))


def extended_due(case: Case) -> date:
    return due_of(case.with_followers(), timezone.localdate())


def _extensions(cases: Sequence[Case]) -> Notices:
    return Notice.objects.filter(case__in=cases, kind=Kind.EXTENSION)


def _first_sent(notices: Notices) -> date | None:
    at = notices.aggregate(at=Min("sent_at"))["at"]
    return at and timezone.localdate(at)


def recount(case: Case, actor: User | None, reason: str) -> None:
    """Nothing else moves a deadline. Whoever has not been promised the new one is told it."""
    requests, before, was_extended = case.with_followers(), case.due, case.is_extended
    case.due = due_of(requests, extended_on(case))
    case.is_extended = case.due > due_of(requests, None)
    waiting = _extensions(requests).waiting()
    waiting.exclude(promises=case.due if case.is_extended else extended_due(case)).lapse()
    waiting.update(lapses_on=case.due + timedelta(1))
    senders = [each for each in requests if each == case or each.verified_at]
    for each in senders:
        _renew_acknowledgement(each, case.due)
    if case.due == before:
        return
    action = Action.DEADLINE_EXTENDED if case.is_extended > was_extended else Action.DEADLINE_MOVED
    case.log(action, actor, due=case.due.isoformat(), was=before.isoformat())
    for each in senders:
        each.notices.filter(kind=Kind.NEW_DEADLINE).exclude(promises=case.due).lapse()
        dated = each.notices.standing().filter(kind__in=WITH_THE_DEADLINE)
        # An acknowledgement that was just written again explains no other notice's date.
        told = dated.exclude(kind=Kind.ACKNOWLEDGEMENT).last() or dated.last()
        if not (told and told.promises == case.due):
            notify(each, Kind.NEW_DEADLINE, due=case.due, reason=reason)


def _renew_acknowledgement(case: Case, due: date) -> None:
    """One that has not gone out is written again, with the dates as they now are."""
    waiting = case.notices.waiting().filter(kind=Kind.ACKNOWLEDGEMENT)
    if any(notice.as_written != compose(case, Kind.ACKNOWLEDGEMENT, due=due) for notice in waiting):
        waiting.lapse()
        notify(case, Kind.ACKNOWLEDGEMENT, due=due)


@step(
    "extend",
    operation="extend_deadline",
    title="Extend the deadline",
    button="Extend and tell them",
    warning="You can extend once. It counts when this notice has gone out in time.",
    is_grave=False,
    done="The deadline moves once the notice has gone out.",
    form=ReasonForm,
    needs=[
        (
            lambda case: not (case.is_extended or _extensions([case]).standing()),
            "A request can be extended only once.",
        ),
        (
            lambda case: timezone.localdate() <= case.due,
            "The deadline has passed, so it can no longer be extended.",
        ),
    ],
    notice=Kind.EXTENSION,
    bulk=Bulk(
        "extend",
        "Extend the deadline",
        "Each can be extended once.",
        lambda case: f"Due on {worded(extended_due(case))}, once its notice has gone out.",
        ["reason"],
    ),
)
def extend(case: Case, actor: User, reason: str) -> None:
    """The deadline moves only when the notice has gone out, and only if that is in time."""
    case.log(Action.EXTENSION_DECIDED, actor, note=reason)
    notify(case, Kind.EXTENSION, reason=reason, until=extended_due(case))


def apply_extension(case: Case, actor: User | None) -> None:
    """Its notice has gone out, or the day on which it did has been corrected."""
    recount(case, actor, "This follows from the day on which we told you that we need more time.")
    if not case.is_extended:
        case.log(Action.EXTENSION_TOO_LATE)


def can_restart(case: Case) -> bool:
    """The CCPA allows no pause for proof of identity, and in the EU it is contested."""
    asked = case.notices.filter(kind=Kind.PROOF_NEEDED, sent_at__date__lte=case.due)
    return case.regime != Regime.CCPA and not case.verified_at and asked.exists()


def restart(case: Case, actor: User) -> None:
    if not can_restart(case):
        raise ConflictError(
            "The clock starts again only if we asked for proof of identity in time."
        )
    case.counts_from = timezone.localdate()
    recount(case, actor, "We count the time allowed from the day on which we had your proof.")
    case.log(Action.CLOCK_RESTARTED, actor, due=case.due.isoformat())
