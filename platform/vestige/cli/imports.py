"""`vestige import`. A dry run uses an installation if there is one, and never makes one."""

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

from unlearning.files import read_input
from unlearning.readers.tables import MAX_BYTES, clean_identifier
from vestige import terminal
from vestige.cases.deadlines import check_received, usual_country
from vestige.core import environment
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.core.home import Home
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.request_file import read_requests
from vestige.startup import start, start_existing

if TYPE_CHECKING:
    from vestige.intake.photo_sources import PhotoSource
    from vestige.workflow.enrolment.enroller import Enroller

_MOST_SHOWN = 50

Rows = Sequence[dict[str, Any]]
_Import = Callable[[Namespace, Remarks], Rows]


def _reported(name: str) -> Callable[[_Import], Callable[[Namespace], Exit]]:
    """Make a command of an import, whose rows are called `name`."""
    return lambda run: lambda arguments: _report(name, run, arguments)


@_reported("people")
def records(arguments: Namespace, remarks: Remarks) -> Rows:
    start_existing()
    from vestige.intake.record_file import read_records
    from vestige.workflow.enrolment.importer import import_records

    content = read_input(arguments.file, what="table", limit=MAX_BYTES)
    rows = read_records(content, arguments.file, remarks, arguments.encoding)
    if (enroller := _enroller(arguments)) is None:
        raise InputError("Enrolment needs a model. Run 'vestige model register' first.")
    choices = {"dry_run": arguments.dry_run, "near_misses_differ": bool(arguments.near_misses)}
    with enroller, terminal.showing_progress() as progress:
        return list(map(asdict, import_records(enroller, rows, remarks, progress, **choices)))


@_reported("requests")
def requests(arguments: Namespace, remarks: Remarks) -> Rows:
    zone = environment.time_zone()
    read = read_requests(
        arguments.file,
        remarks,
        zone=zone,
        country=usual_country(),
        date_order=arguments.date_order,
        encoding=arguments.encoding,
    )
    for request in read:
        try:
            check_received(request.received, datetime.now(zone).date())
        except InputError as error:
            remarks.errors.append(Remark(str(error), request.line))
    statuses: dict[int, str] = {}
    # One bad row may mean that the others were misread, so then none is filed.
    if not remarks.errors and _installed(arguments):
        from vestige.workflow.casework.arrival.bulk_import import file_all

        with terminal.showing_progress() as progress:
            statuses = file_all(read, remarks, progress, dry_run=arguments.dry_run)
    return [
        {
            "line": request.line,
            "subject": request.subject,
            "received": request.received.isoformat(),
            "due": request.due.isoformat(),
            "regime": request.regime,
            "country": request.country,
            "status": statuses.get(request.line, "read"),
        }
        for request in read
    ]


@_reported("people")
def photos(arguments: Namespace, remarks: Remarks) -> Rows:
    from vestige.intake.photo_sources import opened

    with opened(arguments.source, remarks, arguments.encoding) as source:
        return _enrol(source, arguments.declared_in or source.citation, arguments, remarks)


@_reported("people")
def compreface(arguments: Namespace, remarks: Remarks) -> Rows:
    start_existing()
    from vestige.connectors.photo_source import importable, source_of

    return _enrol(source_of(importable(arguments.system), remarks), "", arguments, remarks)


def _enrol(source: "PhotoSource", declared_in: str, arguments: Namespace, remarks: Remarks) -> Rows:
    from unlearning.face.alignment import DlibAligner
    from unlearning.face.crops import DLIB_CROP
    from vestige.intake.photo_import import import_people, only_read
    from vestige.intake.photo_reader import PhotoReader

    returning = set(map(clean_identifier, arguments.returning))
    if bool(returning) != bool((arguments.consent or "").strip()):
        raise InputError("--returning and --consent go together: who, and where they agreed.")
    with ExitStack() as stack:
        progress = stack.enter_context(terminal.showing_progress())
        if not (_installed(arguments) and (enroller := _enroller(arguments))):
            reader = PhotoReader(source, DlibAligner(DLIB_CROP), remarks, arguments.skip_unusable)
            return list(map(asdict, import_people(reader, only_read, progress)))
        from vestige.gallery.sites import checked_site
        from vestige.training_sets.sets import source_key
        from vestige.workflow.enrolment.importer import Enrolling

        stack.enter_context(enroller)
        reader = PhotoReader(source, enroller.align, remarks, arguments.skip_unusable)
        take = Enrolling(
            enroller,
            declared_in,
            arguments.dry_run,
            returning,
            arguments.consent or "",
            near_misses_differ=bool(arguments.near_misses),
            site=checked_site(vars(arguments).get("site", "")),
            source=source_key(_folder_of(source, arguments) if "source" in arguments else ""),
        )
        return list(map(asdict, import_people(reader, take, progress)))


def _folder_of(source: "PhotoSource", arguments: Namespace) -> str:
    """A manifest's photos may lie anywhere."""
    if (given := arguments.source).is_dir() or given.suffix.lower() == ".zip":
        return str(given.resolve())
    return os.path.commonpath([given.resolve(), *(each.path.resolve() for each in source.listings)])


def remove_leaver(arguments: Namespace) -> None:
    from vestige.cli.jobs import carried_out
    from vestige.workflow.enrolment import leavers

    if job := leavers.remove(actor=None, identifier=arguments.name):
        carried_out(job)
    else:
        print("They have left as of today, and will fall due under the retention schedule.")


def no_sources(arguments: Namespace) -> None:
    from vestige.organisation.services import change

    change(actor=None, keeps_no_imports=True)
    print("Certificates will say that this is declared.")


def _enroller(arguments: Namespace) -> "Enroller | None":
    from vestige.registry.models import RegisteredModel
    from vestige.workflow.enrolment.enroller import Enroller

    models = RegisteredModel.objects.recognisers()
    if arguments.model is not None and not (models := models.filter(name=arguments.model)):
        raise InputError(f"No model is registered as {arguments.model!r}.")
    if len(models) > 1:
        raise InputError("Several models are registered. Name the one to enrol with, by --model.")
    if not (models or arguments.dry_run):
        raise InputError("Enrolment needs a model. Run 'vestige model register' first.")
    return Enroller(models[0].live) if models else None


def _installed(arguments: Namespace) -> bool:
    if arguments.dry_run and not Home.from_environment().exists():
        return False
    start()
    return True


def _report(name: str, run: _Import, arguments: Namespace) -> Exit:
    remarks, rows = Remarks(), list[dict[str, Any]]()
    try:
        rows += run(arguments, remarks)
    except InputError as error:
        remarks.errors.append(Remark(str(error)))
    except OSError as error:
        remarks.errors.append(Remark(f"It stopped: {error.strerror}. Run it again to go on."))
    remarks.errors.sort(key=lambda remark: remark.line or 0)
    if arguments.json:
        print(json.dumps({name: rows, **remarks.as_json(), "dry_run": arguments.dry_run}, indent=2))
    else:
        _print(name, rows, dry_run=arguments.dry_run)
    for kind, said in (("Warning", remarks.warnings), ("Error", remarks.errors)):
        for remark in said[:_MOST_SHOWN]:
            print(f"{kind}: {terminal.printable(str(remark))}", file=sys.stderr)
        if len(said) > _MOST_SHOWN:
            print(f"{kind}: {len(said) - _MOST_SHOWN:,} more. --json lists all.", file=sys.stderr)
    return Exit.BAD_INPUT if remarks.errors else Exit.DONE


def _print(name: str, rows: Rows, *, dry_run: bool) -> None:
    if rows:
        terminal.print_rows(rows[:_MOST_SHOWN])
        counts = Counter(row["status"].replace("_", " ") for row in rows)
        print(f"{name.capitalize()}: " + ", ".join(f"{n:,} {what}" for what, n in counts.items()))
    if dry_run:
        print("This was a dry run. Nothing was changed.")
    elif rows and all(row["status"] in ("read", "refused") for row in rows):
        print("Nothing was changed.")
