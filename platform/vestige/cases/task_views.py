"""The page of a task in an outside system."""

from functools import partial
from uuid import UUID

from django import forms
from django.db.models import BLANK_CHOICE_DASH
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from vestige.accounts.duties import Duty
from vestige.accounts.services import signed_in
from vestige.cases import tasks
from vestige.cases.law import Exemption
from vestige.cases.models import Lookalike, Task
from vestige.connectors.notes import Notes
from vestige.forms import Choice, Form, Text
from vestige.organisation.models import OutsideSystem
from vestige.pages import Page, form_page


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


def complete_task(request: HttpRequest, task_id: UUID) -> HttpResponse:
    actor, task = signed_in(request, Duty.CARRY_OUT), get_object_or_404(Task, id=task_id)
    system = OutsideSystem.objects.filter(name=task.system).first()
    if task.done_at:
        return redirect(task.case)
    identifiers, intro = tasks.identifiers_of(task.case), system.instructions if system else ""
    form = TaskForm.of(request, initial={"identifiers": identifiers})
    if tasks.has_connector(task):
        form.fields["note"].label, form.fields["note"].required = "How you checked it", True
        actor.require(Duty.HANDLE_REQUESTS)
        ids = ", ".join(sorted(record.id for record in Notes(task.id).records())) or "none"
        intro = f"{task.cause} The ids that its connector found: {ids}."
    elif task.system == tasks.MISFILED:
        misfiled = task.case.lookalikes.filter(verdict=Lookalike.Verdict.SOME_PHOTOS)
        others = ", ".join(filter(None, (record.identifier for record in misfiled)))
        intro = f"Photos of them were filed under {others}. Look there in each outside system."
    page = Page(
        f"Erase {', '.join(identifiers) or 'them'} from {task}",
        intro=intro,
        button="Record it",
        back=task.case.get_absolute_url(),
        warning="The certificate will rely on this, and it cannot be changed.",
        done="The task is done.",
    )
    act = partial(tasks.complete, actor=actor, task_id=task.id)
    return form_page(
        request,
        page,
        form,
        act,
        case=task.case,
    )
