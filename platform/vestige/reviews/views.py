from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from audits.findings import POLICIES
from vestige.accounts.models import Role
from vestige.accounts.services import signed_in
from vestige.gallery.identifiers import identifier_of
from vestige.pages import submitted
from vestige.reviews import services
from vestige.reviews.models import AuditReport, Review
from vestige.reviews.presentation import finding_rows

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
    content = report.content
    context = {
        "report": report,
        "content": content,
        "findings": finding_rows(content.findings, POLICIES[content.policy]),
        "must_enrol_again": [
            identifier_of(UUID(p)) or "(erased)" for p in content.must_enrol_again
        ],
        "review": Review.objects.filter(report=report).first(),
        "may_review": user.role == Role.AUDITOR and user != report.case.approved_by,
        "form": form,
    }
    return render(request, "report.html", context, status=400 if form.errors else 200)
