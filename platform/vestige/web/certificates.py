import hashlib
import re
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.files.uploadedfile import UploadedFile
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.cases.models import REFERENCE_DIGITS, Case
from vestige.certificates import countersignatures, services
from vestige.certificates.downloads import as_download
from vestige.certificates.models import Certificate
from vestige.certificates.signing_keys import SigningKeys
from vestige.core import rate_limits
from vestige.core.errors import InputError
from vestige.core.forms import Form, Line, Page
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.casework.endings import after_issue

_AS_PRINTED = str.maketrans("OI", "01", "- \u2010\u2011\u2013")


class CountersignatureForm(Form):
    file = forms.FileField(label="The countersigned PDF")


@require_safe
def download_certificate(request: HttpRequest, case_id: UUID) -> HttpResponseBase:
    certificate = get_object_or_404(Certificate, case_id=case_id)
    return as_download(certificate, as_issued="as_issued" in request.GET)


class LookUpForm(Form):
    printed = Line(
        label="Its reference",
        help_text="It is at the top of page one, such as ER-1A2B3C4D.",
        max_length=300,
        required=False,
    )
    file = forms.FileField(
        label="Or the certificate's file",
        help_text="We compare it with the one that we issued, and do not keep it.",
        required=False,
        widget=forms.FileInput({"accept": "application/pdf"}),
    )


@login_not_required
def look_up(request: HttpRequest) -> HttpResponse:
    # A reference is short, so nobody may try many.
    rate_limits.count_form(request)

    def act(printed: str, file: "UploadedFile[bytes] | None") -> HttpResponse:
        certificate = _with_content(file.read()) if file else _with_reference(printed)
        if file:
            messages.success(
                request, f"Your file is the certificate {certificate.case}, unchanged."
            )
        return redirect("verify", certificate.case_id)

    page = Page(
        "Check a certificate of erasure",
        intro="See whether we issued it, and whether it still stands.",
        button="Look it up",
        layout="public/base.html",
    )
    return form_page(request, page, LookUpForm.of(request), act)


def _with_reference(printed: str) -> Certificate:
    if not printed:
        raise InputError("Give its reference, or choose its file.")
    # The address on its last page begins with the same digits. No reference has an O or an I.
    plain = printed.upper().rpartition("/VERIFY/")[2].translate(_AS_PRINTED)
    digits = re.search(rf"(?:ER|^)([0-9A-F]{{{REFERENCE_DIGITS}}})", plain)
    cases = Case.objects.referred_to_as(digits[1]) if digits else Case.objects.none()
    if (certificate := Certificate.objects.filter(case__in=cases).first()) is None:
        raise InputError("We have issued no certificate with that reference.")
    return certificate


def _with_content(pdf: bytes) -> Certificate:
    sha256 = hashlib.sha256(pdf).hexdigest()
    ours = Q(sha256=sha256) | Q(countersigned_sha256=sha256) | Q(replaced_sha256s__icontains=sha256)
    if (certificate := Certificate.objects.filter(ours).first()) is None:
        raise InputError(
            "We did not issue this file as it is. It may be a forgery, or have been printed or "
            "saved again by another program. Do not rely on it."
        )
    return certificate


@login_not_required
@require_safe
def verify(request: HttpRequest, case_id: UUID) -> HttpResponse:
    """Where the QR code leads. It shows nothing of the person, and no member of staff."""
    certificate = get_object_or_404(Certificate, case_id=case_id)
    statement = certificate.content
    context = {"certificate": certificate, "statement": statement, "findings": statement.rows}
    return render(request, "public/verify.html", context)


def countersign(request: HttpRequest, case_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.REVIEW)
    certificate = get_object_or_404(Certificate, case_id=case_id)
    countersignatures.check_may_countersign(actor, certificate)
    case = certificate.case

    def act(file: "UploadedFile[bytes]") -> None:
        after_issue.countersign(actor=actor, case_id=case.id, pdf=file.read())

    page = Page(
        f"Countersign the certificate of {case}",
        button="Add the countersignature",
        back=case.get_absolute_url(),
        done="Downloads now carry your countersignature.",
        template="reviews/countersign.html",
    )
    form, has_roots = CountersignatureForm.of(request), bool(settings.AUDITOR_ROOTS)
    return form_page(request, page, form, act, case=case, has_roots=has_roots)


@require_safe
def keys(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.ADMINISTER)
    context = {
        "keys": SigningKeys(settings.HOME).all(),
        "has_own_key": bool(settings.SIGNING_KEY),
        "is_timestamped": bool(settings.TIMESTAMP_URL),
    }
    return render(request, "settings/keys.html", context)


def rotate_key(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page(
        "Replace the generated key",
        button="Replace the key",
        back=reverse("keys"),
        warning="The present key is destroyed. Its certificates stay valid. Whoever verifies new "
        "ones needs the new trust root.",
        done="New certificates are signed with a new key.",
    )
    return confirmation_page(request, page, services.rotate_key, actor=actor)


def revoke_key(request: HttpRequest, fingerprint: str) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    if (key := SigningKeys(settings.HOME).find(fingerprint)) is None:
        raise Http404
    page = Page(
        "Revoke this key",
        intro=key.subject,
        button="Revoke the key",
        back=reverse("keys"),
        warning="Do this if somebody else may have the key. It signs nothing more, and the public "
        "page of every certificate that it signed says so.",
        done="The key is revoked.",
    )
    return confirmation_page(request, page, services.revoke_key, actor=actor, key=key)
