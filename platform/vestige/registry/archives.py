"""A generator's version is one file: a ZIP of its diffusers folder."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from unlearning.concept.layout import CONFIGURATION_ENDINGS, INDEX, UNOPENED
from unlearning.files import MEGABYTE, writing
from vestige.core.errors import InputError

MAX_FILES, MAX_BYTES = 1000, 40_000 * MEGABYTE
_NEEDED = (*CONFIGURATION_ENDINGS, ".safetensors")
# RuntimeError is for a password, and covers NotImplementedError, for an unknown compression.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def pack(folder: Path, path: Path) -> None:
    """The same folder always gives the same bytes."""
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for member in sorted(p for p in folder.rglob("*") if p.is_file()):
            entry = zipfile.ZipInfo(member.relative_to(folder).as_posix())
            entry.external_attr = 0o644 << 16
            with member.open("rb") as source, archive.open(entry, "w", force_zip64=True) as packed:
                shutil.copyfileobj(source, packed, MEGABYTE)


def unpack(file: Path | IO[bytes], folder: Path) -> None:
    try:
        for name, source in members(file):
            with writing(folder / name) as unpacked:
                shutil.copyfileobj(source, unpacked, MEGABYTE)
    except _UNREADABLE:
        raise InputError("That is no ZIP archive, or it is damaged or has a password.") from None


def members(file: Path | IO[bytes]) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """What diffusers reads of it. The folder may lie within others."""
    with zipfile.ZipFile(file) as archive:
        named = {PurePosixPath(e.filename.replace("\\", "/")): e for e in archive.infolist()}
        named = {
            name: entry
            for name, entry in named.items()
            if (name.name.endswith(_NEEDED) or _is_passed_on(name))
            and not any(part.startswith((".", "/")) for part in name.parts)
        }
        if len(roots := [name.parent for name in named if name.name == INDEX]) != 1:
            raise InputError(f"The archive must hold one diffusers folder, with its {INDEX}.")
        if len(named) > MAX_FILES or sum(entry.file_size for entry in named.values()) > MAX_BYTES:
            raise InputError(
                f"A generator is at most {MAX_FILES:,} files and {MAX_BYTES // MEGABYTE:,} MB."
            )
        for name, entry in named.items():
            if name.is_relative_to(roots[0]):
                with archive.open(entry) as source:
                    yield name.relative_to(roots[0]), source


def _is_passed_on(name: PurePosixPath) -> bool:
    """Vestige never opens it, but the owner's server needs it."""
    return name.parent.name in UNOPENED and name.suffix == ".bin"
