"""Search a folder's files for runs of bytes and for whole files, in a process of its own.

Closing a file drops every lock that the process holds on it, so reading SQLite's files from
a process that has them open could corrupt the database.
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from vectorstore.base import ScrubError
from vectorstore.residue import Needles, read_chunks


def files_holding(
    folder: Path, needles: Collection[bytes], hashes: Collection[str] = ()
) -> list[str]:
    """Name the files that contain a needle, or have one of the SHA-256 hashes."""
    query = {"folder": str(folder), "needles": [n.hex() for n in needles], "hashes": list(hashes)}
    search = subprocess.run(
        [sys.executable, "-m", __name__], input=json.dumps(query), capture_output=True, text=True
    )
    if search.returncode:
        raise ScrubError(f"A file or folder under {folder} could not be read.")
    found: list[str] = json.loads(search.stdout)
    return found


def _search(folder: Path, needles: Needles, hashes: Collection[str]) -> Iterator[str]:
    for path in _files(folder, set()):
        digest = hashlib.sha256()
        for chunk in read_chunks(path) if hashes else ():
            digest.update(chunk)
        if digest.hexdigest() in hashes or needles.are_in(read_chunks(path)):
            yield str(path.relative_to(folder))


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


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    wanted = Needles([bytes.fromhex(needle) for needle in asked["needles"]])
    json.dump(list(_search(Path(asked["folder"]), wanted, asked["hashes"])), sys.stdout)
