"""The page on which the data protection officer compares the person with their look-alikes."""

import base64
import io
from collections.abc import Collection
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from PIL import Image

from unlearning.errors import VestigeError
from unlearning.face.images import decode_photo
from vestige.accounts.duties import Duty
from vestige.accounts.services import signed_in
from vestige.cases import lookalikes
from vestige.cases.discovery import Candidate, discover
from vestige.cases.forms import LookalikeForm
from vestige.cases.models import ErasureRequest, State
from vestige.cases.states import record
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Photo
from vestige.gallery.vault import Vault
from vestige.pages import Page, form_page

_SIDE = 240
_UNFLAGGED_SHOWN = 12


def compare(request: HttpRequest, case_id: UUID) -> HttpResponse:
    """One record at a time: the one asked for, or the next that is undecided.

    Only a POST shows faces, and each that does goes on the ledger.
    """
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    case = get_object_or_404(ErasureRequest, id=case_id)
    if not lookalikes.can_decide(case):
        return redirect(case)
    found = discover(case)
    asked = request.POST.get("person_id") or request.GET.get("record")
    shown = [c for c in found.candidates if str(c.person.id) == asked] if asked else found.undecided
    if not shown:
        return redirect("case-approve" if case.state == State.RECEIVED else "case-retry", case.id)
    candidate = shown[0]
    form = LookalikeForm(
        request.POST if "decide" in request.POST else None,
        initial={"person_id": candidate.person.id},
        photos=list(candidate.person.photos.values_list("id", flat=True)),
    )

    def faces() -> dict[str, object]:
        record(case, "faces.viewed", actor, shown="a look-alike")
        own = Photo.objects.filter(person_id=case.record_id)[:_UNFLAGGED_SHOWN]
        theirs = _their_photos(candidate, request.POST.getlist("photos"))
        return {"own": list(map(picture, own)), "theirs": theirs}

    page = Page(
        "Is this the same person?",
        button="Save and continue",
        back=case.get_absolute_url(),
        then=request.path,
        template="cases/lookalikes.html",
    )
    return form_page(
        request,
        page,
        form,
        partial(lookalikes.decide, actor=actor, case_id=case.id),
        case=case,
        subject=identifier_of(case.record_id),
        left=len(found.undecided),
        identifier=identifier_of(candidate.person.id),
        has_like_identifier=candidate.has_like_identifier,
        held=candidate.person.photos.count(),
        # Called by the template, so that a decision that leaves the page logs no viewing.
        faces=faces if request.method == "POST" else None,
    )


def _their_photos(candidate: Candidate, ticked: Collection[str]) -> list[dict[str, Any]]:
    photos = sorted(
        candidate.person.photos.all(), key=lambda p: (p.id not in candidate.photos, p.id)
    )
    return [
        {
            "id": photo.id,
            "picture": picture(photo),
            "is_copy": photo.id in candidate.same_photo,
            "is_alike": photo.id in candidate.same_face,
            "is_ticked": str(photo.id) in ticked,
        }
        for photo in photos[: len(candidate.photos) + _UNFLAGGED_SHOWN]
    ]


def picture(photo: Photo) -> str:
    """A small JPEG within the page, so that no address serves a face. Empty if it is damaged."""
    try:
        image = Image.fromarray(decode_photo(Vault(photo.person_id).read(photo.vault_name)))
    except VestigeError:
        return ""
    image.thumbnail((_SIDE, _SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
