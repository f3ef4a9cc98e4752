"""people.csv: which photo shows whom, and what it may be used for."""

import csv
import io
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unlearning.errors import InputError
from unlearning.face import images
from unlearning.face.alignment import Aligner
from unlearning.face.crop_cache import CropCache
from unlearning.face.people import FacePhoto, Use
from unlearning.files import is_litter, read_input, write_atomically
from unlearning.progress import Progress, silent
from unlearning.readers.tables import Layout, Row, clean_identifier

LAYOUT = Layout(
    columns={
        "path": ("file", "file name", "file path", "photo", "photo path", "image", "image path"),
        "person": ("person id", "subject", "subject id", "identity", "identifier"),
        "use": ("usage", "split"),
        "group": ("group label", "demographic group"),
    },
    required=("path", "person"),
)
_USES = {use.value: use for use in Use} | {"": Use.UNKNOWN}
MAX_GROUPS = 30
_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Listing:
    line: int | None
    path: Path
    person: str
    use: Use
    group: str = ""

    @property
    def place(self) -> str:
        return f"Line {self.line}, {self.path.name}" if self.line else str(self.path)


def read_manifest(path: Path, encoding: str | None = None) -> list[Listing]:
    rows = LAYOUT.read(path, encoding)
    return listings_in(rows, path, partial(_locate, folder=path.parent))


def listings_in(rows: Sequence[Row], path: Path, locate: Callable[[str], Path]) -> list[Listing]:
    """`locate` finds a photo by what the manifest at `path` calls it."""
    listings = [_listing(row, path, locate) for row in rows]
    if not listings:
        raise InputError(f"{path} lists no photos.")
    first_of_person: dict[str, Listing] = {}
    first_of_photo: dict[Path, Listing] = {}
    for listing in listings:
        first = first_of_person.setdefault(listing.person, listing)
        if (first.use is Use.REFERENCE) != (listing.use is Use.REFERENCE):
            raise InputError(
                f"{path}: lines {first.line} and {listing.line} disagree on whether a person is a "
                "reference person. All of a reference person's photos have the use 'reference'."
            )
        first = first_of_photo.setdefault(listing.path, listing)
        if first.person != listing.person:
            raise InputError(
                f"{path}: lines {first.line} and {listing.line} give one photo to two people."
            )
    # Of repeated rows, one that names a group is kept.
    kept: dict[tuple[Path, Use], Listing] = {}
    for listing in listings:
        if listing.group or (listing.path, listing.use) not in kept:
            kept[listing.path, listing.use] = listing
    return list(kept.values())


def groups_of(listings: Sequence[Listing]) -> dict[str, str]:
    """Each person's group, which any one of their rows may give."""
    first: dict[str, Listing] = {}
    spellings: dict[str, str] = {}
    for listing in filter(lambda listing: listing.group, listings):
        spellings.setdefault(listing.group.casefold(), listing.group)
        earlier = first.setdefault(listing.person, listing)
        if earlier.group.casefold() != listing.group.casefold():
            raise InputError(f"Lines {earlier.line} and {listing.line} put a person in two groups.")
    if len(spellings) > MAX_GROUPS:
        raise InputError(f"There are {len(spellings)} groups, and the limit is {MAX_GROUPS}.")
    return {person: spellings[listing.group.casefold()] for person, listing in first.items()}


def write_manifest(path: Path, listings: Sequence[Listing]) -> None:
    text = io.StringIO()
    rows = [(x.path.absolute(), x.person, x.use, x.group) for x in listings]
    csv.writer(text).writerows([tuple(LAYOUT.columns), *rows])
    write_atomically(path, text.getvalue().encode())


def read_folder(folder: Path) -> list[Listing]:
    """Training photos, in a folder for each person. They may lie at any depth within it."""
    listings = [
        Listing(None, path, parts[0], Use.TRAIN)
        for path in sorted(folder.glob("*/**/*"))
        if path.suffix.lower() in images.SUFFIXES
        and (parts := path.relative_to(folder).parts)
        and not any(is_litter(part) for part in parts)
    ]
    if not listings:
        raise InputError(f"{folder} is not a folder that holds a folder of photos for each person.")
    return listings


def load_photos(
    listings: Sequence[Listing],
    align: Aligner,
    progress: Progress = silent,
    *,
    cache: CropCache | None = None,
    passes_over: Callable[[Listing, InputError], bool] | None = None,
) -> list[FacePhoto]:
    """Align every photo, or name the ones that cannot be used. None is passed over unasked.

    `passes_over` is asked about each of those, with the cause.
    """
    photos, faults = [], []
    make = cache.photo if cache else FacePhoto.from_file
    with cache.room_for(len(listings)) if cache else nullcontext():
        for done, listing in enumerate(listings, start=1):
            try:
                content = read_input(listing.path, what="photo", limit=images.MAX_BYTES)
                photos.append(make(content, person=listing.person, use=listing.use, align=align))
            except InputError as error:
                if not (passes_over and passes_over(listing, error)):
                    faults.append(f"{listing.place}: {error}")
            if len(faults) == _ERRORS_SHOWN:
                break
            progress("Reading photos", done / len(listings))
    if faults:
        raise InputError("\n".join(faults))
    return photos


def person_and_use(row: Row, manifest: Path) -> tuple[str, Use]:
    where = f"{manifest}: line {row.line}"
    try:
        person = row.identifier("person")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if not person:
        raise InputError(f"{where} has no person.")
    written = row.cells.get("use", "")
    use = _USES.get(written.casefold().replace("-", "").replace(" ", ""))
    if use is None:
        raise InputError(
            f"{where} has the use {written!r}. Write train, enrolled, holdout or reference."
        )
    return person, use


def _listing(row: Row, manifest: Path, locate: Callable[[str], Path]) -> Listing:
    if not row.cells["path"]:
        raise InputError(f"{manifest}: line {row.line} has no path.")
    person, use = person_and_use(row, manifest)
    group = clean_identifier(row.cells.get("group", ""))
    return Listing(row.line, locate(row.cells["path"]), person, use, group)


def _locate(written: str, folder: Path) -> Path:
    # Windows writes backslashes, and macOS decomposes accents.
    forward = written.replace("\\", "/")
    candidates = [
        folder / name for name in (written, forward, unicodedata.normalize("NFD", forward))
    ]
    for candidate in candidates:
        try:
            return candidate.resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            continue
    return candidates[0]
