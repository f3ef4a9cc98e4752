from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from vestige.accounts.models import Role
from vestige.accounts.services import signed_in
from vestige.gallery.identifiers import identifier_of
from vestige.pages import submitted
from vestige.reviews import reconstructions, services
from vestige.reviews.document import report_context
from vestige.reviews.models import AuditReport, Review

_CHOICES = {
    Review.Decision.ACCEPT: "Accept: every required finding passed",
    Review.Decision.QUALIFY: "Accept with an exception: the certificate will be qualified",
    Review.Decision.REJECT: "Reject: discard this candidate",
}


class ReviewForm(forms.Form):
    decision = forms.ChoiceField(widget=forms.RadioSelect)
    reason = forms.CharField(
        required=False,
        widget=forms.Textarea(attrs={"rows": 3}),
        help_text="Needed for an exception or a rejection. An exception's reason is printed on "
        "the certificate, so do not name the person.",
    )

    def offer(self, decisions: list[Review.Decision]) -> None:
        self.fields["decision"] = forms.ChoiceField(
            widget=forms.RadioSelect, choices=[(d.value, _CHOICES[d]) for d in decisions]
        )


# The page may show faces, which a browser must not keep.
@never_cache
def report_detail(request: HttpRequest, report_id: UUID) -> HttpResponse:
    report, user = get_object_or_404(AuditReport, id=report_id), signed_in(request)
    form = ReviewForm(request.POST if request.method == "POST" else None, label_suffix="")
    form.offer(services.open_decisions(report))
    if submitted(
        form,
        lambda decision, reason: services.review(
            actor=user, report_id=report.id, decision=Review.Decision(decision), reason=reason
        ),
    ):
        return redirect(report.case)
    is_auditor = user.role == Role.AUDITOR
    context = report_context(
        report.content,
        faces=reconstructions.read(report.case.person_id, report.attempt) if is_auditor else {},
        must_enrol_again=[
            identifier_of(UUID(person)) or "(erased)" for person in report.content.must_enrol_again
        ],
    ) | {
        "report": report,
        "review": Review.objects.filter(report=report).first(),
        "may_review": is_auditor and user != report.case.approved_by,
        "form": form,
    }
    return render(request, "report.html", context, status=400 if form.errors else 200)


def report_json(request: HttpRequest, report_id: UUID) -> HttpResponse:
    report = get_object_or_404(AuditReport, id=report_id)
    name = f"{report.case.reference}-audit-{report.attempt}.json"
    return HttpResponse(
        report.content.model_dump_json(indent=1),
        content_type="application/json",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )
