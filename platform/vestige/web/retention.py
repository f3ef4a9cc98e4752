"""The retention schedule, and those who fall due under it."""

from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.cases.deadlines import worded
from vestige.core.forms import Encoding, Form, Page
from vestige.intake.attendance_file import read_reports
from vestige.organisation import services
from vestige.organisation.models import Organisation
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import retention
from vestige.workflow.enrolment import leavers

_NAMED = 20


class DatesForm(Form):
    folded = ("encoding",)
    file = forms.FileField(
        label="Table of dates",
        help_text="A CSV or Excel file with the column 'person', and 'left on' or 'last visit'. "
        "An empty 'left on' says that they have not left.",
    )
    encoding = Encoding()


class DueForm(retention.ErasingForm):
    def __init__(self, *args: Any, due: list[retention.Leaver]) -> None:
        super().__init__(*args)
        people = forms.MultipleChoiceField(
            label="Whom to erase",
            choices=[
                (x.person_id, f"{x.identifier}: due on {worded(x.due_on)}, {x.rule}") for x in due
            ],
            initial=[each.person_id for each in due],
            widget=forms.CheckboxSelectMultiple,
        )
        self.fields = {"people": people, **self.fields}


def schedule(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page(
        "The retention schedule",
        intro="Nobody is erased under it until an officer approves.",
        button="Save",
        back=reverse("setup"),
        done="Saved.",
    )
    form = retention.ScheduleForm.of(request, initial=model_to_dict(Organisation.current()))
    return form_page(request, page, form, partial(services.change, actor=actor))


def report(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.REMOVE_LEAVERS)

    def act(file: "UploadedFile[bytes]", encoding: str) -> None:
        reports = read_reports(file.read(), Path("The table"), encoding or None)
        if unknown := leavers.report(actor=actor, reports=reports):
            named = ", ".join(unknown[:_NAMED])
            messages.error(request, f"Nobody is enrolled under {len(unknown):,} of them: {named}")

    page = Page(
        "Report leaving dates and last visits",
        intro="Connected systems can report them by the API too.",
        button="Report them",
        back=reverse("models"),
        done="The dates are noted.",
    )
    return form_page(request, page, DatesForm.of(request), act)


def due(request: HttpRequest) -> HttpResponse:
    actor, everybody = signed_in(request, Duty.HANDLE_REQUESTS), retention.due()
    first = list(map(retention.Leaver.of, everybody[: retention.MOST_AT_ONCE]))
    free = {str(each.person_id): each for each in first if not each.is_held}

    def act(people: list[str], **choices: Any) -> None:
        for each in retention.erase(actor=actor, people=list(map(UUID, people)), **choices):
            if each.cause:
                name = free[str(each.person_id)].identifier
                messages.error(request, f"{name} was not approved. {each.cause}")

    page = Page(
        "Due under the retention schedule",
        intro=f"People who have fallen due: {len(everybody):,}. Each is erased everywhere, as if "
        "they had asked, and can come back with new consent.",
        button="Approve and erase",
        back=reverse("case-list"),
        warning="An erasure cannot be undone.",
        done="Their files are among the requests.",
        template="cases/retention.html",
    )
    form, held = DueForm.of(request, due=list(free.values())), [x for x in first if x.is_held]
    return form_page(request, page, form, act, held=held, is_anybody_free=bool(free))
