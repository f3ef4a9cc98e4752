"""Refuse, withdraw or close a request."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.deadlines import worded
from vestige.cases.law import REFUSALS, Objection, offer_grounds
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import ON_THE_WAY, Kind, Notice
from vestige.registry.models import Deployment
from vestige.workflow.casework.endings import reopening
from vestige.workflow.casework.endings.purging import purge_day
from vestige.workflow.casework.matching import records, wrong_person
from vestige.workflow.moves import changing
from vestige.workflow.step import NOT_HELD, UNAPPROVED, Bulk, NoteForm, ReasonForm, step

CLOSING = {
    "button": "Close the request",
    "warning": "The person is told, and any photos that they sent are destroyed.",
    "done": "Closed.",
}


def closed_along(case: Case) -> list[str]:
    return [
        f"This also ends {each}, which was merged into it and arrived on {worded(each.received)}."
        for each in case.with_followers()[1:]
    ]


class RefusalForm(ReasonForm):
    field_order = ["ground"]
    ground = Choice(choices=REFUSALS)

    def fit(self, case: Case) -> None:
        proved = {key: label for key, label in REFUSALS.items() if key != Objection.UNPROVED}
        self.fields["ground"] = Choice(
            label="Ground",
            choices=proved if case.verified_at else Objection,
            help_text="" if case.verified_at else "Other grounds need their identity confirmed.",
        )
        offer_grounds(self.fields["ground"], case.regime)


def _check_ground(case: Case, ground: str) -> None:
    # Any other ground would tell a stranger that we hold the person's data.
    if ground not in Objection.values and not case.verified_at:
        raise ConflictError("Confirm who made the request first.")
    if ground == Objection.UNPROVED and case.verified_at:
        raise ConflictError("Their identity has been confirmed, so that ground does not apply.")


def _refused_as_unproved(case: Case) -> str:
    _check_ground(case, Objection.UNPROVED)
    return "Refused, and they are told."


@step(
    "refuse",
    operation="refuse_request",
    title="Refuse the request",
    **CLOSING | {"button": "Refuse"},
    form=RefusalForm,
    needs=[UNAPPROVED],
    notice=Kind.REFUSAL,
    effects=closed_along,
    bulk=Bulk(
        "unproved",
        "Refuse: identity not confirmed",
        "Each person is told, and any photos that they sent are destroyed.",
        _refused_as_unproved,
        ["reason"],
        {"ground": Objection.UNPROVED.value},
    ),
)
def refuse(case: Case, actor: User, ground: str, reason: str) -> None:
    _check_ground(case, ground)
    case.refusal = ground
    end_unerased(case, State.REFUSED)
    case.log(Action.REQUEST_REFUSED, actor, note=reason, ground=ground)
    notify(case, Kind.REFUSAL, ground=REFUSALS[ground], reason=reason)


@step(
    "withdraw",
    operation="withdraw_request",
    title="Record a withdrawal",
    **CLOSING,
    form=NoteForm,
    needs=[
        *(UNAPPROVED, NOT_HELD),
        # Release 0.1.0 let a confirmed request be merged into one that was not.
        (
            lambda case: case.verified_at or not any(f.verified_at for f in case.with_followers()),
            "Confirm who made the request first.",
        ),
    ],
    duty=Duty.FILE_REQUESTS,
    scope=Scope.FILE_REQUESTS,
    notice=Kind.WITHDRAWAL,
    effects=closed_along,
)
def withdraw(case: Case, actor: User | None, note: str = "") -> None:
    """A connected system withdraws only its own. Others that were merged into it go on."""
    end_unerased(case, State.WITHDRAWN)
    case.log(Action.REQUEST_WITHDRAWN, actor, note=note)
    if actor and actor.is_system:
        for other in Case.objects.filter(duplicate_of=case).exclude(filed_by=actor):
            with changing(other.id, may_be_closed=True) as other:
                reopening.reopen.act(other, actor, "The other request was withdrawn by its sender.")
    notify(case, Kind.WITHDRAWAL)


def end_unerased(case: Case, state: State) -> None:
    wrong_person.keep_doubt(case)
    close(case, state)
    let_go(case)


def close(case: Case, state: State) -> None:
    case.move_to(state)
    case.hold, case.hold_until = "", None
    stop_clock(case)
    case.save()
    wind_up(case)


def let_go(case: Case) -> None:
    """Of what it had gathered for an erasure that it will not now make."""
    case.lookalikes.all().delete()
    records.drop_opened(case)
    transaction.on_commit(case.evidence.destroy_photos)


def wind_up(case: Case) -> None:
    """Its followers keep their details as long as it does, and nobody is sent old news."""
    requests = Case.objects.filter(id__in=[each.id for each in case.with_followers()])
    requests.filter(is_purged=False).update(purge_on=case.purge_on)
    outdated = Q(kind__in=ON_THE_WAY) | Q(kind=Kind.RESTRICTION, case__is_restricted=False)
    if not Deployment.behind().exists():
        outdated |= Q(kind=Kind.NEW_MODEL)
    Notice.objects.filter(outdated, case__in=requests).lapse()


def stop_clock(case: Case) -> None:
    case.closed_at = timezone.now()
    case.purge_on = purge_day()
