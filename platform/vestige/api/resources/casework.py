"""An officer's work on a request: its plan and approval, look-alikes, notices and files."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404, HttpResponseBase
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Duty, Scope
from vestige.api.inputs import Body, Day, Paged, Query, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources.requests import CASE, case_for
from vestige.cases import plan as plans
from vestige.cases.discovery import Candidate, discover
from vestige.cases.evidence import Attachment
from vestige.cases.models import Case, Lookalike
from vestige.core.errors import ConflictError
from vestige.kinds.recogniser_forecast import advice
from vestige.ledger.actions import Action
from vestige.notices import models as notices
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework import delivery
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import comparisons, lookalikes, wrong_person
from vestige.workflow.casework.overview import lineage, timeline
from vestige.workflow.casework.planning import approval, planner
from vestige.workflow.casework.systems import tasks

routes = Routes("Casework")
NoticeKind = Annotated[str, one_of(notices.Kind)]
_LOOKALIKE = f"{CASE}look-alikes/<uuid:person_id>/"
_MOST_SHOWN = 50


class Timeline(BaseModel):
    results: list[timeline.TimelineEntry] = Field(
        description="A `note` needs the scope `comments`."
    )


class Choices(Query):
    """As for an approval."""

    policy: str | None = None
    method: str | None = None


class Proposal(BaseModel):
    plan: plans.Plan
    is_frozen: bool
    outside_systems: list[str]
    forecast: dict[UUID, list[plans.Outlook]] = Field(
        description="By model, until the approval: which required findings can pass."
    )
    cost: dict[UUID, plans.Cost] = Field(
        description="By generator, until the approval: the memory and time that it needs."
    )
    advice: dict[UUID, str] = Field(
        description="By recogniser, until the approval: the advised method, or `replace`."
    )


class Match(BaseModel):
    person_id: UUID
    identifier: str | None
    same_face: list[UUID]
    same_photo: list[UUID]
    in_background: list[UUID] = Field(description="Photos in which a lesser face is alike.")
    has_like_identifier: bool
    has_like_template: bool
    training_set: str | None = Field(description="Its name, if this is somebody in one.")
    verdict: Lookalike.Verdict | None = Field(description="Null while it is undecided.")


class Matches(BaseModel):
    results: list[Match]


class Faces(BaseModel):
    """Small JPEGs as data URLs, by the photo's id."""

    own: dict[UUID, str]
    theirs: dict[UUID, str]


class SentFaces(BaseModel):
    """Small JPEGs as data URLs, by the photo's id."""

    sent: dict[UUID, str]
    record: dict[UUID, str]
    doubt: str | None = Field(description="While there is one, the request cannot be approved.")


class MatchDecision(Body):
    verdict: Lookalike.Verdict
    photos: list[UUID] = Field(default=[], description="For `some_photos`: those of the person.")


class Notice(Resource):
    id: UUID
    kind: NoticeKind
    created_at: datetime
    sent_at: datetime | None
    is_by_hand: bool
    is_withdrawn: bool = Field(description="If so, do not send it: it is no longer true.")
    letter: notices.Letter | None = Field(description="With any postscript that it needs today.")


class Posted(Query):
    on: Day | None = Field(default=None, description="The day on which it went. Default: today.")


class Attachments(BaseModel):
    results: list[Attachment]


@routes.get(f"{CASE}timeline/", Scope.READ_REQUESTS, gives=Timeline)
def get_timeline(call: Call, request_id: UUID) -> Timeline:
    """Read a request's history, in words"""
    call.user.require(Duty.READ)
    events = timeline.events(
        case_for(call, request_id),
        with_notes=call.may(Scope.COMMENTS),
        with_names=call.may(Scope.HANDLE_REQUESTS),
    )
    return Timeline(results=events)


@routes.get(f"{CASE}plan/", Scope.APPROVE_REQUESTS, gives=Proposal)
def get_plan(call: Call, request_id: UUID, query: Choices) -> Proposal:
    """Say what an approval would do, or what it froze"""
    if (case := case_for(call, request_id)).frozen_plan:
        plan, systems = case.plan, [task.system for task in case.tasks.order_by("system")]
    else:
        approval.approve.check(case)
        plan = planner.draft_plan(case, **query.model_dump(exclude_none=True))
        systems = tasks.systems_for(case) * plan.has_identifier
    open_to_choice = [] if case.frozen_plan else plan.erasures
    return Proposal(
        plan=plan,
        is_frozen=bool(case.frozen_plan),
        outside_systems=systems,
        forecast={e.model_id: planner.forecast_of(case, plan, e) for e in open_to_choice},
        cost={} if case.frozen_plan else planner.costs_of(plan),
        advice={
            model.id: advice(case, plan, model)
            for model in RegisteredModel.objects.recognisers().filter(
                id__in=[each.model_id for each in open_to_choice]
            )
        },
    )


@routes.get(f"{CASE}look-alikes/", Scope.HANDLE_REQUESTS, gives=Matches)
def list_lookalikes(call: Call, request_id: UUID) -> Matches:
    """Search for the person in other records"""
    found = discover(case := _deciding(call, request_id))
    verdicts = dict(case.lookalikes.values_list("person_id", "verdict"))
    undecided = {candidate.id for candidate in found.undecided}
    matches = [
        Match(
            person_id=each.id,
            identifier=each.identifier,
            in_background=sorted(each.in_background),
            has_like_template=each.has_like_template,
            training_set=each.training_set or None,
            same_face=sorted(each.same_face),
            same_photo=sorted(each.same_photo),
            has_like_identifier=each.has_like_identifier,
            verdict=None if each.id in undecided else verdicts[each.id],
        )
        for each in found.candidates
    ]
    return Matches(results=matches)


@routes.post(f"{_LOOKALIKE}faces/", Scope.HANDLE_REQUESTS, gives=Faces, has_key=False)
def view_lookalike(call: Call, request_id: UUID, person_id: UUID) -> Faces:
    """See the photos of both records

    Each viewing goes on the ledger.
    """
    case = _deciding(call, request_id)
    candidate = _candidate(case, person_id)
    case.log(Action.FACES_VIEWED, call.user, shown="a look-alike")
    return Faces(
        own=comparisons.of_the_person(case, _MOST_SHOWN),
        theirs=comparisons.of_candidate(candidate, _MOST_SHOWN),
    )


@routes.post(f"{CASE}same-face/faces/", Scope.HANDLE_REQUESTS, gives=SentFaces, has_key=False)
def view_sent_photos(call: Call, request_id: UUID) -> SentFaces:
    """See the photos that were sent, and those of the matched record

    Each viewing goes on the ledger.
    """
    wrong_person.confirm_photos.check(case := case_for(call, request_id))
    case.log(Action.FACES_VIEWED, call.user, shown="the photos that were sent, and the record's")
    return SentFaces(
        sent=comparisons.sent(case),
        record=comparisons.of_the_record(case, _MOST_SHOWN),
        doubt=wrong_person.photo_doubt(case) or None,
    )


@routes.post(f"{_LOOKALIKE}decide/", Scope.HANDLE_REQUESTS)
def decide_lookalike(call: Call, request_id: UUID, person_id: UUID, body: MatchDecision) -> None:
    """Say whose record a look-alike is"""
    case = case_for(call, request_id)
    lookalikes.decide(actor=call.user, case_id=case.id, person_id=person_id, **dict(body))


@routes.get(f"{CASE}notices/", Scope.HANDLE_REQUESTS, gives=Notice, order="created_at")
def list_notices(call: Call, request_id: UUID, query: Paged) -> QuerySet[notices.Notice]:
    """List a request's notices"""
    return case_for(call, request_id).notices.all()


@routes.post("notices/<uuid:notice_id>/sent/", Scope.HANDLE_REQUESTS)
def mark_notice_sent(call: Call, notice_id: UUID, query: Posted) -> None:
    """Note that you have sent a notice yourself, or correct the day on which you did"""
    notice = get_object_or_404(notices.Notice, id=notice_id)
    delivery.mark_sent(actor=call.user, notice_id=notice.id, sent_on=query.on)


@routes.get(f"{CASE}attachments/", Scope.HANDLE_REQUESTS, gives=Attachments)
def list_attachments(call: Call, request_id: UUID) -> Attachments:
    """List a request's attachments"""
    return Attachments(results=case_for(call, request_id).evidence.attachments())


@routes.get(
    f"{CASE}attachments/<uuid:attachment_id>/",
    Scope.HANDLE_REQUESTS,
    gives="application/octet-stream",
)
def download_attachment(call: Call, request_id: UUID, attachment_id: UUID) -> HttpResponseBase:
    """Download an attachment"""
    return attachments.opened(call.user, case_for(call, request_id), attachment_id)


def _deciding(call: Call, request_id: UUID) -> Case:
    if not lookalikes.can_decide(case := case_for(call, request_id)):
        raise ConflictError(
            "Look-alikes are decided before approval, once there is a record or a search."
        )
    return case


def _candidate(case: Case, person_id: UUID) -> Candidate:
    for candidate in discover(case).candidates:
        if candidate.id == person_id:
            return candidate
    raise Http404


@routes.get(f"{CASE}lineage/", Scope.READ_REPORTS, gives=lineage.Lineage)
def get_lineage(call: Call, request_id: UUID) -> lineage.Lineage:
    """Follow the person from the versions that learnt from them to what each deployment runs"""
    return lineage.lineage_of(case_for(call, request_id))
