"""Search a folder's files for runs of bytes and for whole files."""

import hashlib
import io
import os
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vectorstore.base import ScrubError
from vectorstore.residue import CHUNK_BYTES, Needles

# Most files are small, and a buffer of a whole chunk for each would cost more than the search.
_LEAST_READ = 1 << 16


def files_holding(
    folder: Path, needles: Collection[bytes], hashes: Collection[str] = ()
) -> list[str]:
    """Name the files that contain a needle, or have one of the SHA-256 hashes."""
    wanted = Needles(needles)
    try:
        return [
            str(Path(entry).relative_to(folder))
            for entry in _files(folder, folder.resolve(), set())
            if is_sought(_chunks(entry), wanted, hashes)
        ]
    except OSError:
        raise ScrubError(f"A file or folder under {folder} could not be read.") from None


def is_sought(chunks: Iterable[bytes], needles: Needles, hashes: Collection[str]) -> bool:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    return needles.are_in(hashed() if hashes else chunks) or digest.hexdigest() in hashes


def _chunks(entry: os.DirEntry[str]) -> Iterator[bytes]:
    """Nothing if the file has just been deleted."""
    with suppress(FileNotFoundError):
        name = Path(entry).resolve().name if entry.is_symlink() else entry.name
        status = entry.stat()
        if ".sqlite3" in name or status.st_nlink > 1:
            yield from _chunks_from_afar(Path(entry))
        else:
            at_once = min(max(status.st_size, _LEAST_READ), CHUNK_BYTES)
            with io.FileIO(entry) as file:
                yield from iter(partial(file.read, at_once), b"")


def _chunks_from_afar(path: Path) -> Iterator[bytes]:
    """Closing a file drops every lock that a process holds on it, which could corrupt SQLite's."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["/bin/cat", path.absolute()], env={"LC_ALL": "C"}, **pipes) as reader:
        assert reader.stdout
        assert reader.stderr
        yield from iter(partial(reader.stdout.read, CHUNK_BYTES), b"")
        if reader.wait() and not reader.stderr.read().endswith(b"No such file or directory\n"):
            raise OSError("The file could not be read.")


def _files(
    folder: os.PathLike[str], resolved: Path, visited: set[Path]
) -> Iterator[os.DirEntry[str]]:
    """Follow links, since a store may be one, and fail on a folder that cannot be listed."""
    visited.add(resolved)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except FileNotFoundError:
        return
    for entry in entries:
        if entry.is_file():
            yield entry
        elif entry.is_dir():
            target = Path(entry).resolve() if entry.is_symlink() else resolved / entry.name
            if target not in visited:
                yield from _files(entry, target, visited)
