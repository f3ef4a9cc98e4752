"""The ends of a request, and the shedding of its details afterwards."""

from datetime import timedelta

from django import forms
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.discovery import discover, files_not_compared, unsearched_photos
from vestige.cases.law import REFUSALS, Objection, offer_grounds
from vestige.cases.models import Case, State
from vestige.cases.traces import has_record, traces_of
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice
from vestige.gallery import vectors
from vestige.notices.letters import notify
from vestige.notices.models import ON_THE_WAY, Kind, Notice
from vestige.organisation.models import Organisation
from vestige.recovery import journal
from vestige.registry.models import Deployment
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework import enquiries, lookalikes, outcomes, records, search
from vestige.workflow.sets import censuses, unread
from vestige.workflow.step import (
    NOT_HELD,
    NOT_SEARCHING,
    UNAPPROVED,
    VERIFIED,
    Bulk,
    NoteForm,
    ReasonForm,
    StepForm,
    step,
)

_CLOSING = {
    "button": "Close the request",
    "warning": "This closes the request for good, and the person is told.",
    "done": "Closed.",
}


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
    **_CLOSING | {"button": "Refuse"},
    form=RefusalForm,
    needs=[UNAPPROVED],
    notice=Kind.REFUSAL,
    bulk=Bulk(
        "unproved",
        "Refuse: identity not confirmed",
        "This closes them for good.",
        _refused_as_unproved,
        ["reason"],
        {"ground": Objection.UNPROVED.value},
    ),
)
def refuse(case: Case, actor: User, ground: str, reason: str) -> None:
    _check_ground(case, ground)
    case.refusal = ground
    _end_unerased(case, State.REFUSED)
    case.log("request.refused", actor, note=reason, ground=ground)
    notify(case, Kind.REFUSAL, ground=REFUSALS[ground], reason=reason)


@step(
    "withdraw",
    operation="withdraw_request",
    title="Record a withdrawal",
    **_CLOSING,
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
)
def withdraw(case: Case, actor: User | None, note: str = "") -> None:
    _end_unerased(case, State.WITHDRAWN)
    case.log("request.withdrawn", actor, note=note)
    notify(case, Kind.WITHDRAWAL)


class SimilarForm(StepForm):
    similar_are_others = forms.BooleanField(
        label="I have checked whatever is spelt almost like their details, and it is not them",
        required=False,
    )

    def fit(self, case: Case) -> None:
        super().fit(case)
        if not case.person_id and (found := "; ".join(traces_of(case).doubts)):
            self.fields["similar_are_others"].help_text = f"Vestige has {found}."


class NoRecordForm(NoteForm, SimilarForm, search.WhereForm):
    pass


def _look_once_more(
    case: Case, similar_are_others: bool = False, note: str = "", site: str = ""
) -> None:
    for each in TrainingSet.all():
        censuses.check_unchanged(each, with_faces=bool(case.evidence.photo_count()))
    if unsearched_photos(case):
        raise ConflictError(
            "They sent a photo that has not been searched with. Look for them first."
        )
    if lookalikes.can_decide(case) and (undecided := discover(case).undecided):
        raise ConflictError(f"Their photo is like others ({len(undecided)}). Decide on each first.")
    if identifier := case.file.details().identifier:
        enquiries.check_none_lists(identifier, site, similar_are_others=similar_are_others)


def places_searched(case: Case, site: str = "") -> str:
    """For the letter. It follows from what `close_as_not_found` checks."""
    details, sent = case.file.details(), case.evidence.searched().values()
    own = "our face recognition system, and the lists of whom our models were trained on"
    lines = [f"By the details that you gave: {own}."]
    names = ", ".join(each.name for each in TrainingSet.all())
    lines += [f"By those details too, our training photos: {names}."] * bool(names)
    if unknown := sum(map(unread.count_unknown, TrainingSet.all())):
        lines.append(f"Files among our training photos that we could not read: {unknown}.")
    systems = [s.name for s in enquiries.askable(site)]
    if details.identifier and systems:
        lines.append(f"By your identifier: {', '.join(systems)}.")
    if faces := sum(bool(each.faces) for each in sent):
        where = "our face recognition system" + " and our training photos" * bool(names)
        lines.append(
            f"By face, with the photos that you sent ({faces}): {where}. "
            "This can miss a poor photo."
        )
        with vectors.open_store() as store:
            passed_over = files_not_compared(case, Index.all(store))
        lines += [f"Training photos that could not be compared: {passed_over}."] * bool(passed_over)
    elif sent:
        lines.append("We saw no face in the photos that you sent, so we did not search by face.")
    else:
        lines.append("We did not search by face. We can, if you ask again and send a photo.")
    return outcomes.listed(lines)


@step(
    "not-found",
    title="Close it: no record found",
    intro="Look first in any system that Vestige cannot search. The notice says where it looked.",
    **_CLOSING,
    form=NoRecordForm,
    needs=[
        *(UNAPPROVED, VERIFIED, NOT_HELD, NOT_SEARCHING),
        (
            lambda case: not case.generator_ids,
            "It names an image generator, which needs no record.",
        ),
        (lambda case: not has_record(case), "There is a record under their identifier."),
        (
            lambda case: not case.file.is_lost,
            "A restore lost this request's details, so nothing can be looked for. Confirm their "
            "identity again, with their identifier.",
        ),
    ],
    notice=Kind.NOT_FOUND,
    prepare=_look_once_more,
)
def close_as_not_found(
    case: Case, actor: User, similar_are_others: bool = False, note: str = "", site: str = ""
) -> None:
    if (traces := traces_of(case)).are_theirs:
        holder = (
            next(iter(traces.training_sets), None)
            or f"{traces.trained[0]} was trained on them, so it"
        )
        raise ConflictError(f"{holder} holds them. Look for them, so that they can be erased.")
    if unsearched_photos(case):
        raise ConflictError("They have just sent another photo. Look for them again.")
    traces.check_ruled(similar_are_others)
    _end_unerased(case, State.NOT_FOUND)
    case.log("request.not_found", actor, note=note, ruled_out=len(traces.doubts))
    notify(case, Kind.NOT_FOUND, places=places_searched(case, site))


def _end_unerased(case: Case, state: State) -> None:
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
    requests.filter(is_shed=False).update(shed_on=case.shed_on)
    outdated = Q(kind__in=ON_THE_WAY) | Q(kind=Kind.RESTRICTION, case__is_restricted=False)
    if not Deployment.behind().exists():
        outdated |= Q(kind=Kind.NEW_MODEL)
    Notice.objects.filter(outdated, case__in=requests).lapse()


def stop_clock(case: Case) -> None:
    case.closed_at = timezone.now()
    case.shed_on = timezone.localdate() + timedelta(days=Organisation.current().details_days)


def shed_due() -> None:
    """It waits while they are yet to be told something: of a restriction's end, or an outcome."""
    due = Case.objects.filter(is_shed=False, shed_on__lte=timezone.localdate(), is_restricted=False)
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            case = Case.objects.locked(case_id)
            if case.is_shed or case.dealt_with_under.is_open:
                continue
            case.evidence.destroy()
            Notes(case.id).destroy()
            case.file.destroy()
            case.is_shed, case.claimed, case.name_key, case.email_key = True, case.pseudonym, "", ""
            case.sender_key = ""
            case.name_words.all().delete()
            journal.drop_search_keys(case)
            case.save()
            unsent, _ = case.notices.filter(sent_at=None).delete()
            case.log("details.shed", notices_unsent=unsent)
