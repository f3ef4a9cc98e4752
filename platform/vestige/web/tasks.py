"""The page of a task in an outside system."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import BLANK_CHOICE_DASH
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html

from vestige.accounts.models import Duty, User
from vestige.cases.law import Exemption, offer_grounds
from vestige.cases.models import Lookalike, Task
from vestige.connectors.matches import Match
from vestige.connectors.notes import Notes
from vestige.core.forms import Choice, Form, Page, Text
from vestige.organisation.models import OutsideSystem
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.sets import TrainingSet
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework.systems import match_rulings, tasks

_THEIRS, _OTHERS = "theirs", "others"
_ANSWERS = {_THEIRS: "These are theirs: delete them", _OTHERS: "These are somebody else's"}


class TaskForm(Form):
    outcome = Choice(choices=Task.Outcome)
    exemption = forms.ChoiceField(
        label="If it is kept, the exception",
        help_text="There is then no certificate.",
        choices=[*BLANK_CHOICE_DASH, *Exemption.choices],
        required=False,
    )
    note = Text(label="Note for the record", required=False, rows=2)
    # As they stood when the page was opened.
    identifiers = forms.JSONField(widget=forms.HiddenInput, required=False)

    def clean_identifiers(self) -> list[str]:
        sent = self.cleaned_data["identifiers"]
        return list(map(str, sent)) if isinstance(sent, list) else []


class RulingForm(Form):
    """A question for each match, under its key."""

    def __init__(self, *args: Any, task: Task, matches: list[Match]) -> None:
        super().__init__(*args)
        for match in matches:
            self.fields[match.key] = Choice(
                label=format_html(
                    "<bdi>{}</bdi>: {}", ", ".join(match.labels) or "No label", _ids(match)
                ),
                help_text=" ".join(match_rulings.reasons(task, match)),
                choices=_ANSWERS,
            )
        self.fields["note"] = Text(label="How you checked", required=False, rows=2)


def complete_task(request: HttpRequest, task_id: UUID) -> HttpResponse:
    actor, task = signed_in(request, Duty.CARRY_OUT), get_object_or_404(Task, id=task_id)
    if task.done_at:
        messages.error(request, f"This task is already settled. {task.get_outcome_display()}.")
        return redirect(task.case)
    training_set = TrainingSet.named(task.system)
    if training_set and request.GET.keys().isdisjoint(("by-hand", "decide")):
        context: dict[str, object] = {"task": task, "case": task.case, "training_set": training_set}
        context["waiting"] = Notes(task.id).on_files().waiting
        return render(request, "cases/training_files.html", context)
    if (folder := CheckpointFolder.named(task.system)) and "by-hand" not in request.GET:
        return redirect("checkpoints", folder.system.pk)
    if "by-hand" not in request.GET and (matches := Notes(task.id).undecided()):
        return _rule(request, actor, task, matches)
    return _complete_by_hand(request, actor, task)


def _rule(request: HttpRequest, actor: User, task: Task, matches: list[Match]) -> HttpResponse:
    actor.require(Duty.HANDLE_REQUESTS)

    def act(note: str, **answers: str) -> None:
        theirs = [key for key, answer in answers.items() if answer == _THEIRS]
        others = [key for key, answer in answers.items() if answer == _OTHERS]
        match_rulings.rule(actor=actor, task_id=task.id, theirs=theirs, others=others, note=note)

    page = Page(
        f"Whose are these records in {task}?",
        intro=f"They may belong to {', '.join(tasks.identifiers_of(task.case))}. None is deleted "
        "until you say so.",
        button="Record my decision",
        back=task.case.get_absolute_url(),
        warning="What is theirs is deleted there for good. The certificate will rely on the rest "
        "being somebody else's.",
        done="Your decision is recorded.",
        template="cases/matches.html",
    )
    form = RulingForm.of(request, task=task, matches=matches)
    return form_page(request, page, form, act, case=task.case, task=task)


def _ids(match: Match) -> str:
    return ", ".join(f"{record.kind} {record.id}" for record in sorted(match.records))


def _complete_by_hand(request: HttpRequest, actor: User, task: Task) -> HttpResponse:
    system = OutsideSystem.objects.filter(name=task.system).first()
    identifiers, intro = tasks.identifiers_of(task.case), system.instructions if system else ""
    form = TaskForm.of(request, initial={"identifiers": identifiers})
    offer_grounds(form.fields["exemption"], task.case.regime)
    if tasks.has_connector(task):
        form.fields["note"].label, form.fields["note"].required = "How you checked it", True
        actor.require(Duty.HANDLE_REQUESTS)
        ids = ", ".join(tasks.listed_records(task)) or "none"
        intro = f"{task.cause} The ids that its connector found: {ids}."
    elif task.system == tasks.TRAINING_PHOTOS:
        models = ", ".join(tasks.trained_outside_sets(task.case)) or "A model"
        intro = f"{models} may have learnt from them, and no training set is registered for that. "
        intro += "Delete their photos wherever training data is kept, and from its lists."
    elif task.system == tasks.CHECKPOINTS:
        models = ", ".join(tasks.checkpoints_unregistered(task.case)) or "A model"
        intro = f"{models} may have learnt from them, and no folder of checkpoints is registered "
        intro += "for that. Delete every checkpoint, experiment and copy that may have too."
    elif task.system == tasks.IMPORTS:
        intro = "Their photos were imported from a folder or an archive that is no registered "
        intro += "training set. Delete them there too."
    elif task.system == tasks.MISFILED:
        misfiled = task.case.lookalikes.filter(verdict=Lookalike.Verdict.SOME_PHOTOS)
        others = ", ".join(filter(None, (record.identifier for record in misfiled)))
        intro = f"Photos of them were filed under {others}. Look there in each outside system."
    page = Page(
        f"Erase {', '.join(identifiers) or 'them'} from {task}",
        intro=intro,
        button="Record it",
        back=task.case.get_absolute_url(),
        warning="The certificate will rely on this. If nothing else is left, it is issued at once.",
        done="The task is done.",
    )
    act = partial(tasks.complete, actor=actor, task_id=task.id)
    return form_page(request, page, form, act, case=task.case)
