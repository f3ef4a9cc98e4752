import hmac
from functools import partial
from typing import Any
from uuid import UUID

from allauth.account.adapter import get_adapter
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from vestige.cases.case_file import Details
from vestige.cases.deadlines import worded
from vestige.cases.evidence import MAX_PHOTOS
from vestige.cases.law import Ground
from vestige.cases.models import Case, State
from vestige.certificates.downloads import as_download
from vestige.certificates.models import Certificate
from vestige.core import rate_limits
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice, Form, Line, Page, Photos, Text
from vestige.gallery.identifiers import MAX_LENGTH
from vestige.notices.models import Kind
from vestige.web.pages import done, form_page
from vestige.workflow.casework.arrival import submissions
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.handling import attachments

_LAYOUT = "public/base.html"
_WHERE = {
    "gdpr": "The European Union, or somewhere not listed",
    "uk-gdpr": "The United Kingdom",
    "ccpa": "California",
}
_PHOTOS_HELP = (
    "Three or more recent, different photos of your face help us test the erasure. We use them "
    "for that test and to find you, and then destroy them. Up to 10 MB at a time."
)


class PublicForm(Form):
    name = Line(label="Full name", widget=forms.TextInput({"autocomplete": "name"}))
    email = forms.EmailField(
        label="Email address",
        help_text="We send a code to it now, and our answer later.",
        max_length=254,
        widget=forms.EmailInput({"autocomplete": "email"}),
    )
    identifier = Line(
        label="Your number or username with us",
        help_text="Such as a member, staff or customer number. It helps us find you.",
        max_length=MAX_LENGTH,
        required=False,
    )
    regime = Choice(label="Where do you live?", choices=_WHERE, initial="gdpr")
    ground = forms.ChoiceField(label="Reason for the request", choices=Ground)
    agent = Line(
        label="If you act for this person, your own name",
        help_text="Give your own email address above. We will ask for proof of your authority.",
        required=False,
    )
    message = Text(label="Anything else that we should know", required=False, rows=3)
    photos = Photos(label="Photos of you", help_text=_PHOTOS_HELP, required=False)


class CodeForm(Form):
    code = forms.CharField(
        label="Six-digit code",
        max_length=20,
        widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code"}),
    )


class PhotosForm(Form):
    photos = Photos(label="Photos of you", help_text=_PHOTOS_HELP)


@login_not_required
def request_erasure(request: HttpRequest) -> HttpResponse:
    if not submissions.is_open():
        return render(request, "public/closed.html")
    rate_limits.count_form(request)

    def act(regime: str, ground: str, photos: list[bytes], **details: Any) -> HttpResponse:
        submission = submissions.submit(
            details=Details(**details),
            regime=regime,
            ground=ground,
            photos=photos,
            visitor=get_adapter().get_client_ip(request),
        )
        return redirect("public-code", submission.id)

    page = Page(
        "Ask us to erase your data",
        intro="This covers your photos, and what our face recognition has learnt from them. "
        "It is free. We answer within a month, or 45 days if you live in California.",
        button="Continue",
        layout=_LAYOUT,
    )
    return form_page(request, page, PublicForm.of(request), act)


@login_not_required
def enter_code(request: HttpRequest, submission_id: UUID) -> HttpResponse:
    def act(code: str) -> HttpResponse:
        case = submissions.confirm(submission_id=submission_id, code=code)
        return redirect("status", case.id, case.file.details().status_token)

    address = submissions.address_of(submission_id)
    page = Page(
        "Check your email",
        intro=f"We have sent a code to {address or 'your address'}. Your request reaches us once "
        "you enter it.",
        template="public/code.html",
        button="Send my request",
        back=reverse("public-form"),
        done="We have your request. Keep this page's address private: it is also in our mail.",
        layout=_LAYOUT,
    )
    form = CodeForm.of(request)
    return form_page(request, page, form, act, submission_id=submission_id, address=address)


@login_not_required
@require_POST
def resend_code(request: HttpRequest, submission_id: UUID) -> HttpResponse:
    rate_limits.count_form(request)
    try:
        submissions.resend(submission_id=submission_id)
    except ConflictError as error:
        messages.error(request, str(error))
    else:
        done(request, "We have sent a new code. The last one no longer works.")
    return redirect("public-code", submission_id)


@login_not_required
@require_safe
def status(request: HttpRequest, case_id: UUID, token: str) -> HttpResponse:
    """Until their identity is confirmed, it reads the same whether or not they are enrolled."""
    case = _opened_by(case_id, token)
    main, notices = (
        case.as_its_sender_sees_it,
        case.notices.standing().exclude(kind=Kind.NEW_MODEL),
    )
    if not main.is_extended:
        # It would promise a day that does not count until it has gone out.
        notices = notices.exclude(kind=Kind.EXTENSION, sent_at=None)
    photos = main.evidence.photo_count()
    context = {
        "case": case,
        "token": token,
        "letters": [(notice, notice.letter) for notice in notices.order_by("-created_at")],
        "main": main,
        "outlook": _outlook(main, case),
        "certificate": _certificate_of(case),
        "can_withdraw": closing.withdraw.is_open(main),
        "takes_photos": attachments.add_photos.is_open(main) and photos < MAX_PHOTOS,
        "photos": photos,
    }
    return render(request, "public/status.html", context)


def _outlook(main: Case, case: Case) -> str:
    """What to expect next, as the latest notice that speaks of it has it. Empty once answered."""
    today = timezone.localdate()
    if not main.is_open:
        # Somebody unconfirmed is merged only into a request from their own mailbox.
        merged = f"We have merged it into {case.duplicate_of}, and answer to the same address."
        return merged * case.dealt_with_under.is_open
    if main.hold_until:
        when = f"by {worded(main.hold_until)}" if main.hold_until >= today else "as soon as we can"
        return f"Your request is on hold. We will look at it again {when}."
    told = case.notices.standing().filter(kind__in=(Kind.PENDING, Kind.NEW_DAY)).last()
    if main.state == State.PENDING and told and told.promises and told.promises >= today:
        return f"Your erasure is pending until {worded(told.promises)}."
    if main.due < today:
        return (
            f"We had until {worded(main.due)}, and have not finished. "
            "We will write to you as soon as we have."
        )
    return f"We will answer by {worded(main.due)}."


@login_not_required
def add_photos(request: HttpRequest, case_id: UUID, token: str) -> HttpResponse:
    rate_limits.count_form(request)
    case = _opened_by(case_id, token).as_its_sender_sees_it
    attachments.add_photos.check(case)
    page = Page(
        "Send photos for the test",
        button="Send the photos",
        back=reverse("status", args=[case_id, token]),
        done="We have your photos.",
        layout=_LAYOUT,
    )
    act = partial(attachments.add_photos, actor=None, case_id=case.id)
    return form_page(request, page, PhotosForm.of(request), act)


@login_not_required
def withdraw(request: HttpRequest, case_id: UUID, token: str) -> HttpResponse:
    own = _opened_by(case_id, token)
    closing.withdraw.check(case := own.as_its_sender_sees_it)
    others = [
        f"This also withdraws {each}, which is about the same person and arrived on "
        f"{worded(each.received)}. Its sender is told. If it should go on, write to us instead."
        for each in case.with_followers()
        if each != own
    ]
    page = Page(
        "Withdraw your request",
        button="Withdraw my request",
        back=reverse("status", args=[case_id, token]),
        warning="We will close this request and erase nothing. You can make a new one at any time.",
        done="Your request is withdrawn.",
        layout=_LAYOUT,
    )
    act = partial(closing.withdraw, actor=None, case_id=case.id)
    return form_page(request, page, Form.of(request), act, effects=lambda: others)


@login_not_required
@require_safe
def certificate(request: HttpRequest, case_id: UUID, token: str) -> HttpResponseBase:
    if (issued := _certificate_of(_opened_by(case_id, token))) is None:
        raise Http404
    return as_download(issued)


def _opened_by(case_id: UUID, token: str) -> Case:
    case = get_object_or_404(Case, id=case_id)
    if not hmac.compare_digest(case.file.details().status_token, token):
        raise Http404
    return case


def _certificate_of(case: Case) -> Certificate | None:
    issued = Certificate.objects.filter(case=case.dealt_with_under)
    return issued.first() if case.verified_at else None
