"""An officer says whose the records are that hold up a task."""

from collections.abc import Collection
from uuid import UUID

from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.cases.models import Task
from vestige.connectors.matches import Match, Ruling
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.spellings import are_alike
from vestige.ledger.actions import Action
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.systems import tasks
from vestige.workflow.moves import changing


def reasons(task: Task, match: Match) -> list[str]:
    """What the officer has to go by. They name nobody."""
    if TrainingSet.named(task.system):
        return [
            "It is or was filed under them, is a copy of a file of theirs, or lies among those."
        ]
    identifiers, said = tasks.identifiers_of(task.case), []
    if match.similarity is not None:
        said.append(f"Its face matches a photo of them, at {match.similarity:.0%} similarity.")
    if any(are_alike(label, own) for label in match.labels for own in identifiers):
        said.append("Its label is like their identifier.")
    elif not match.is_by_face:
        said.append("Its label is like that of a record which was judged to be theirs.")
    others = Person.objects.exclude(id__in=task.case.record_ids())
    if others.filter(pseudonym__in=list(map(pseudonym_of, match.labels))).exists():
        said.append("Somebody else is enrolled here under that label.")
    return said


def rule(
    *,
    actor: User,
    task_id: UUID,
    theirs: Collection[str] = (),
    others: Collection[str] = (),
    note: str = "",
) -> None:
    """By the matches' keys. The connector then deletes those that are theirs, and looks again."""
    actor.require(Duty.HANDLE_REQUESTS)
    if not (theirs or others) or set(theirs) & set(others):
        raise InputError("Name at least one match, as either theirs or somebody else's.")
    task, notes = Task.objects.get(id=task_id), Notes(task_id)
    with changing(task.case_id) as case:
        task.refresh_from_db()
        tasks.check_is_due(case, task)
        waiting = {match.key: match for match in notes.undecided()}
        if not {*theirs, *others} <= set(waiting):
            raise ConflictError("What it holds has changed, or is decided. Read the task again.")
        made = []
        for action, keys in (
            (Action.TASK_MATCHES_THEIRS, theirs),
            (Action.TASK_MATCHES_OTHERS, others),
        ):
            if matches := [waiting.pop(key) for key in set(keys)]:
                made += [Ruling(match, match.key in theirs) for match in matches]
                count = sum(len(match.records) for match in matches)
                case.log(action, actor, note=f"{task}. {note}", task=str(task.id), count=count)
        added = {one for ruling in made if ruling.is_theirs for one in ruling.match.records}
        task.records += len(added - notes.records())
        task.cause = held_by(len(waiting)) if waiting else ""
        # A try that is under way knows nothing of this, so it loses the task.
        task.tries, task.next_try_at, task.busy_until = 0, timezone.now(), None
        task.save()
        notes.add_rulings(made)


def held_by(matches: int) -> str:
    return f"An officer must decide whether records there are theirs. Matches: {matches}."
