"""Reading with a limit, and writing all or nothing."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import BinaryIO

from unlearning.errors import InputError

MEGABYTE = 1 << 20
_LITTER = (
    *("__macosx", "icon\r", "thumbs.db", "desktop.ini", "system volume information", "lost+found"),
    *("$recycle.bin", "#recycle", "@recycle", "#snapshot", "~snapshot", "@recently-snapshot"),
    "@eadir",
)


def read_input(path: Path, *, what: str, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"The {what} {path} is larger than {limit // MEGABYTE} MB, the limit.")
        if not path.is_file():
            raise InputError(f"The {what} {path} is not a file.")
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"The {what} {path} does not exist.") from None
    except OSError as error:
        raise InputError(f"The {what} {path} cannot be read: {error.strerror}.") from None


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> None:
    with writing(path, replace=replace) as file:
        file.write(content)


@contextmanager
def writing(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Write a file that only its owner can read. A crash leaves the old one or the new one.

    With `replace=False` the first writer wins, and the others change nothing.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    partial = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            partial.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(partial)
    finally:
        partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def packaged_file(distribution: str, relative: str) -> Path:
    """Find data inside an installed package without importing it."""
    try:
        return Path(str(metadata.distribution(distribution).locate_file(relative)))
    except metadata.PackageNotFoundError:
        raise InputError(f"A package is missing. Run: pip install {distribution}") from None


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or is a system's own, such as a NAS's bin."""
    return name.startswith((".", "~$")) or name.casefold() in _LITTER
