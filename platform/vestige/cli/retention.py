"""The retention schedule, and the dates that it runs from."""

from argparse import Namespace

from unlearning.files import read_input
from unlearning.readers.tables import MAX_BYTES
from vestige import terminal
from vestige.intake.attendance_file import read_reports
from vestige.organisation import services
from vestige.workflow.casework import retention
from vestige.workflow.enrolment import leavers


def schedule(arguments: Namespace) -> None:
    services.change(actor=None, **retention.ScheduleForm(vars(arguments)).checked())
    print(f"The schedule is set. People who are due under it now: {len(retention.due()):,}.")


def import_dates(arguments: Namespace) -> None:
    content = read_input(arguments.file, what="table", limit=MAX_BYTES)
    reports = read_reports(content, arguments.file, arguments.encoding, arguments.date_order)
    for identifier in (unknown := leavers.report(actor=None, reports=reports)):
        terminal.warn(terminal.printable(f"nobody is enrolled as {identifier}."))
    print(f"Rows noted: {len(reports) - len(unknown):,}. Due now: {len(retention.due()):,}.")
