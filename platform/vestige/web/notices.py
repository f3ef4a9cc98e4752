from functools import partial
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.core.forms import Day, Form, Line, Page, Text
from vestige.notices import wording
from vestige.notices.models import Kind, Notice, Wording
from vestige.web.pages import form_page, page_of, signed_in
from vestige.workflow.casework import delivery
from vestige.workflow.casework.overview import listing


class WordingForm(Form):
    subject = Line(max_length=200)
    body = Text(label="Text", rows=16, max_length=10_000)


class PostingForm(Form):
    sent_on = Day(label="The day on which it was sent", required=False)


def notice(request: HttpRequest, notice_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    shown = get_object_or_404(Notice, id=notice_id)
    page = Page(
        str(shown),
        button="Correct the day" if shown.sent_at else "I have sent this",
        back=shown.case.get_absolute_url(),
        done="Noted as sent.",
        template="cases/notice.html",
    )
    form = PostingForm.of(request, initial={"sent_on": timezone.localdate(shown.sent_at)})
    act = partial(delivery.mark_sent, actor=actor, notice_id=notice_id)
    return form_page(request, page, form, act, notice=shown, letter=shown.letter)


@require_safe
def to_send_by_hand(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.HANDLE_REQUESTS)
    notices = listing.notices_by_hand().select_related("case")
    return render(request, "cases/by_hand.html", {"notices": page_of(request, notices)})


@require_safe
def wordings(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.WORD_NOTICES)
    own = set(Wording.objects.values_list("kind", flat=True))
    return render(request, "settings/wordings.html", {"kinds": [(k, k in own) for k in Kind]})


def edit_wording(request: HttpRequest, name: str) -> HttpResponse:
    actor = signed_in(request, Duty.WORD_NOTICES)
    if name not in Kind.values:
        raise Http404
    kind = Kind(name)
    if "reset" in request.POST:
        wording.reset(actor=actor, kind=kind)
        return redirect(request.path)
    current, needed = wording.current(kind), wording.required(kind)
    page = Page(
        kind.label,
        intro=f"You can use {wording.as_written(wording.allowed(kind))}."
        + (f" The text must keep {wording.as_written(needed)}." if needed else ""),
        button="Save",
        back=reverse("wordings"),
        done="Saved. Notices that are already written keep their words.",
        template="settings/wording.html",
    )
    form = WordingForm.of(request, initial={"subject": current.subject, "body": current.body})
    return form_page(request, page, form, partial(wording.change, actor=actor, kind=kind))
