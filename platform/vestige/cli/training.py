"""`vestige train face` and `vestige evaluate face`. They work on files alone."""

from argparse import Namespace
from pathlib import Path

from audits.face.pairs import CENTRAL_FACE, pair_accuracy, read_pairs
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import read_folder
from unlearning.face.people import Use
from unlearning.face.settings import TrainingSettings, parse_as
from unlearning.face.starts import new_model, open_checkpoint, with_embedding_layer
from unlearning.face.training import train_face
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli.outputs import check_output, write_output

_TRAINED_ON = (Use.TRAIN, Use.UNKNOWN)


def train(arguments: Namespace) -> None:
    settings, out = inputs.settings(arguments.set), arguments.out
    parse_as(TrainingSettings, settings, "training")
    check_output(out, [arguments.people, arguments.start and Path(arguments.start)])
    listings = inputs.manifest(arguments) if arguments.people else read_folder(arguments.photos)
    listings = [listing for listing in listings if listing.use in _TRAINED_ON]
    model, fresh = _start(arguments)
    model.check_trainable()
    inputs.check_suffix(out, model)

    with terminal.showing_progress() as progress:
        photos = inputs.photos(arguments, listings, model, progress)
        trained = train_face(
            model,
            photos,
            settings=settings,
            fresh=fresh,
            seed=arguments.seed,
            checkpoint=inputs.checkpoint_path(out),
            progress=progress,
        )
    write_output(out, trained.content)
    print(f"Wrote {out} ({trained.format}, SHA-256 {trained.sha256})")


def _start(arguments: Namespace) -> tuple[FaceModel, bool]:
    """The model to train, and whether it has yet to see a face."""
    profile, seed, suffix = inputs.profile(arguments), arguments.seed, arguments.out.suffix
    if arguments.architecture:
        return new_model(arguments.architecture, seed=seed, suffix=suffix, profile=profile), True
    model = open_checkpoint(arguments.start, profile)
    extended = with_embedding_layer(model, seed=seed, suffix=suffix)
    return extended or model, extended is not None


def evaluate(arguments: Namespace) -> None:
    pairs = read_pairs(arguments.pairs, arguments.photos, arguments.encoding)
    listings = inputs.manifest(arguments)
    model = load_model(arguments.model, inputs.profile(arguments))
    with terminal.showing_progress() as progress:
        measured = pair_accuracy(
            model,
            pairs,
            inputs.aligner(arguments, model),
            leave_out={listing.person for listing in listings if listing.use in _TRAINED_ON},
            cache=inputs.cache(arguments, model, purpose=CENTRAL_FACE),
            progress=progress,
        )
    print(measured.model_dump_json(indent=1) if arguments.json else measured)
