"""Deletions in outside systems. A connected system sees and confirms its own."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.inputs import Body, Identifier, Paged, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.cases import models
from vestige.cases.law import Exemption
from vestige.connectors.notes import Notes
from vestige.gallery.identifiers import identifier_of
from vestige.organisation.models import Way
from vestige.training_sets.set_notes import Obstacle
from vestige.workflow.casework.handling import restrictions
from vestige.workflow.casework.systems import match_rulings, tasks
from vestige.workflow.moves import changing

routes = Routes("Tasks")
TaskOutcome = Annotated[str, one_of(models.Task.Outcome)]
TaskSearch = Annotated[str, one_of(models.Task.Looked)]
TaskState = Literal["due", "paused", "done"]


class Note(Body):
    note: str = Field(default="", max_length=4000)


class Task(Resource):
    id: UUID
    request_id: UUID
    system: str
    state: TaskState = Field(
        description="Delete nothing while it is `paused`: the request is unapproved, or on hold."
    )
    identifiers: list[str] = Field(description="Whom to delete. Empty unless it is due.")
    outcome: TaskOutcome | None
    confirmed_by: Way | None
    created_at: datetime
    done_at: datetime | None
    cause: str = Field(description="Why its connector has not confirmed it.")
    records: int = Field(description="How many ids its connector has found and saved.")
    searched_by: list[TaskSearch] = Field(
        description="How its connector made the look that confirmed it."
    )

    @classmethod
    def extras(cls, row: models.Task, call: Call) -> dict[str, object]:
        state = "done" if row.done_at else "due" if tasks.may_delete(row.case) else "paused"
        return {
            "request_id": row.case_id,
            "state": state,
            "identifiers": tasks.identifiers_of(row.case) if state == "due" else [],
            "outcome": row.outcome or None,
            "confirmed_by": row.confirmed_by or None,
        }


class TaskFilters(Paged):
    state: TaskState | None = None
    request_id: UUID | None = None


class Confirmation(Note):
    outcome: TaskOutcome
    identifiers: list[Identifier] = Field(
        min_length=1,
        max_length=1000,
        description="Those that you looked for. If the task has gained one since, you get 409.",
    )
    exemption: Exemption | None = Field(default=None, description="For `kept`, by an officer.")


class RemoteRecord(BaseModel):
    kind: str
    id: str


class TaskMatch(BaseModel):
    key: str = Field(description="It changes when the records do.")
    labels: list[str]
    records: list[RemoteRecord]
    similarity: float | None = Field(description="From 0 to 1, if it was found by face.")
    reasons: list[str]


class TaskMatches(BaseModel):
    results: list[TaskMatch]


class TaskRecords(BaseModel):
    results: list[str] = Field(description="Empty once the task is done.")
    waiting: dict[Obstacle, list[str]] = Field(
        description="In a training set, all the files that the task waits for, by the cause."
    )


class TaskRuling(Note):
    theirs: list[str] = Field(default=[], description="The keys of the matches to delete.")
    others: list[str] = Field(default=[], description="The keys of those that are somebody else's.")


@routes.get("tasks/", Scope.TASKS, gives=Task, order="created_at")
def list_tasks(call: Call, query: TaskFilters) -> QuerySet[models.Task]:
    """List tasks, the oldest first"""
    found = _visible(call)
    if query.request_id:
        found = found.filter(case=query.request_id)
    by_state = {
        "due": found.filter(done_at=None, next_try_at__isnull=False),
        "paused": found.filter(done_at=None, next_try_at=None),
        "done": found.exclude(done_at=None),
    }
    return by_state[query.state] if query.state else found


@routes.get("tasks/<uuid:task_id>/", Scope.TASKS, gives=Task)
def get_task(call: Call, task_id: UUID) -> models.Task:
    """Read a task"""
    return get_object_or_404(_visible(call), id=task_id)


@routes.post("tasks/<uuid:task_id>/confirm/", Scope.TASKS, gives=Task)
def confirm_task(call: Call, task_id: UUID, body: Confirmation) -> models.Task:
    """Confirm a deletion

    Delete them, look again, and only then confirm. The certificate relies on it.
    """
    task = get_task(call, task_id)
    if body.outcome == models.Task.Outcome.KEPT or tasks.has_connector(task):
        call.require(Scope.HANDLE_REQUESTS)
    if not (task.outcome == body.outcome and task.confirmed_by == Way.ITSELF):
        tasks.complete(actor=call.user, task_id=task.id, **body.as_form_data())
    return get_task(call, task_id)


@routes.get("tasks/<uuid:task_id>/matches/", Scope.HANDLE_REQUESTS, gives=TaskMatches)
def list_task_matches(call: Call, task_id: UUID) -> TaskMatches:
    """List the records that may be theirs, and hold up a task"""
    task = get_task(call, task_id)
    return TaskMatches(
        results=[
            TaskMatch(
                key=match.key,
                labels=list(match.labels),
                records=[RemoteRecord(kind=one.kind, id=one.id) for one in sorted(match.records)],
                similarity=match.similarity,
                reasons=match_rulings.reasons(task, match),
            )
            for match in ([] if task.done_at else Notes(task.id).undecided())
        ]
    )


@routes.get("tasks/<uuid:task_id>/records/", Scope.TASKS, gives=TaskRecords)
def list_task_records(call: Call, task_id: UUID) -> TaskRecords:
    """List what a task's connector has found

    For a training set that Vestige may not change, these are the files to delete.
    """
    task = get_task(call, task_id)
    waiting = {} if task.done_at else Notes(task.id).on_files().waiting
    return TaskRecords(results=tasks.listed_records(task), waiting=waiting)


@routes.post("tasks/<uuid:task_id>/decide/", Scope.HANDLE_REQUESTS, gives=Task)
def decide_task_matches(call: Call, task_id: UUID, body: TaskRuling) -> models.Task:
    """Say whose those records are

    The connector deletes those that are theirs, which cannot be undone, and looks again.
    """
    match_rulings.rule(actor=call.user, task_id=get_task(call, task_id).id, **body.as_form_data())
    return get_task(call, task_id)


class Restriction(BaseModel):
    request_id: UUID
    system: str
    identifier: str
    is_lifted: bool = Field(
        description="If it is not, keep their data and stop recognising them. If it is, go on."
    )


class Restrictions(BaseModel):
    results: list[Restriction]


class RestrictionFollowed(Note):
    request_id: UUID
    is_lifted: bool = Field(description="As you read it. If it has changed since, you get 409.")


@routes.get("restrictions/", Scope.TASKS, gives=Restrictions)
def list_restrictions(call: Call) -> Restrictions:
    """List the restrictions that a system has yet to follow

    They are apart from the tasks, since nothing may be deleted for them.
    """
    user, found = call.user, []
    for each in restrictions.due():
        if not user.is_system or each.system == user.name:
            case = models.Case.objects.get(id=each.case_id)
            if identifier := identifier_of(case.record_id):
                said = {"system": each.system, "is_lifted": each.is_lifted}
                found.append(Restriction(request_id=case.id, identifier=identifier, **said))
    return Restrictions(results=found)


@routes.post("restrictions/confirm/", Scope.TASKS)
def confirm_restriction(call: Call, body: RestrictionFollowed) -> None:
    """Confirm, as a system, that you have followed a restriction or its lifting"""
    user, due = call.user, {(each.case_id, each.system) for each in restrictions.due()}
    if not (user.is_system and (body.request_id, user.name) in due):
        raise Http404
    with changing(body.request_id, may_be_closed=True) as case:
        restrictions.confirm(case, user, user.name, is_lifted=body.is_lifted, note=body.note)


def _visible(call: Call) -> QuerySet[models.Task]:
    return models.Task.objects.seen_by(call.user).select_related("case")
