"""`vestige erase face`. It works on files alone."""

import sys
from argparse import Namespace
from pathlib import Path

from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.record import record_path
from unlearning.face.settings import parse_settings
from vestige import terminal
from vestige.cli import face_inputs as inputs


def erase(arguments: Namespace) -> None:
    settings, profile = inputs.settings(arguments.set), inputs.profile(arguments)
    parse_settings(arguments.method, settings)
    out: Path = arguments.out
    inputs.check_output(out, [arguments.model, arguments.people, arguments.base])
    subjects, listings = inputs.subjects_and_listings(arguments)
    model = load_model(arguments.model, profile)
    model.check_trainable()
    inputs.check_suffix(out, model)
    base = arguments.base and load_model(arguments.base, profile)

    # Photos that only the audit may see are not even opened.
    listings = [listing for listing in listings if not listing.use.audit_only]
    with terminal.showing_progress() as progress:
        erasure = erase_face(
            model,
            inputs.photos(arguments, listings, model, progress),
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
