"""Whose photos a folder, a ZIP or a manifest holds. Nothing is unpacked to the disk."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path
from typing import IO

from unlearning.face import images, manifest
from unlearning.face.manifest import Listing
from unlearning.face.people import Use
from unlearning.files import MEGABYTE, is_litter, read_input
from unlearning.readers import tables
from unlearning.readers.encodings import canonical, decode_text
from vestige.core.errors import InputError
from vestige.intake.outcome import Remark, Remarks

MAX_FILES = 1_000_000
MAX_UNPACKED_BYTES = 100_000 * MEGABYTE
_MANIFESTS = ("people.csv", "people.xlsx")
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, OSError, ValueError)

_Reader = Callable[[Path, int], bytes]


@dataclass(frozen=True)
class PhotoSource:
    """`citation` names the manifest, if there is one, for what it says of training."""

    listings: list[Listing]
    reader: _Reader
    citation: str = ""

    def read(self, listing: Listing) -> bytes:
        return self.reader(listing.path, images.MAX_BYTES)


@contextmanager
def opened(path: Path, remarks: Remarks, encoding: str | None = None) -> Iterator[PhotoSource]:
    if path.is_dir():
        files = _files_under(path)
        yield _of_tree(
            path, files, lambda name, limit: _read(path / name, limit), remarks, encoding
        )
    elif path.suffix.lower() == ".zip":
        with in_archive(path, path, remarks, encoding) as source:
            yield source
    else:
        yield _of_manifest(path, encoding)


@contextmanager
def in_archive(
    file: Path | IO[bytes], path: Path, remarks: Remarks, encoding: str | None = None
) -> Iterator[PhotoSource]:
    """`path` is what errors call it."""
    with _archive(file, path) as archive:
        members = _members(archive, path, encoding)

        def reader(name: Path, limit: int) -> bytes:
            return _unpacked(archive, members.get(name), limit)

        yield _of_tree(path, members, reader, remarks, encoding)


def _of_manifest(path: Path, encoding: str | None) -> PhotoSource:
    listings = manifest.read_manifest(path, encoding)
    return PhotoSource(listings, _read, _citation(path.read_bytes()))


def _citation(content: bytes) -> str:
    return f"An imported manifest, SHA-256 {hashlib.sha256(content).hexdigest()}"


def _read(path: Path, limit: int) -> bytes:
    return read_input(path, what="file", limit=limit)


def _of_tree(
    root: Path, names: Collection[Path], reader: _Reader, remarks: Remarks, encoding: str | None
) -> PhotoSource:
    files = sorted(name for name in names if not any(map(is_litter, name.parts)))
    photos = [name for name in files if name.suffix.lower() in images.SUFFIXES]
    tables_found = [name for name in files if name.name.lower() in _MANIFESTS]
    if len(tables_found) > 1:
        raise InputError(f"{root} holds more than one manifest. Keep one.")
    if tables_found:
        (table,) = tables_found
        if root.is_dir():
            source = _of_manifest(root / table, encoding)
            listed = {each.path.resolve() for each in source.listings}
            _note_unlisted((p for p in photos if (root / p).resolve() not in listed), remarks)
            return source
        content = reader(table, tables.MAX_BYTES)
        rows = manifest.LAYOUT.parse(content, root / table, encoding)
        listings = manifest.listings_in(rows, root / table, lambda s: _name(f"{table.parent}/{s}"))
        _note_unlisted(sorted(set(photos) - {each.path for each in listings}), remarks)
        return PhotoSource(listings, reader, _citation(content))
    if not photos:
        raise InputError(f"{root} holds no photos. It needs a folder of them for each person.")

    # An archive of a folder has that folder on top.
    depth = 0
    while len({p.parts[depth] for p in photos}) == 1 and all(
        len(p.parts) > depth + 2 for p in photos
    ):
        depth += 1
    if depth:
        wrapper = "/".join(photos[0].parts[:depth])
        remarks.warnings.append(Remark(f"The folders in {wrapper!r} were taken to be the people."))
    for name in sorted(set(files) - set(photos)):
        remarks.warnings.append(Remark("Passed over: it is not named as a photo.", file=str(name)))
    listings = []
    for name in photos:
        if len(name.parts) < depth + 2:
            remarks.errors.append(Remark("It lies in no person's folder.", file=str(name)))
        else:
            listings.append(
                Listing(None, name, tables.clean_identifier(name.parts[depth]), Use.UNKNOWN)
            )
    return PhotoSource(listings, reader)


def _note_unlisted(photos: Iterable[Path], remarks: Remarks) -> None:
    message = "Passed over: the manifest does not list it."
    remarks.warnings += [Remark(message, file=str(name)) for name in photos]


def _files_under(root: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"The folder {error.filename} cannot be read: {error.strerror}.")

    files: list[Path] = []
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}
        subfolders[:] = [
            name for name in subfolders if not (is_litter(name) or (here / name).resolve() in above)
        ]
        files += [here.relative_to(root) / name for name in names]
        if len(files) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files, the limit.")
    return files


def _archive(file: Path | IO[bytes], path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except OSError as error:
        raise InputError(f"The archive {path} cannot be read: {error.strerror}.") from None
    except (*_DAMAGE, NotImplementedError):
        raise InputError(f"{path} is not a ZIP archive, or is truncated.") from None


def _members(
    archive: zipfile.ZipFile, path: Path, encoding: str | None
) -> dict[Path, zipfile.ZipInfo]:
    files = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
    if len(files) > MAX_FILES:
        raise InputError(f"{path} holds more than {MAX_FILES:,} files, the limit.")
    if sum(info.file_size for info in files) > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // MEGABYTE
        raise InputError(f"{path} unpacks to more than {limit:,} MB, the limit.")
    if any(info.flag_bits & _ENCRYPTED for info in files):
        raise InputError(f"{path} has a password. Unpack it, and import the folder.")
    members: dict[Path, zipfile.ZipInfo] = {}
    for info, name in zip(files, _names(files, path, encoding), strict=True):
        if not name.parts or name.parts[0] == "..":
            raise InputError(f"{path} has an entry that lies outside it: {info.filename!r}.")
        if members.setdefault(name, info).CRC != info.CRC:
            raise InputError(f"{path} has two different files named {str(name)!r}.")
    return members


def _name(written: str) -> Path:
    """As a manifest's cell would have it, and the same for Windows' backslashes."""
    forward = tables.clean_cell(written).replace("\\", "/")
    return Path(os.path.normpath(forward.lstrip("/")))


def _names(files: list[zipfile.ZipInfo], path: Path, encoding: str | None) -> list[Path]:
    """macOS writes UTF-8 without saying so, and Windows the code page of its language."""
    # From Python 3.12 on, a name in Unicode that stands beside the original takes its place.
    unmarked = [i for i in files if not i.flag_bits & _UTF8_NAMES and i.filename == i.orig_filename]
    written = b"\n".join(info.filename.replace("\n", " ").encode("cp437") for info in unmarked)
    used = canonical(encoding or "utf-8")
    try:
        names = dict(zip(unmarked, decode_text(written, path, used).split("\n"), strict=False))
    except InputError:
        raise InputError(
            f"The names in {path} are not {used.upper()} text. Unpack it and import the folder, or "
            "give their encoding. Windows uses cp850 in Western Europe, cp852 in Central Europe "
            "and cp437 in the US."
        ) from None
    return [_name(names.get(info, info.filename)) for info in files]


def _unpacked(archive: zipfile.ZipFile, info: zipfile.ZipInfo | None, limit: int) -> bytes:
    if info is None:
        raise InputError("The archive holds no such file.")
    if info.file_size > limit:
        raise InputError(f"The file is larger than {limit // MEGABYTE} MB, the limit.")
    try:
        with archive.open(info) as file:
            return file.read(limit)
    except NotImplementedError:
        raise InputError("Its compression is unknown. Unpack the archive first.") from None
    except _DAMAGE:
        raise InputError("The file is damaged within the archive.") from None
