from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from vestige.accounts.models import Duty
from vestige.cases.models import Task
from vestige.connectors.forms import CheckpointFolderForm, PlacingForm
from vestige.core.forms import Page
from vestige.registry.models import RegisteredModel
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.web.pages import confirmation_page, done, form_page, page_of, signed_in
from vestige.web.training_sets import previewed
from vestige.workflow.registry import actions, forms
from vestige.workflow.training_sets import checkpoint_folders


def register(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)

    def act(**answers: Any) -> HttpResponse:
        return redirect(checkpoint_folders.register(actor=actor, **answers))

    page = Page(
        "Register a folder of checkpoints",
        intro="Each erasure then waits until no weights there may hold the person. Vestige lists "
        "them, and changes nothing.",
        button="Register it",
        back=reverse("models"),
    )
    return previewed(request, page, CheckpointFolderForm.of(request), act)


@require_safe
def detail(request: HttpRequest, folder_id: int) -> HttpResponse:
    signed_in(request, Duty.TRACK_COPIES)
    folder = CheckpointFolder.get_or_404(folder_id)
    files = sorted(checkpoint_folders.files_in(folder), key=lambda file: not file.must_go)
    waiting = Task.objects.filter(system=folder.name, done_at=None).select_related("case")
    context = {"folder": folder, "page": page_of(request, files), "waiting": waiting[:20]}
    return render(request, "models/checkpoints.html", context)


@require_POST
def look(request: HttpRequest, folder_id: int) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    job = checkpoint_folders.request_look(
        actor=actor, folder=CheckpointFolder.get_or_404(folder_id)
    )
    done(request)
    return redirect(job)


def place(request: HttpRequest, folder_id: int) -> HttpResponse:
    actor, folder = signed_in(request, Duty.MANAGE_MODELS), CheckpointFolder.get_or_404(folder_id)
    page = Page(
        f"Say which run some files in {folder} came from",
        intro="They then count as holding whoever that version holds.",
        button="Record it",
        back=reverse("checkpoints", args=[folder_id]),
        warning="Certificates will rely on this. You can add to it later, but not unsay it.",
        done="It is recorded.",
    )
    act = partial(checkpoint_folders.place, actor=actor, folder=folder)
    return form_page(request, page, PlacingForm.of(request), act)


def remove(request: HttpRequest, folder_id: int) -> HttpResponse:
    actor, folder = signed_in(request, Duty.MANAGE_MODELS), CheckpointFolder.get_or_404(folder_id)
    page = Page(
        f"Remove {folder}",
        button="Remove the folder",
        back=reverse("models"),
        warning="Its files stay as they are. Later erasures will not look there.",
        done="Removed.",
    )
    return confirmation_page(request, page, checkpoint_folders.remove, actor=actor, folder=folder)


def declare_none(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel, id=model_id)
    page = Page(
        f"Do you keep checkpoints of {model}?",
        intro="If you do, register their folder. Otherwise each erasure gets a task to delete "
        "them, unless you declare here that there are none. Certificates print that as declared.",
        button="Save",
        back=model.get_absolute_url(),
        done="Saved.",
    )
    form = forms.NoCheckpointsForm.of(request, initial={"is_so": model.has_no_checkpoints})
    act = partial(actions.declare_no_checkpoints, actor=actor, model=model)
    return form_page(request, page, form, act)
