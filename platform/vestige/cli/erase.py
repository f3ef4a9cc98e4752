"""`vestige erase face`. It works on files alone."""

from argparse import Namespace
from pathlib import Path

from unlearning.face.erasure import erase_face, method_for
from unlearning.face.formats import load_model
from unlearning.face.keys import key_file
from unlearning.face.record import record_path
from unlearning.face.shards.store import Draft
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli import shard_inputs
from vestige.cli.outputs import check_output, write_output
from vestige.core.errors import InputError

_BLOCKING = (
    "{} writes a detector of the person into the weights, so whoever examines the file may learn "
    "who was erased. To revoke old templates without that, use --method untrain, with --rekey."
)


def erase(arguments: Namespace) -> None:
    settings, profile = inputs.settings(arguments.set), inputs.profile(arguments)
    method = method_for(arguments.method, has_shards=bool(arguments.shard_folder))
    method.parse(settings)
    out: Path = arguments.out
    check_output(out, [arguments.model, arguments.people, arguments.base])
    if arguments.rekey:
        _check_key_path(arguments.rekey, out)
    folder = shard_inputs.folder(arguments)
    if not (folder or arguments.people):
        raise InputError(f"The method {method.name} needs --people.")
    subjects, listings = inputs.subjects_and_listings(arguments)
    model = load_model(arguments.model, profile)
    model.check_trainable()
    inputs.check_suffix(out, model)
    base = arguments.base and load_model(arguments.base, profile)

    # Photos that only the audit may see are not even opened.
    listings = [listing for listing in listings if not listing.use.audit_only]
    if folder:
        listings = shard_inputs.needed_without(subjects, listings, folder.index)
    draft = folder and Draft(folder)
    with terminal.showing_progress() as progress:
        photos, paths = inputs.photos_and_paths(arguments, listings, model, progress, subjects)
        erasure = erase_face(
            model,
            photos,
            subjects=subjects,
            method=method.name,
            shards=draft,
            trainer=shard_inputs.trainer(arguments, paths),
            settings=settings,
            base=base,
            rekey=bool(arguments.rekey),
            seed=arguments.seed,
            checkpoint=inputs.checkpoint_path(out),
            progress=progress,
        )
    if erasure.key is not None:
        # First, since the model would be of no use without it.
        write_output(arguments.rekey, key_file(erasure.key))
    write_output(record_path(out), erasure.record.model_dump_json(indent=1).encode())
    write_output(out, erasure.model.content)
    if draft:
        # Last, so that a crash leaves shards from which the same command can be run again.
        draft.commit()
    if rows := erasure.record.removed_classifier_rows:
        print(f"Removed classifier rows {', '.join(map(str, rows))}; later rows have moved up.")
    terminal.warned(erasure.record.warnings)
    if method.blocks:
        terminal.warn(_BLOCKING.format(method.name))
    if arguments.rekey:
        print(f"Wrote {arguments.rekey}. Audit with it, give it to 'vestige rekey', and delete it.")
    print(f"Wrote {out} (SHA-256 {erasure.model.sha256})")
    print(f"Wrote {record_path(out)}. It fingerprints the photos used: delete it after the audit.")
    print("Nothing is proven until 'vestige audit face' has tested the model.")


def _check_key_path(path: Path, out: Path) -> None:
    check_output(path, [], flag="--rekey")
    if path.exists():
        raise InputError(f"--rekey {path} exists, and templates may need it. Name a new file.")
    if path.resolve() in (out.resolve(), record_path(out).resolve()):
        raise InputError("--rekey must name a file of its own.")
