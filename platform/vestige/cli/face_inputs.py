"""Turn the face commands' shared flags into what the libraries take."""

import json
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import numpy as np

from unlearning.face.alignment import Aligner, AlreadyAligned
from unlearning.face.arrays import Vectors
from unlearning.face.crop_cache import CropCache
from unlearning.face.formats import SUFFIXES
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.people import FacePhoto, check_subjects
from unlearning.face.profile import Profile, parse_profile
from unlearning.files import MEGABYTE, read_input
from unlearning.progress import Progress
from unlearning.readers.encodings import decode_text
from unlearning.readers.tables import clean_identifier
from vestige import terminal
from vestige.core.errors import InputError


def profile(arguments: Namespace) -> Profile:
    given = {name: getattr(arguments, name) for name in Profile.model_fields}
    # A registered model is opened again later, from another working folder.
    if given["detector"] not in (None, "dlib") and Path(given["detector"]).exists():
        given["detector"] = str(Path(given["detector"]).resolve())
    return parse_profile(given)


def aligner(arguments: Namespace, model: FaceModel) -> Aligner:
    return AlreadyAligned(model.crop_shape) if arguments.aligned else model.aligner()


def cache(arguments: Namespace, model: FaceModel, *, purpose: str = "") -> CropCache | None:
    """`purpose` keeps apart crops that were made by another rule."""
    made_by = "aligned" if arguments.aligned else model.profile.detector or "dlib"
    return arguments.cache and CropCache(arguments.cache, model.crop_shape, made_by + purpose)


def manifest(arguments: Namespace) -> list[Listing]:
    path = arguments.people
    return read_manifest(path, arguments.encoding) if path else []


def subjects_and_listings(arguments: Namespace) -> tuple[list[str], list[Listing]]:
    subjects = list(dict.fromkeys(map(clean_identifier, arguments.subject)))
    listings = manifest(arguments)
    # The shards' own lists say who is in them.
    if not arguments.shard_folder:
        check_subjects(subjects, ((listing.person, listing.use) for listing in listings))
    return subjects, listings


def photos(
    arguments: Namespace,
    listings: list[Listing],
    model: FaceModel,
    progress: Progress,
    subjects: Collection[str] = (),
) -> list[FacePhoto]:
    return photos_and_paths(arguments, listings, model, progress, subjects)[0]


def photos_and_paths(
    arguments: Namespace,
    listings: list[Listing],
    model: FaceModel,
    progress: Progress,
    subjects: Collection[str] = (),
) -> tuple[list[FacePhoto], dict[FacePhoto, Listing]]:
    could_skip, skipped = False, set()

    def passes_over(listing: Listing, error: InputError) -> bool:
        nonlocal could_skip
        if listing.person in subjects:
            return False
        if arguments.skip_unusable:
            terminal.warn(f"Passed over: {listing.place}: {error}")
            skipped.add(listing)
        could_skip = not arguments.skip_unusable
        return not could_skip

    align, crops = aligner(arguments, model), cache(arguments, model)
    try:
        read = load_photos(listings, align, progress, cache=crops, passes_over=passes_over)
    except InputError as error:
        advice = "\nMend them, or give --skip-unusable to pass over other people's." * could_skip
        raise InputError(f"{error}{advice}") from None
    return read, dict(zip(read, (x for x in listings if x not in skipped), strict=True))


def templates(path: Path, model: FaceModel) -> dict[str, Vectors]:
    content = read_input(path, what="file of templates", limit=2048 * MEGABYTE)
    shape = model.crop_shape
    size = model.embed(np.zeros((1, shape.height, shape.width, 3), np.uint8)).shape[1]
    try:
        read = {
            clean_identifier(person): np.array(vector, dtype=np.float32)
            for person, vector in json.loads(decode_text(content, path)).items()
        }
        if all(v.shape == (size,) and np.isfinite(v).all() and v.any() for v in read.values()):
            return read
    except (ValueError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} must be a JSON object that gives each person {size} numbers.")


def settings(assignments: list[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
    pairs = (assignment.split("=", 1) for assignment in assignments)
    return {name.replace("-", "_"): value for name, value in pairs}


def check_suffix(out: Path, model: FaceModel) -> None:
    if SUFFIXES.get(out.suffix.lower(), model.suffix) != model.suffix:
        raise InputError(
            f"--out ends in {out.suffix}, but the model is a {model.suffix} file, and Vestige "
            "does not convert between formats."
        )


def checkpoint_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.checkpoint")
