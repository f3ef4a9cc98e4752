"""`vestige train face` and `vestige evaluate face`. They work on files alone."""

from argparse import Namespace
from pathlib import Path

from audits.face.pairs import CENTRAL_FACE, pair_accuracy, read_pairs
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, read_folder
from unlearning.face.people import Use
from unlearning.face.settings import ShardSettings, TrainingSettings, parse_as
from unlearning.face.shards.training import WaitingError, recipe_of, train_in_shards
from unlearning.face.starts import new_model, open_checkpoint, with_embedding_layer
from unlearning.face.training import train_face
from unlearning.progress import Progress
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli import shard_inputs
from vestige.cli.outputs import check_output, write_output
from vestige.core.errors import InputError


def train(arguments: Namespace) -> None:
    settings, out = inputs.settings(arguments.set), arguments.out
    in_shards = arguments.shards is not None or arguments.shard_folder or arguments.lists
    parse_as(ShardSettings if in_shards else TrainingSettings, settings, "training")
    check_output(out, [arguments.people, arguments.start and Path(arguments.start)])
    listings = inputs.manifest(arguments) if arguments.people else read_folder(arguments.photos)
    model, fresh = _start(arguments)
    model.check_trainable()
    inputs.check_suffix(out, model)
    if in_shards and fresh:
        raise InputError(
            "Shards are fine-tuned from a recogniser that already tells faces apart, and that saw "
            "none of your people. Name one with --from."
        )
    with terminal.showing_progress() as progress:
        if in_shards:
            trained = _in_shards(arguments, model, listings, progress)
        else:
            listings = [listing for listing in listings if listing.use.may_be_trained]
            trained = train_face(
                model,
                inputs.photos(arguments, listings, model, progress),
                settings=settings,
                fresh=fresh,
                seed=arguments.seed or 0,
                checkpoint=inputs.checkpoint_path(out),
                progress=progress,
            )
    write_output(out, trained.content)
    print(f"Wrote {out} ({trained.format}, SHA-256 {trained.sha256})")


def _in_shards(
    arguments: Namespace, base: FaceModel, listings: list[Listing], progress: Progress
) -> FaceModel:
    if (folder := shard_inputs.folder(arguments)) is None:
        raise InputError("Training in shards needs --shard-folder, where they are kept.")
    asked = {
        "shards": arguments.shards,
        "settings": inputs.settings(arguments.set),
        "seed": arguments.seed,
    }
    recipe = recipe_of(base, folder, **asked, has_trainer=bool(arguments.lists))
    erased = set(known.erased if (known := folder.find_index()) else ())
    if passed := {x.person for x in listings if recipe.tag(x.person) in erased}:
        terminal.warn(f"Listed people who were erased before, and are passed over: {len(passed)}.")
    chooses = recipe.settings.merge_scale is None
    listings = [
        x
        for x in listings
        if x.person not in passed and (x.use.may_be_trained or (chooses and x.use is Use.REFERENCE))
    ]
    photos, paths = inputs.photos_and_paths(arguments, listings, base, progress)
    trainer = shard_inputs.trainer(arguments, paths)
    try:
        trained = train_in_shards(base, photos, folder, **asked, trainer=trainer, progress=progress)
    except WaitingError as error:
        raise InputError(
            f"{error} Train the base on each list in {arguments.lists}. Save each result beside "
            f"its list, under the list's name with {base.suffix} for .csv. Then run this again."
        ) from None
    if chooses and (recipe := folder.index.recipe).is_scale_chosen:
        print(f"Chose merge_scale={recipe.settings.merge_scale:g} on the reference people.")
    elif chooses:
        terminal.warn("There are too few reference people to choose merge_scale on, so it is 1.")
    return trained


def _start(arguments: Namespace) -> tuple[FaceModel, bool]:
    """The model to train, and whether it has yet to see a face."""
    profile, seed, suffix = inputs.profile(arguments), arguments.seed or 0, arguments.out.suffix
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
            leave_out={listing.person for listing in listings if listing.use.may_be_trained},
            cache=inputs.cache(arguments, model, purpose=CENTRAL_FACE),
            progress=progress,
        )
    print(measured.model_dump_json(indent=1) if arguments.json else measured)
