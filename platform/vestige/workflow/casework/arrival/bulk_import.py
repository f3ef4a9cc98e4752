"""File the requests of a table. Doing it again files none twice."""

from collections.abc import Sequence

from django.db import transaction

from unlearning.progress import Progress
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.models import Case, Channel
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of, search_key
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.request_file import Request
from vestige.workflow.casework.arrival.filing import file_case, find_person, is_free, nobody_under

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
    # By person, the line whose request is now open, or would be.
    statuses, open_lines = {}, dict[tuple[str, ...], int]()
    for done, request in enumerate(sorted(requests, key=lambda r: r.received), start=1):
        person = tuple(_keys(request).values())
        try:
            if first := open_lines.get(person):
                statuses[request.line] = ON_FILE
                remarks.warnings.append(Remark(f"It repeats line {first}'s subject.", request.line))
            else:
                statuses[request.line] = _file(request, remarks, actor, dry_run=dry_run)
        except (InputError, ConflictError) as error:
            statuses[request.line] = REFUSED
            remarks.errors.append(Remark(str(error), request.line))
        if statuses[request.line] == FILED:
            open_lines[person] = request.line
        progress("Filing", done / len(requests))
    return statuses


def _keys(request: Request) -> dict[str, str]:
    """By which their other requests are known."""
    if request.subject:
        return {"claimed": pseudonym_of(request.subject)}
    return {"name_key": search_key(request.name), "email_key": search_key(request.email)}


@transaction.atomic
def _file(request: Request, remarks: Remarks, actor: User | None, *, dry_run: bool) -> str:
    if not (request.subject or request.name or request.email):
        raise InputError("It has no identifier, name or email address.")
    # Anybody can send the public form under their identifier, and withdraw it again.
    theirs = Case.objects.filter(**_keys(request)).exclude(channel=Channel.FORM, verified_at=None)
    if theirs.filter(received=request.received).exists():
        return ON_FILE
    if earlier := theirs.filter(closed_at=None, received__lt=request.received).first():
        remarks.warnings.append(
            Remark(f"{earlier.reference} is open for them already.", request.line)
        )
        return ON_FILE
    erased_since = theirs.erased().filter(closed_at__date__gt=request.received)
    if answered := erased_since.first():
        remarks.warnings.append(
            Remark(f"{answered.reference} has erased them since.", request.line)
        )
        return ON_FILE
    if later := theirs.filter(closed_at=None).first():
        raise ConflictError(
            f"{later.reference} is open for them, but counts from a later day, {later.received}. "
            f"Correct its date of receipt, or answer it by {request.due}."
        )
    if not (request.subject and find_person(request.subject)):
        why = nobody_under(request.subject) if request.subject else "It has no identifier."
        remarks.warnings.append(Remark(f"{why} It is filed without a record.", request.line))
    if not dry_run:
        file_case(
            actor=actor,
            subject=request.subject if is_free(request.subject) else "",
            received=request.received,
            regime=request.regime,
            country=request.country,
            details=Details(identifier=request.subject, name=request.name, email=request.email),
            channel=Channel.IMPORT,
        )
    return FILED
