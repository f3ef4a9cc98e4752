"""Turn `--shard-folder` and `--lists` into what the library takes."""

import hashlib
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, write_manifest
from unlearning.face.people import FacePhoto
from unlearning.face.shards.index import ShardIndex
from unlearning.face.shards.runs import Trainer
from unlearning.face.shards.store import ShardFolder
from vestige.core.errors import InputError

_PATHS = ("out", "lists", "cache", "rekey", "html")


def folder(arguments: Namespace) -> ShardFolder | None:
    if (path := arguments.shard_folder) is None:
        return None
    for name in _PATHS:
        given: Path | None = getattr(arguments, name, None)
        if given and given.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--{name} must lie outside --shard-folder, which holds only shards.")
    opened = ShardFolder(path)
    if opened.find_index() is None and (strays := opened.foreign_files()):
        raise InputError(f"--shard-folder {path} holds no shards, but other files: {strays[0]}.")
    return opened


def needed_without(
    subjects: Collection[str], listings: Sequence[Listing], index: ShardIndex
) -> list[Listing]:
    """An erasure opens only the photos of shards that it may train, and that are still there."""
    recipe, gone = index.recipe, {*index.erased, *map(index.recipe.tag, subjects)}
    numbers = {*index.left_out, *map(recipe.shard_of, subjects)}
    return [
        listing
        for listing in listings
        if recipe.shard_of(listing.person) in numbers and recipe.tag(listing.person) not in gone
        if listing.use.may_be_trained and listing.path.exists()
    ]


def trainer(arguments: Namespace, paths: Mapping[FacePhoto, Listing]) -> Trainer | None:
    """It takes a shard's file from `--lists`, or writes the list there if the file is missing."""
    if (lists := arguments.lists) is None:
        return None
    listing_of = {photo.digest: listing for photo, listing in paths.items()}

    def handed_in(base: FaceModel, photos: Sequence[FacePhoto], seed: int) -> FaceModel | None:
        # The name follows from the photos, so that no file is taken for another list.
        name = hashlib.sha256(repr([(p.digest, p.person) for p in photos]).encode()).hexdigest()
        if (file := lists / f"shard-{name[:16]}{base.suffix}").exists():
            return load_model(file, base.profile)
        write_manifest(file.with_suffix(".csv"), [listing_of[photo.digest] for photo in photos])
        return None

    return handed_in
