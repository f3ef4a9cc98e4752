"""File the requests of a table. Doing it again files none twice."""

from collections.abc import Sequence

from django.db import transaction

from unlearning.progress import Progress
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.models import Case, Channel
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.request_file import Request
from vestige.workflow.casework.filing import file_case, person_to_erase

FILED, ON_FILE, REFUSED = "filed", "already_filed", "refused"


def file_all(
    requests: Sequence[Request],
    remarks: Remarks,
    progress: Progress,
    *,
    dry_run: bool,
    actor: User | None = None,
) -> dict[int, str]:
    """What became of each line, or would. Of two rows for one person the earlier date counts."""
    statuses, first_lines = {}, dict[str, int]()
    for done, request in enumerate(sorted(requests, key=lambda r: r.received), start=1):
        first = first_lines.setdefault(request.subject, request.line)
        try:
            if first == request.line:
                statuses[request.line] = _file(request, remarks, actor, dry_run=dry_run)
            else:
                statuses[request.line] = REFUSED if statuses[first] == REFUSED else ON_FILE
                remarks.warnings.append(Remark(f"It repeats line {first}'s subject.", request.line))
        except (InputError, ConflictError) as error:
            statuses[request.line] = REFUSED
            remarks.errors.append(Remark(str(error), request.line))
        progress("Filing", done / len(requests))
    return statuses


@transaction.atomic
def _file(request: Request, remarks: Remarks, actor: User | None, *, dry_run: bool) -> str:
    theirs = Case.objects.filter(pseudonym=pseudonym_of(request.subject))
    if theirs.filter(received=request.received).exists():
        return ON_FILE
    if earlier := theirs.filter(closed_at=None, received__lt=request.received).first():
        remarks.warnings.append(
            Remark(f"{earlier.reference} is open for them already.", request.line)
        )
        return ON_FILE
    if answered := theirs.erased().filter(closed_at__date__gt=request.received).first():
        remarks.warnings.append(
            Remark(f"{answered.reference} has erased them since.", request.line)
        )
        return ON_FILE
    if later := theirs.filter(closed_at=None).first():
        raise ConflictError(
            f"{later.reference} is open for them, but counts from a later day, {later.received}. "
            f"Correct its date of receipt, or answer it by {request.due}."
        )
    if dry_run:
        person_to_erase(request.subject)
    else:
        file_case(
            actor=actor,
            subject=request.subject,
            received=request.received,
            regime=request.regime,
            country=request.country,
            details=Details(name=request.name, email=request.email),
            channel=Channel.IMPORT,
        )
    return FILED
