"""Import a table of requests that an officer sends, and say what becomes of each row."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from django import forms
from django.conf import settings
from django.utils import timezone

from unlearning.progress import silent
from vestige.accounts.models import Duty, User
from vestige.cases.deadlines import check_received
from vestige.core.errors import InputError
from vestige.core.forms import Encoding, Form
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.request_file import read_requests
from vestige.workflow.casework.arrival.bulk_import import REFUSED, file_all

# They are filed while the sender waits. The command takes more.
MOST_ROWS = 1000
PASSED_OVER = "passed_over"


class ReadingForm(Form):
    date_order = forms.ChoiceField(
        label="Order of the dates",
        help_text="Needed only if a date such as 03/04/2026 could be read two ways.",
        choices={"": "Work it out", "dmy": "Day first", "mdy": "Month first"},
        required=False,
    )
    encoding = Encoding()


@dataclass(frozen=True)
class RowOutcome:
    line: int
    status: str
    remarks: list[str]
    subject: str = ""
    name: str = ""
    received: date | None = None
    due: date | None = None


@dataclass(frozen=True)
class TableOutcome:
    """While `is_blocked`, some row cannot be read. The others may be misread, so none is filed."""

    is_blocked: bool
    remarks: list[str]
    rows: list[RowOutcome]


def import_table(
    *, actor: User, name: str, content: bytes, dry_run: bool, date_order: str, encoding: str
) -> TableOutcome:
    actor.require(Duty.HANDLE_REQUESTS)
    requests = read_requests(
        Path(name),
        remarks := Remarks(),
        zone=timezone.get_current_timezone(),
        country=settings.COUNTRY,
        date_order=date_order or None,
        encoding=encoding or None,
        content=content,
        most=MOST_ROWS,
    )
    for request in requests:
        try:
            check_received(request.received, timezone.localdate())
        except InputError as error:
            remarks.errors.append(Remark(str(error), request.line))
    unread = {error.line for error in remarks.errors}
    sound = [request for request in requests if request.line not in unread]
    statuses = file_all(sound, remarks, silent, dry_run=dry_run or bool(unread), actor=actor)
    said = defaultdict[int | None, list[str]](list)
    for remark in (*remarks.errors, *remarks.warnings):
        said[remark.line].append(remark.message)
    rows = {
        line: RowOutcome(line, REFUSED if line in unread else PASSED_OVER, messages)
        for line, messages in said.items()
        if line
    }
    for r in sound:
        rows[r.line] = RowOutcome(
            r.line, statuses[r.line], said[r.line], r.subject, r.name, r.received, r.due
        )
    return TableOutcome(bool(unread), said[None], [rows[line] for line in sorted(rows)])
