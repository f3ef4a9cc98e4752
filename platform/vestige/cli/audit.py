"""`vestige audit face`. It works on files alone."""

import sys
from argparse import Namespace

from audits.face.audit import audit_face
from audits.face.exact import ShardEvidence
from audits.findings import check_model_policy
from unlearning.face.formats import load_model
from unlearning.face.keys import read_key
from unlearning.face.manifest import groups_of
from unlearning.face.record import read_record
from unlearning.readers.tables import clean_identifier
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli import shard_inputs
from vestige.cli.outputs import check_output, write_output
from vestige.core.errors import InputError
from vestige.core.exit_codes import EXIT_OF, Exit


def audit(arguments: Namespace) -> Exit:
    if arguments.policy:
        check_model_policy(arguments.policy)
    subjects, listings = inputs.subjects_and_listings(arguments)
    if len(subjects) > 1:
        raise InputError("An audit speaks for one person. Run it once for each subject.")
    folder = shard_inputs.folder(arguments)
    shards = folder and ShardEvidence(
        folder,
        identifiers=list(map(clean_identifier, arguments.listed_as)),
        different=list(map(clean_identifier, arguments.someone_else)),
        others=arguments.other_shards,
    )
    groups, profile = groups_of(listings), inputs.profile(arguments)
    if arguments.html:
        given = ("before", "after", "base", "decoder", "people", "key")
        check_output(arguments.html, [getattr(arguments, n) for n in given], flag="--html")
    before, after = load_model(arguments.before, profile), load_model(arguments.after, profile)
    base, decoder = arguments.base and load_model(arguments.base, profile), None
    if arguments.decoder:
        # diffusers takes seconds to import.
        from audits.face.decoder.loading import load_decoder

        decoder = load_decoder(arguments.decoder)
    record, key = read_record(arguments.after), arguments.key and read_key(arguments.key)
    templates = arguments.templates and inputs.templates(arguments.templates, before)

    with terminal.showing_progress() as progress:
        report = audit_face(
            before,
            after,
            inputs.photos(arguments, listings, before, progress, subjects),
            subject=subjects[0],
            policy=arguments.policy,
            base=base,
            decoder=decoder,
            record=record,
            key=key,
            shards=shards,
            templates=templates,
            groups=groups,
            seed=arguments.seed,
            progress=progress,
        )
    if arguments.json:
        print(report.model_dump_json(indent=1))
    else:
        terminal.print_face_report(report)
    if arguments.html:
        from vestige.reviews.document import report_file

        write_output(arguments.html, report_file(report))
        warning = " It shows the person's face: delete it with their data."
        print(
            f"Wrote {arguments.html}.{warning * bool(report.semantic_residual.faces)}",
            file=sys.stderr,
        )
    return EXIT_OF[report.result]
