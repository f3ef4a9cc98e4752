"""File, find and follow requests."""

from datetime import date, datetime
from typing import Annotated, ClassVar, Literal
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.inputs import Base64, Body, Day, Identifier, Paged, answers_of, decoded, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources.jobs import Job
from vestige.cases.case_file import Details
from vestige.cases.deadlines import Regime, holidays_under
from vestige.cases.law import Ground, Proof
from vestige.cases.models import Case, Channel, State
from vestige.core.errors import InputError
from vestige.workflow.casework.arrival.filing import CaseForm, check_repeats, file_once
from vestige.workflow.casework.arrival.sent_tables import (
    MOST_ROWS,
    ReadingForm,
    RowOutcome,
    import_table,
)
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.overview import listing

routes = Routes("Requests")
RequestState = Annotated[str, one_of(State)]
View = Annotated[str, one_of(listing.VIEWS)]
_WITH_EACH = ("joined", "duplicates", "joined_to", "duplicate_of", "jobs")
CASE = "requests/<uuid:request_id>/"


class Requester(BaseModel):
    name: str
    email: str
    agent: str
    message: str


class Pending(BaseModel):
    remains: str
    until: date = Field(description="The day of the next scan, if nothing prompts one sooner.")


class Request(Resource):
    route: ClassVar[str] = "api.get_request"

    id: UUID
    reference: str
    subject: str | None = Field(description="Null once the request has had its details purged.")
    requester: Requester | None = Field(description="It needs the scope `requests:handle`.")
    is_matched: bool | None = Field(
        description="Whether it has found their record. It needs the scope `people:read`."
    )
    state: RequestState
    regime: Regime
    country: str
    ground: Ground
    channel: Channel
    received: date
    due: date
    is_extended: bool
    filed_at: datetime
    verified_at: datetime | None
    closed_at: datetime | None
    assignee_id: int | None
    hold_until: date | None = Field(description="Set while it is on legal hold.")
    is_restricted: bool
    generator_ids: list[UUID] = Field(description="The image generators that it names.")
    refusal: str
    kept: list[str] = Field(description="What an exception keeps from being erased.")
    dealt_with_under: UUID | None = Field(description="The request that it joined, or repeats.")
    job: Job | None = Field(description="Its latest.")
    pending: Pending | None
    replace_by: date | None = Field(description="When a model is to be replaced, for their sake.")
    certificate_id: UUID | None

    @classmethod
    def extras(cls, row: Case, call: Call) -> dict[str, object]:
        details = row.file.details()
        main = row.as_its_sender_sees_it if call.user.is_system else row.dealt_with_under
        jobs = row.jobs.all() if row.approved_by_id or call.may(Scope.HANDLE_REQUESTS) else ()
        job = max(jobs, key=lambda each: each.created_at, default=None)
        is_certified = main.state == State.CERTIFIED
        return {
            "subject": details.identifier or None,
            "due": main.due,
            "is_restricted": _is_restricted(row),
            "requester": details.model_dump() if call.may(Scope.HANDLE_REQUESTS) else None,
            "is_matched": bool(row.person_id) if call.may(Scope.READ_PEOPLE) else None,
            "kept": outcomes.kept(row) if row.approved_by_id else [],
            "dealt_with_under": main.id if main != row else None,
            "job": job and Job.of(job, call),
            "pending": {"remains": row.stores_finding["summary"], "until": row.pending_until}
            if row.state == State.PENDING and row.stores_finding
            else None,
            "certificate_id": main.id if is_certified else None,
        }


def _is_restricted(case: Case) -> bool:
    followers = (*case.joined.all(), *case.duplicates.all())
    return case.is_restricted or any(map(_is_restricted, followers))


class NewRequest(Body):
    subject: Identifier | None = Field(default=None, description="As they were enrolled.")
    name: str = ""
    email: str = Field(default="", description="If it is given, notices are mailed there.")
    agent: str = Field(default="", description="The name of whoever acts for them.")
    message: str = ""
    received: Day | None = Field(default=None, description="It starts the clock. Default: today.")
    regime: Regime = Regime.GDPR
    country: str | None = Field(
        default=None,
        description="Whose holidays count, such as DE. Default: the usual ones for its law.",
    )
    ground: Ground = Ground.UNSTATED
    proof: Proof | None = Field(
        default=None,
        description="How you know that it is them, and that any agent has their authority. "
        "It needs the scope `requests:verify`. Without it, an officer confirms their identity.",
    )


class RequestFilters(Paged):
    show: View = "all"
    state: RequestState | None = None
    regime: Regime | None = None
    since: Day | None = Field(default=None, description="Received on that day or later.")
    until: Day | None = None


class RequestSearch(Body):
    text: str = Field(
        min_length=1,
        max_length=254,
        description="A whole identifier, or a reference. With the scope `requests:handle`, "
        "also a whole address, or any words of a name.",
    )


class RequestTable(Body):
    content: Base64 = Field(description=f"A CSV or Excel file of up to {MOST_ROWS:,} requests.")
    dry_run: bool = Field(default=False, description="Only say what would become of each row.")
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = Field(default=None, max_length=100)


class ImportedRequests(BaseModel):
    is_blocked: bool = Field(description="Some row cannot be read, so none was filed.")
    remarks: list[str]
    rows: list[RowOutcome] = Field(
        description="A `status` is `filed`, `already_filed`, `refused` or `passed_over`."
    )


def case_for(call: Call, request_id: UUID) -> Case:
    return get_object_or_404(Case.objects.seen_by(call.user), id=request_id)


@routes.get("requests/", Scope.READ_REQUESTS, gives=Request, order="-filed_at")
def list_requests(call: Call, query: RequestFilters) -> QuerySet[Case]:
    """List requests, the newest first

    A connected system sees those that it filed, and those in which it has a task.
    """
    filters = listing.Filters(query.model_dump(mode="json", exclude_none=True))
    answers_of(filters)
    return filters.cases(call.user).seen_by(call.user).prefetch_related(*_WITH_EACH)


@routes.post("requests/", Scope.FILE_REQUESTS, gives=Request, status=201, other_status=200)
def file_request(call: Call, body: NewRequest) -> Case:
    """File a request

    It is filed whether or not they are enrolled. If you have the same one open, you get that,
    with 200.
    """
    if body.proof:
        call.require(Scope.VERIFY_REQUESTS)
    if not (body.subject or body.email):
        raise InputError("Give the person's identifier as `subject`, or else their `email`.")
    usual = {
        "received": timezone.localdate(),
        "country": holidays_under(body.regime, settings.COUNTRY),
    }
    given = dict(answers_of(CaseForm(usual | body.as_form_data())))
    details = Details(
        identifier=given.pop("subject"),
        **{name: given.pop(name) for name in Requester.model_fields},
    )
    given["proof"] = body.proof or ""
    case, is_new = file_once(
        actor=call.user,
        about=details.identifier or f"{details.email} {details.name}".casefold(),
        details=details,
        channel=Channel.API,
        **given,
    )
    if not is_new:
        check_repeats(case, details=details, **given)
        call.status = 200
    return case


@routes.post(
    "requests/search/", Scope.READ_REQUESTS, gives=Request, order="-filed_at", has_key=False
)
def search_requests(call: Call, body: RequestSearch, query: Paged) -> QuerySet[Case]:
    """Find requests

    It is a POST so that the text stays out of addresses and logs.
    """
    visible = Case.objects.seen_by(call.user).prefetch_related(*_WITH_EACH)
    return listing.matching(visible, body.text, by_name=call.may(Scope.HANDLE_REQUESTS))


@routes.post("requests/import/", Scope.HANDLE_REQUESTS, gives=ImportedRequests, has_key=False)
def import_requests(call: Call, body: RequestTable) -> ImportedRequests:
    """Import a table of requests

    Sending it again files none twice.
    """
    outcome = import_table(
        actor=call.user,
        name="The table",
        content=decoded(body.content, "The table"),
        dry_run=body.dry_run,
        **answers_of(ReadingForm(body.as_form_data())),
    )
    return ImportedRequests(**vars(outcome))


@routes.get(CASE, Scope.READ_REQUESTS, gives=Request)
def get_request(call: Call, request_id: UUID) -> Case:
    """Read a request"""
    return case_for(call, request_id)
