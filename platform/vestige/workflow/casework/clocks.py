"""What moves a request's deadline. Each is explicit, and on the ledger."""

from datetime import date

from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.deadlines import Regime, deadline
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.step import Bulk, ReasonForm, step

DUE_SOON_DAYS = 7


def can_extend(case: Case) -> bool:
    return case.is_open and not case.is_extended and timezone.localdate() <= case.due


def extended_due(case: Case) -> date:
    return deadline(case.counts_from, Regime(case.regime), case.country, extended=True).due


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
            lambda case: not (case.is_extended or case.notices.filter(kind=Kind.EXTENSION)),
            "A request can be extended only once.",
        ),
        (can_extend, "The deadline has passed, so it can no longer be extended."),
    ],
    notice=Kind.EXTENSION,
    bulk=Bulk(
        "extend",
        "Extend the deadline",
        "Each can be extended once.",
        lambda case: f"Due on {extended_due(case)}, once its notice has gone out.",
        ["reason"],
    ),
)
def extend(case: Case, actor: User, reason: str) -> None:
    """The deadline moves only when the notice has gone out, and only if that is in time."""
    case.log("extension.decided", actor, note=reason)
    notify(case, Kind.EXTENSION, reason=reason, until=extended_due(case))


def apply_extension(case: Case) -> None:
    if can_extend(case):
        case.due, case.is_extended = extended_due(case), True
        case.log("deadline.extended", due=case.due.isoformat())
    elif case.is_open:
        case.log("extension.too_late")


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
    _recount(case)
    case.log("clock.restarted", actor, due=case.due.isoformat())


def take_earlier_clock(case: Case, other: Case) -> None:
    """Of two requests by one person, the earlier deadline counts, whatever the law of each."""
    earliest = min(case.due, other.due)
    if other.counts_from < case.counts_from:
        case.counts_from = other.counts_from
        _recount(case)
    case.due = min(case.due, earliest)


def _recount(case: Case) -> None:
    regime = Regime(case.regime)
    case.due = deadline(case.counts_from, regime, case.country, extended=case.is_extended).due
