"""`vestige erase face` and `vestige audit face`. They work on files alone."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from audits.face.audit import audit_face
from audits.face.report import FaceReport
from audits.findings import POLICIES, Result, check_model_policy
from unlearning.errors import InputError
from unlearning.face.alignment import Aligner, AlreadyAligned
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.people import check_subjects
from unlearning.face.record import read_record, record_path
from unlearning.face.settings import parse_settings
from unlearning.files import write_atomically
from unlearning.tables import clean_cell
from vestige.cli import terminal
from vestige.cli.status import Exit

_EXITS = {Result.PASS: Exit.DONE, Result.FAIL: Exit.FAILED, Result.INCONCLUSIVE: Exit.INCONCLUSIVE}


def erase(arguments: Namespace) -> Exit:
    settings = _settings(arguments.set)
    parse_settings(arguments.method, settings)
    out: Path = arguments.out
    _check_output(out, [arguments.model, arguments.people, arguments.base])
    subjects, listings = _read_people(arguments)
    model = load_model(arguments.model)
    _check_base(arguments.base, f"the method {arguments.method}")

    # Photos that only the audit may see are not even opened.
    listings = [listing for listing in listings if not listing.use.audit_only]
    with terminal.showing_progress() as progress:
        erasure = erase_face(
            model,
            load_photos(listings, _aligner(arguments, model), progress),
            subjects=subjects,
            method=arguments.method,
            settings=settings,
            seed=arguments.seed,
            progress=progress,
        )
    try:
        write_atomically(record_path(out), erasure.record.model_dump_json(indent=1).encode())
        write_atomically(out, erasure.model.content)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    for warning in erasure.record.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {out} (SHA-256 {erasure.model.sha256})")
    print(f"Wrote {record_path(out)}. It fingerprints the photos used: delete it after the audit.")
    print("Nothing is proven until 'vestige audit face' has tested the model.")
    return Exit.DONE


def audit(arguments: Namespace) -> Exit:
    check_model_policy(arguments.policy)
    subjects, listings = _read_people(arguments)
    if len(subjects) > 1:
        raise InputError("An audit speaks for one person. Run it once for each subject.")
    before, after = load_model(arguments.before), load_model(arguments.after)
    _check_base(arguments.base, "the findings that this release tests")
    rule, record = before.rule, read_record(arguments.after)
    if arguments.threshold is not None:
        rule = replace(rule, threshold=arguments.threshold)

    with terminal.showing_progress() as progress:
        report = audit_face(
            before,
            after,
            load_photos(listings, _aligner(arguments, before), progress),
            subject=subjects[0],
            policy=arguments.policy,
            record=record,
            rule=rule,
            seed=arguments.seed,
            progress=progress,
        )
    if arguments.json:
        print(report.model_dump_json(indent=1))
    else:
        _print_report(report)
    return _EXITS[report.result]


def _read_people(arguments: Namespace) -> tuple[list[str], list[Listing]]:
    subjects = list(dict.fromkeys(map(clean_cell, arguments.subject)))
    listings = read_manifest(arguments.people)
    check_subjects(subjects, ((listing.person, listing.use) for listing in listings))
    return subjects, listings


def _aligner(arguments: Namespace, model: FaceModel) -> Aligner:
    return AlreadyAligned(model.crop_shape) if arguments.aligned else model.aligner()


def _settings(assignments: list[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
    return dict(assignment.split("=", 1) for assignment in assignments)


def _check_output(out: Path, inputs: list[Path | None]) -> None:
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name the file to write.")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError("--out would overwrite an input. The audit needs the model from before.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"--out {out} cannot be written: {folder} is not a writable folder.")


def _check_base(base: Path | None, user: str) -> None:
    if base is not None:
        load_model(base)
        print(f"Note: --base is not used by {user}.", file=sys.stderr)


def _print_report(report: FaceReport) -> None:
    console = terminal.console()
    console.print(f"Result under the policy '{report.policy}': {report.result}\n", style="bold")
    terminal.print_findings(report.findings, POLICIES[report.policy])
    console.print()
    figures = [figure for f in report.findings.values() for figure in f.figures.values()]
    terminal.print_figures([*figures, *report.verification.values()])
    console.print()
    if report.must_enrol_again:
        console.print(f"Must enrol again: {', '.join(report.must_enrol_again)}")
    for line in (*report.notes, *report.limits):
        console.print(f"- {line}", soft_wrap=True)
