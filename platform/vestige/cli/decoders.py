"""`vestige train decoder`, which works on files alone, and `vestige model decoder`."""

import time
from argparse import Namespace
from typing import TYPE_CHECKING

from audits.face.decoder.loading import load_decoder
from audits.face.decoder.own import OwnDecoder
from audits.face.decoder.settings import parse_decoder_settings
from audits.face.decoder.training import train_decoder
from unlearning.face.formats import load_model
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli.outputs import check_output, write_output
from vestige.core.errors import InputError, VestigeError
from vestige.startup import start

if TYPE_CHECKING:
    from vestige.jobs.models import Job

_POLL_SECONDS = 0.5


def train(arguments: Namespace) -> None:
    settings, out = inputs.settings(arguments.set), arguments.out
    parse_decoder_settings(settings)
    check_output(out, [arguments.model, arguments.people])
    listings = [x for x in inputs.manifest(arguments) if not x.use.audit_only]
    model = load_model(arguments.model, inputs.profile(arguments))
    with terminal.showing_progress() as progress:
        decoder = train_decoder(
            model,
            inputs.photos(arguments, listings, model, progress),
            settings=settings,
            seed=arguments.seed,
            checkpoint=inputs.checkpoint_path(out),
            progress=progress,
        )
    write_output(out, decoder.content)
    print(f"Wrote {out} (SHA-256 {decoder.sha256})")
    print(f"It holds the faces of {len(decoder.record.pool)} people. Delete it when one is erased.")


def provide(arguments: Namespace) -> None:
    settings = inputs.settings(arguments.set)
    supplied = load_decoder(arguments.file) if arguments.file else None
    if supplied is not None and not isinstance(supplied, OwnDecoder):
        raise InputError(
            "An installation must know whom a decoder was trained on, to destroy it when they are "
            "erased. Give a file from 'vestige train decoder'."
        )
    start()

    from vestige.gallery.identifiers import pseudonym_of
    from vestige.registry.services import recogniser_named
    from vestige.reviews import decoders

    model = recogniser_named(arguments.name)
    if supplied:
        if not model.versions.filter(sha256=supplied.record.model_sha256).exists():
            raise InputError(f"The decoder was not trained on any version of {model}.")
        added = decoders.add(model, supplied.content, list(map(pseudonym_of, supplied.record.pool)))
        print(f"Added the {added}.")
        return
    job = decoders.request_training(model, settings)
    print(f"Queued job {job.id}. 'vestige worker' runs it.", flush=True)
    if not arguments.no_wait:
        _follow(job)
        print(f"{model} has a decoder, until someone in its pool is erased.")


def _follow(job: "Job") -> None:
    with terminal.showing_progress() as progress:
        while job.is_active:
            progress(job.stage, job.progress)
            time.sleep(_POLL_SECONDS)
            job.refresh_from_db()
    if job.error:
        raise VestigeError(job.error)
