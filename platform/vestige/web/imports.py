from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from vestige.accounts.models import Duty, User
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Page
from vestige.intake import uploads
from vestige.intake.forms import PhotosForm, RecordsForm, ReferencesForm
from vestige.intake.models import Upload
from vestige.registry.models import RegisteredModel
from vestige.web.pages import done, form_page, page_of, signed_in


def import_photos(request: HttpRequest, are_references: bool = False) -> HttpResponse:
    actor = _importer(request)
    form = (ReferencesForm if are_references else PhotosForm).of(request, user=actor)
    page = Page(
        "Add reference people" if are_references else "Import photos",
        intro="The audit compares the person with these. Choose people like your own, photographed "
        "in the same way, on whom no model was trained. They are never recognised or trained on."
        if are_references
        else "Half of each person's photos are held back for the audit. If the archive holds a "
        "people.csv (path, person, use), that says which, and who was trained on.",
        button="Import",
        back=reverse("setup"),
    )
    return form_page(request, page, form, lambda **given: redirect(form.hand_over(actor)))


def import_records(request: HttpRequest) -> HttpResponse:
    form = RecordsForm.of(request, user=(actor := _importer(request)))
    page = Page(
        "Import people without photos",
        intro="For people whose templates lie in other systems. Give somebody a row for each of "
        "their sites. A template is a list of numbers in brackets.",
        button="Import",
        back=reverse("models"),
    )
    return form_page(request, page, form, lambda **given: redirect(form.hand_over(actor)))


def _importer(request: HttpRequest) -> User:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    if not RegisteredModel.objects.recognisers().exists():
        raise ConflictError("Register a model first. People are enrolled with it.")
    return actor


@require_POST
def begin_upload(request: HttpRequest) -> HttpResponse:
    user, size = signed_in(request, Duty.MANAGE_MODELS), request.POST.get("size", "")
    try:
        count = int(size) if size.isdecimal() and len(size) < 20 else 0
        upload = uploads.begin(user, count, name=request.POST.get("name", ""))
    except InputError as error:
        return JsonResponse({"detail": str(error)}, status=422)
    return JsonResponse({"id": upload.id, "piece": uploads.PIECE_BYTES}, status=201)


@require_POST
def add_piece(request: HttpRequest, upload_id: UUID, number: int) -> HttpResponse:
    user = signed_in(request, Duty.MANAGE_MODELS)
    upload = get_object_or_404(Upload, id=upload_id, user=user, job=None)
    uploads.add_piece(upload, number, request.read(uploads.PIECE_BYTES + 1))
    return HttpResponse(status=204)


@require_safe
def unused_uploads(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.TRACK_COPIES)
    page = page_of(request, uploads.unused())
    named = [(upload, uploads.name_of(upload)) for upload in page]
    return render(request, "models/uploads.html", {"page": page, "uploads": named})


@require_POST
def discard_upload(request: HttpRequest, upload_id: UUID) -> HttpResponse:
    uploads.discard(actor=signed_in(request, Duty.TRACK_COPIES), upload_id=upload_id)
    done(request, "The upload is destroyed.")
    return redirect("uploads")
