"""Merge two requests by one person. The sender of each keeps their deadline and their answer."""

import json
from dataclasses import dataclass
from datetime import date

from django import forms
from django.db import transaction
from django.db.models import Q

from vestige.accounts.models import User
from vestige.cases.models import Case, Cases, State
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.handling import attachments, clocks, holds
from vestige.workflow.casework.matching import records
from vestige.workflow.casework.systems import tasks
from vestige.workflow.moves import changing
from vestige.workflow.step import NOT_HELD, UNAPPROVED, StepForm, step

_NO_ORIGINAL = "That is no open request by the same person."


def alike(case: Case) -> Cases:
    """Open requests with its identifier or, if it gives none, with its name and address."""
    same = Q(claimed=case.claimed)
    if not case.claimed:
        same = Q(name_key=case.name_key, email_key=case.email_key) & ~Q(name_key="")
        same &= ~Q(email_key="")
    return Case.objects.open().filter(same).exclude(id=case.id).order_by("filed_at")


def obstacle(case: Case, staying: Case) -> str:
    """Why they may not be merged. Nobody unconfirmed may learn of another's request, or end it."""
    if case.verified_at and not staying.verified_at:
        return (
            f"Nobody has confirmed who made {staying}, and its sender could withdraw it. "
            "Confirm them first, or carry on with this request."
        )
    is_one_mailbox = case.email_key and case.email_key == staying.email_key
    is_a_systems = (
        staying.filed_by and staying.filed_by.is_system and staying.filed_by != case.filed_by
    )
    if not case.verified_at and (not is_one_mailbox or (is_a_systems and not staying.verified_at)):
        return (
            f"Confirm who made {case} first. Until then, nothing shows that it is by the same "
            f"person as {staying}, and its sender must not learn of that request."
        )
    return ""


def originals(case: Case) -> list[Case]:
    """The open requests into which it may be merged."""
    return [other for other in alike(case) if not obstacle(case, other.dealt_with_under)]


@dataclass(frozen=True)
class Merger:
    """What would come of merging a request into `staying`."""

    staying: Case
    due: date
    obstacle: str


def foresee(case: Case, original: Case) -> Merger:
    staying = original.dealt_with_under
    requests = [*staying.with_followers(), *case.with_followers()]
    due = clocks.due_of(requests, clocks.extended_on(staying))
    return Merger(staying, due, obstacle(case, staying))


class DuplicateForm(StepForm):
    original = forms.ModelChoiceField(
        Case.objects.none(), label="The request that stays open", empty_label=None
    )

    def fit(self, case: Case) -> None:
        self.offer("original", alike(case))
        self.initial["original"] = next(iter(originals(case)), None)

    def clean_original(self) -> Case:
        original: Case = self.cleaned_data["original"]
        if self.case and (why := obstacle(self.case, original.dealt_with_under)):
            raise forms.ValidationError(why)
        return original


@step(
    "duplicate",
    operation="close_as_duplicate",
    title="Merge it into another request",
    button="Merge the requests",
    warning="Its sender is told, and will get the outcome. To undo this, open it again.",
    done="The requests are merged.",
    template="cases/merge.html",
    form=DuplicateForm,
    needs=[UNAPPROVED, NOT_HELD, (lambda case: alike(case).exists(), _NO_ORIGINAL)],
    notice=Kind.DUPLICATE,
)
def merge(case: Case, actor: User, original: Case) -> None:
    """Neither takes the other's proof of identity."""
    with changing(original.dealt_with_under.id) as staying:
        if not alike(case).filter(id=original.id).exists():
            raise ConflictError(_NO_ORIGINAL)
        if why := obstacle(case, staying):
            raise ConflictError(why)
        staying.check_covers(case)
        case.duplicate_of = original
        closing.close(case, State.DUPLICATE)
        staying.log(Action.REQUEST_REPEATED, actor, by=case.reference)
        handed = json.dumps(_hand_over(case, staying, actor))
        case.log(Action.REQUEST_DUPLICATE, actor, of=original.reference, handed=handed)
        due = clocks.due_of(staying.with_followers(), clocks.extended_on(staying))
        notify(case, Kind.DUPLICATE, original=staying.reference, due=due)
        for follower in case.with_followers()[1:]:
            notify(follower, Kind.DUPLICATE, original=staying.reference, due=due)
        if staying.hold:
            holds.tell_of_hold(staying, case.with_followers())
        clocks.recount(staying, actor, clocks.EARLIER_REQUEST)
    closing.let_go(case)


def _hand_over(case: Case, staying: Case, actor: User) -> dict[str, list[str]]:
    """Its record, its tasks and the photos that were sent with it. It names the last two."""
    handed = {"tasks": list(case.tasks.values_list("system", flat=True)), "photos": []}
    person = case.person_id and Person.objects.filter(id=case.person_id).first()
    if person and not staying.person_id:
        records.match(staying, person)
    for task in case.tasks.exclude(system__in=staying.tasks.values("system")):
        tasks.add.check(staying)
        tasks.add.act(staying, actor, system=task.system)
    case.tasks.all().delete()
    if not attachments.takes_files_now(staying):
        # Its scan has begun, and may already have passed this request by.
        transaction.on_commit(case.evidence.destroy)
    elif photos := staying.evidence.take_photos(case.evidence):
        staying.log(Action.PHOTOS_ADDED, actor, photos=len(photos))
        handed["photos"] = photos
    return handed
