"""`vestige erase face` and `vestige audit face`. They work on files alone."""

import sys
from argparse import Namespace
from pathlib import Path

from audits.face.audit import audit_face
from audits.face.report import FaceReport
from audits.findings import POLICIES, Result, check_model_policy
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.people import FacePhoto, check_subjects
from unlearning.face.record import read_record, record_path
from unlearning.face.settings import parse_settings
from unlearning.progress import Progress
from unlearning.tables import clean_identifier
from vestige.cli import face_inputs as inputs
from vestige.cli import terminal
from vestige.cli.status import Exit

_EXITS = {Result.PASS: Exit.DONE, Result.FAIL: Exit.FAILED, Result.INCONCLUSIVE: Exit.INCONCLUSIVE}


def erase(arguments: Namespace) -> Exit:
    settings, profile = inputs.settings(arguments.set), inputs.profile(arguments)
    parse_settings(arguments.method, settings)
    out: Path = arguments.out
    inputs.check_output(out, [arguments.model, arguments.people, arguments.base])
    subjects, listings = _read_people(arguments)
    model = load_model(arguments.model, profile)
    model.check_trainable()
    inputs.check_suffix(out, model)
    base = arguments.base and load_model(arguments.base, profile)

    # Photos that only the audit may see are not even opened.
    listings = [listing for listing in listings if not listing.use.audit_only]
    with terminal.showing_progress() as progress:
        erasure = erase_face(
            model,
            _photos(arguments, listings, model, progress),
            subjects=subjects,
            method=arguments.method,
            settings=settings,
            base=base,
            seed=arguments.seed,
            checkpoint=inputs.checkpoint_path(out),
            progress=progress,
        )
    inputs.write_output(record_path(out), erasure.record.model_dump_json(indent=1).encode())
    inputs.write_output(out, erasure.model.content)
    if rows := erasure.record.removed_classifier_rows:
        print(f"Removed classifier rows {', '.join(map(str, rows))}; later rows have moved up.")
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
    profile = inputs.profile(arguments)
    before, after = load_model(arguments.before, profile), load_model(arguments.after, profile)
    if arguments.base is not None:
        load_model(arguments.base, profile)
        print("Note: no finding that this release tests uses --base.", file=sys.stderr)
    record = read_record(arguments.after)

    with terminal.showing_progress() as progress:
        report = audit_face(
            before,
            after,
            _photos(arguments, listings, before, progress),
            subject=subjects[0],
            policy=arguments.policy,
            record=record,
            seed=arguments.seed,
            progress=progress,
        )
    if arguments.json:
        print(report.model_dump_json(indent=1))
    else:
        _print_report(report)
    return _EXITS[report.result]


def _read_people(arguments: Namespace) -> tuple[list[str], list[Listing]]:
    subjects = list(dict.fromkeys(map(clean_identifier, arguments.subject)))
    listings = read_manifest(arguments.people)
    check_subjects(subjects, ((listing.person, listing.use) for listing in listings))
    return subjects, listings


def _photos(
    arguments: Namespace, listings: list[Listing], model: FaceModel, progress: Progress
) -> list[FacePhoto]:
    align, cache = inputs.aligner(arguments, model), inputs.cache(arguments, model)
    return load_photos(listings, align, progress, cache=cache)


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
