"""What is done for one person outside any erasure."""

from functools import partial

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.core.forms import Form, Line, Page
from vestige.gallery.identifiers import MAX_LENGTH
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import access_copy
from vestige.workflow.enrolment import leavers


class LeaverForm(Form):
    identifier = Line(label="Their identifier", max_length=MAX_LENGTH)


def remove_leaver(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.REMOVE_LEAVERS)
    page = Page(
        "Remove a leaver",
        intro="This is no erasure. No model changes, no other system is told, and they can be "
        "enrolled again.",
        button="Remove them",
        back=reverse("models"),
        warning="Their photos and templates here are destroyed for good.",
        done="They are removed.",
    )
    return form_page(request, page, LeaverForm.of(request), partial(leavers.remove, actor=actor))


def give_copy(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    page = Page(
        "Give somebody a copy of their data",
        intro="For a request under Article 15. It has what Vestige holds on them, and the models "
        "that learnt from them. The download goes on the ledger. Delete your own copy afterwards.",
        button="Download the copy",
        back=reverse("case-list"),
    )
    form = access_copy.CopyForm.of(request)
    return form_page(request, page, form, partial(access_copy.give, actor=actor))
