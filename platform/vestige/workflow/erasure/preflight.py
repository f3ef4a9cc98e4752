"""Find what would stop or spoil a certificate while the person's data is still there."""

from unlearning.errors import InputError
from vestige.cases.models import Case
from vestige.certificates.rendering import check_fonts
from vestige.core.errors import ConflictError
from vestige.organisation.models import Organisation
from vestige.registry.models import Deployment, RegisteredModel
from vestige.reviews.models import AuditExport, AuditReport
from vestige.workflow.casework import outcomes, planner, tasks
from vestige.workflow.casework.decisions import check_reason_names_nobody


def check_wording(case: Case) -> None:
    """Call on a worker, since its fonts decide."""
    if outcomes.kept(case):
        return
    reports = list(case.reports.accepted())
    texts = _texts(case, reports)
    try:
        # Another name of theirs may have come to light since the review.
        for report in reports:
            check_reason_names_nobody(case, report.review.reason, "The auditor's reason")
        check_fonts({what: " ".join(lines) for what, lines in texts.items()})
    except InputError as error:
        raise ConflictError(f"The certificate of {case} could not be issued. {error}") from None


def _texts(case: Case, reports: list[AuditReport]) -> dict[str, list[str]]:
    """All that a certificate prints and that somebody typed, or that came out of their files."""
    declarations = [*case.plan.declarations, *planner.declarations_of(case)]
    exports = AuditExport.objects.filter(report__case=case).exclude(downloaded_at=None)
    people = [case.approved_by, *(r.review.auditor for r in reports), *(e.auditor for e in exports)]
    return {
        "the organisation's name": [Organisation.current().name],
        "a model's name": [model.name for model in RegisteredModel.objects.all()],
        "a deployment's name": [copy.name for copy in Deployment.objects.filter(retired_at=None)],
        "a system's name": [*map(str, case.tasks.all()), *tasks.standing_systems()],
        "a declaration's citation": [declaration.source for declaration in declarations],
        "a colleague's name": list(map(str, people)),
        "the auditor's reason": [r.review.reason for r in reports if r.review.is_exception],
        "a note on the erasure": [n for r in reports for n in (*r.warnings, *r.content.notes)],
    }
