from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from vestige.accounts.models import Duty
from vestige.certificates.models import Certificate
from vestige.connectors.forms import IndexingForm, TrainingSetForm
from vestige.core.forms import Choice, Form, Page
from vestige.training_sets.index import Ruling
from vestige.training_sets.sets import TrainingSet
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.training_sets import registering, unread

_NAMES_SHOWN = 5
_ANSWERS = {
    Ruling.NOBODY.value: "This holds nobody",
    Ruling.UNKNOWN.value: "This may hold anybody, and stays. Say so on each certificate",
}


def register(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)

    def act(**answers: Any) -> HttpResponse:
        return redirect(registering.register(actor=actor, **answers))

    page = Page(
        "Register a training set",
        intro="Vestige indexes it where it lies, and keeps no copy. No request is approved or "
        "certified until that has ended.",
        button="Register and index it",
        back=reverse("models"),
    )
    return previewed(request, page, TrainingSetForm.of(request), act)


def previewed(
    request: HttpRequest, page: Page, form: Form, act: Callable[..., object]
) -> HttpResponse:
    """Once there are certificates, a wrong folder can do harm, so it is shown for review first."""
    warning = (
        "If it seems to hold somebody who was erased, their certificate's public page shows a "
        "doubt. Only two people together can take that back."
    )
    page = replace(page, warning=warning * Certificate.objects.exists(), is_grave=False)
    return form_page(request, page, form, act, effects=registering.effects)


def index(request: HttpRequest, set_id: int) -> HttpResponse:
    actor, training_set = signed_in(request, Duty.MANAGE_MODELS), TrainingSet.get_or_404(set_id)

    def act(**answers: Any) -> HttpResponse:
        return redirect(registering.index(actor=actor, training_set=training_set, **answers))

    page = Page(
        f"Index {training_set}",
        intro="Only the files that have changed are read.",
        button="Index it",
        back=reverse("models"),
    )
    form = IndexingForm.of(request, initial={"encoding": training_set.details.encoding})
    return form_page(request, page, form, act)


class UnreadForm(Form):
    """A question for each group, under its key."""

    def __init__(self, *args: Any, groups: list[unread.Group]) -> None:
        super().__init__(*args)
        for group in groups:
            names, more = group.names[:_NAMES_SHOWN], len(group.files) - _NAMES_SHOWN
            self.fields[group.key] = Choice(
                label=format_html("<bdi>{}</bdi>", group.name),
                help_text=", ".join(names) * (names != [group.name])
                + f" and {more:,} more" * (more > 0),
                choices=_ANSWERS,
                initial=group.ruling,
                required=False,
            )


def rule(request: HttpRequest, set_id: int) -> HttpResponse:
    actor, training_set = signed_in(request, Duty.TRACK_COPIES), TrainingSet.get_or_404(set_id)

    def act(**answers: str) -> None:
        keys = {x.value: [key for key, answer in answers.items() if answer == x] for x in Ruling}
        unread.rule(actor=actor, training_set=training_set, **keys)

    groups = unread.groups_in(training_set)
    page = Page(
        f"Do these files in {training_set} hold anybody?",
        intro="Vestige cannot read them, or they name somebody who is to be erased. Delete those "
        "that you do not need. An answer holds for every request, until the file changes."
        if groups
        else "No such file is there now.",
        button="Record my answers",
        back=reverse("models"),
        warning="Certificates will rely on this.",
        done="Your answers are recorded.",
    )
    return form_page(request, page, UnreadForm.of(request, groups=groups), act)


def remove(request: HttpRequest, set_id: int) -> HttpResponse:
    actor, training_set = signed_in(request, Duty.MANAGE_MODELS), TrainingSet.get_or_404(set_id)
    page = Page(
        f"Remove {training_set}",
        button="Remove the training set",
        back=reverse("models"),
        warning="Its files stay as they are. Later erasures will not look there.",
        done="Removed.",
    )
    act = registering.remove
    return confirmation_page(request, page, act, actor=actor, training_set=training_set)
