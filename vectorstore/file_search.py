"""Search a folder's files for runs of bytes and for whole files."""

import hashlib
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vectorstore.base import ScrubError
from vectorstore.residue import CHUNK_BYTES, Needles


def files_holding(
    folder: Path, needles: Collection[bytes], hashes: Collection[str] = ()
) -> list[str]:
    """Name the files that contain a needle, or have one of the SHA-256 hashes."""
    wanted = Needles(needles)
    try:
        return [
            str(path.relative_to(folder))
            for path in _files(folder, set())
            if is_sought(_chunks(path), wanted, hashes)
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


def _chunks(path: Path) -> Iterator[bytes]:
    """Nothing if the file has just been deleted."""
    with suppress(FileNotFoundError):
        if ".sqlite3" in path.resolve().name or path.stat().st_nlink > 1:
            yield from _chunks_from_afar(path)
        else:
            with path.open("rb") as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _chunks_from_afar(path: Path) -> Iterator[bytes]:
    """Closing a file drops every lock that a process holds on it, which could corrupt SQLite's."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["/bin/cat", path.absolute()], env={"LC_ALL": "C"}, **pipes) as reader:
        assert reader.stdout
        assert reader.stderr
        yield from iter(partial(reader.stdout.read, CHUNK_BYTES), b"")
        if reader.wait() and not reader.stderr.read().endswith(b"No such file or directory\n"):
            raise OSError("The file could not be read.")


def _files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follow links, since a store may be one, and fail on a folder that cannot be listed."""
    visited.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        return
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            yield from _files(path, visited)
