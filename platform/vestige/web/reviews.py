from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from audits.concept.report import ConceptReport
from audits.findings import TITLES
from vestige.accounts.models import Duty
from vestige.core.downloads import download
from vestige.core.errors import InputError, NotAllowedError
from vestige.core.forms import Choice, Form, Page, Text
from vestige.gallery.identifiers import identifier_of
from vestige.kinds.catalogue import kind_of
from vestige.ledger.actions import Action
from vestige.reviews import reconstructions, services
from vestige.reviews.document import concept_context, report_context
from vestige.reviews.models import AuditExport, AuditReport, Review
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.review import decisions, exports
from vestige.workflow.casework.review.exports import NewExportForm

Decision = Review.Decision
_CHOICES = {
    Decision.ACCEPT: "Accept: every required finding passed",
    Decision.QUALIFY: "Accept with an exception, whose reason is printed",
    Decision.AGAIN: "Run the audit again, with whatever evidence has been added since",
    Decision.REJECT: "Reject: discard this erased model",
}
_RELEASE = (
    "Once each of the request's models is accepted, for every request that shares it, they go "
    "live. The old ones and the person's data are then destroyed."
)
_BARS_COUNTERSIGNING = (
    "This audit was exported to you. If you decide on it, you cannot countersign its certificate. "
    "To countersign, leave the decision to another auditor."
)
_WARNINGS = {
    Decision.REJECT.value: "The erased model is destroyed, for any request that shares it too. "
    "The attempt stays on the record.",
    Decision.AGAIN.value: "",
}


def _reason(advice: str) -> Text:
    return Text(
        required=False,
        rows=3,
        max_length=services.MAX_REASON_LENGTH,
        help_text=f"{advice} An exception's reason is printed on the certificate, so do not name "
        "the person.",
    )


def _headlines(report: AuditReport) -> dict[Review.Decision, str]:
    """For each way in which it can be accepted. There is none where something is kept."""
    ways = {Decision.ACCEPT, Decision.QUALIFY} if not outcomes.kept(report.case) else set()
    return {
        each: outcomes.headline_after(report, with_exception=each == Decision.QUALIFY)
        for each in services.open_decisions(report)
        if each in ways
    }


class RewordingForm(Form):
    reason = _reason("Your decision stays as it is.")


class ReviewForm(Form):
    decision = Choice()
    reason = _reason("Needed unless you simply accept.")

    def __init__(self, *args: Any, report: AuditReport) -> None:
        super().__init__(*args)
        self._case = report.case
        choices = {each.value: _CHOICES[each] for each in services.open_decisions(report)}
        for decision, headline in _headlines(report).items():
            choices[decision] += f". The certificate will say: “{headline}”"
        self.fields["decision"] = Choice(label="Decision", choices=choices)

    def clean(self) -> dict[str, Any]:
        try:
            if not self.errors:
                decisions.check_reason(self._case, **self.cleaned_data)
        except InputError as error:
            self.add_error("reason", str(error))
        return self.cleaned_data


def report_detail(request: HttpRequest, report_id: UUID) -> HttpResponse:
    """A POST asks to see the faces."""
    report, user = get_object_or_404(AuditReport, id=report_id), signed_in(request)
    if is_asked := request.method == "POST":
        user.require(Duty.REVIEW)
        report.case.log(Action.FACES_VIEWED, user, shown="reconstructions")
    if isinstance(content := report.content, ConceptReport):
        grids = reconstructions.read_grids(report)
        context, has_pictures = concept_context(content, grids if is_asked else {}), bool(grids)
    else:
        faces = reconstructions.read(report)
        again = [identifier_of(UUID(person)) or "(erased)" for person in content.must_enrol_again]
        context = report_context(content, faces=faces if is_asked else {}, must_enrol_again=again)
        has_pictures = bool(faces)
    review = Review.objects.filter(report=report).first()
    context |= {
        "report": report,
        "review": review,
        "may_reword": review and report.case.is_open and decisions.may_reword(user, review),
        "may_review": user.may(Duty.REVIEW) and services.is_independent(user, report.case),
        "offers_faces": has_pictures and user.may(Duty.REVIEW),
        "headline": report.awaits_review and next(iter(_headlines(report).values()), ""),
        "rejections": services.rejections_before(report),
        "failed_earlier": [TITLES[name] for name in services.failed_earlier(report)],
        "exports": report.exports.select_related("auditor"),
    }
    return render(request, "reviews/report.html", context)


def decide(request: HttpRequest, report_id: UUID) -> HttpResponse:
    actor, report = signed_in(request, Duty.REVIEW), get_object_or_404(AuditReport, id=report_id)
    if not services.is_independent(actor, report.case):
        raise NotAllowedError("Whoever approved or ran an erasure may not review it.")
    if not report.awaits_review:
        first = Review.objects.filter(report=report).first()
        cause = f"{first.auditor} has already decided" if first else "This attempt's model is gone"
        messages.error(request, f"{cause}, so no decision of yours has been recorded now.")
        return redirect(report)
    page = Page(
        f"Your decision on {report.case}",
        button="Record the decision",
        warning=_WARNINGS.get(request.POST.get("decision", ""), _RELEASE),
        back=report.get_absolute_url(),
        then=report.case.get_absolute_url(),
        done="Your decision is recorded.",
        template="reviews/decide.html",
    )
    act = partial(decisions.review, actor=actor, report_id=report.id)
    if AuditExport.objects.taken_up().filter(auditor=actor, report__case=report.case).exists():
        warning = f"{page.warning} You will not be able to countersign.".strip()
        page = replace(page, intro=_BARS_COUNTERSIGNING, warning=warning)
    return form_page(request, page, ReviewForm.of(request, report=report), act, report=report)


def reword(request: HttpRequest, report_id: UUID) -> HttpResponse:
    actor, report = signed_in(request, Duty.REVIEW), get_object_or_404(AuditReport, id=report_id)
    review = decisions.check_may_reword(actor, report)
    page = Page(
        f"Reword the reason on {report.case}",
        intro="You can do this until the certificate is issued. It goes on the ledger.",
        button="Save the reason",
        back=report.get_absolute_url(),
        done="The reason is reworded.",
    )
    form = RewordingForm.of(request, initial={"reason": review.reason})
    form.fields["reason"].required = review.decision != Decision.ACCEPT
    return form_page(
        request, page, form, partial(decisions.reword, actor=actor, report_id=report.id)
    )


@require_safe
def report_json(request: HttpRequest, report_id: UUID) -> HttpResponseBase:
    report = get_object_or_404(AuditReport, id=report_id)
    name = f"{report.case.reference}-audit-{report.attempt}.json"
    return download([report.as_json()], name, "application/json")


def grant_export(request: HttpRequest, report_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    report = get_object_or_404(AuditReport, id=report_id)
    held = kind_of(report.candidate.model).export_holds
    page = Page(
        "Let an outside auditor repeat this audit",
        intro="They need an auditor's account here, which an administrator can give them.",
        button="Grant the export",
        back=report.get_absolute_url(),
        warning=f"They get both models, and {held}. Once they have downloaded it, no certificate "
        "is issued for anybody until it is confirmed deleted.",
        done="They can now download it from this report.",
    )
    act = partial(exports.grant, actor=actor, report=report)
    return form_page(request, page, NewExportForm.of(request), act)


@require_POST
def download_export(request: HttpRequest, export_id: UUID) -> HttpResponseBase:
    actor, export = signed_in(request, Duty.REVIEW), get_object_or_404(AuditExport, id=export_id)
    pieces = exports.download(actor=actor, export_id=export.id)
    return download(pieces, f"{export.report.case}-audit.zip", "application/zip")


def withdraw_export(request: HttpRequest, export_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    export = get_object_or_404(AuditExport, id=export_id)
    page = Page(
        f"Withdraw the export from {export.auditor}",
        button="Withdraw the export",
        back=export.report.get_absolute_url(),
        warning="They can no longer download it. A copy that they already have must still be "
        "confirmed deleted.",
        is_grave=False,
        done="The export is withdrawn.",
    )
    return confirmation_page(request, page, exports.withdraw, actor=actor, export=export)


def settle_export(request: HttpRequest, export_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.SETTLE_EXPORTS)
    export = get_object_or_404(AuditExport, id=export_id)
    page = Page(
        "Confirm that the export is deleted",
        button="Every copy is deleted",
        back=export.report.get_absolute_url(),
        warning=f"Certificates will rely on {export.auditor} having deleted every copy.",
        done="Confirmed.",
    )
    return confirmation_page(request, page, exports.confirm_deleted, actor=actor, export=export)
