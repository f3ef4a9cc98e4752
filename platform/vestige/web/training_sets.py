from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.connectors.forms import IndexingForm, TrainingSetForm
from vestige.core.forms import Page
from vestige.organisation.models import OutsideSystem, Way
from vestige.training_sets.sets import TrainingSet
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.access import training_sets


def register(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)

    def act(**answers: Any) -> HttpResponse:
        return redirect(training_sets.register(actor=actor, **answers))

    page = Page(
        "Register a training set",
        intro="Vestige indexes it where it lies, and keeps no copy. No request is approved or "
        "certified until that has ended.",
        button="Register and index it",
        back=reverse("models"),
    )
    return form_page(request, page, TrainingSetForm.of(request), act)


def index(request: HttpRequest, set_id: int) -> HttpResponse:
    actor, training_set = signed_in(request, Duty.MANAGE_MODELS), _training_set(set_id)

    def act(**answers: Any) -> HttpResponse:
        return redirect(training_sets.index(actor=actor, training_set=training_set, **answers))

    page = Page(
        f"Index {training_set}",
        intro="Only the files that have changed are read.",
        button="Index it",
        back=reverse("models"),
    )
    form = IndexingForm.of(request, initial={"encoding": training_set.details.encoding})
    return form_page(request, page, form, act)


def remove(request: HttpRequest, set_id: int) -> HttpResponse:
    actor, training_set = signed_in(request, Duty.MANAGE_MODELS), _training_set(set_id)
    page = Page(
        f"Remove {training_set}",
        button="Remove the training set",
        back=reverse("models"),
        warning="Its files stay as they are. Later erasures will not look there.",
        done="Removed.",
    )
    act = training_sets.remove
    return confirmation_page(request, page, act, actor=actor, training_set=training_set)


def _training_set(set_id: int) -> TrainingSet:
    return TrainingSet(get_object_or_404(OutsideSystem, pk=set_id, way=Way.TRAINING_SET))
