"""Search files for runs of bytes and for whole files."""

import hashlib
import io
import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vectorstore.file_listing import files_under
from vectorstore.residue import CHUNK_BYTES, Hits, Needles

# Most files are small, and a buffer of a whole chunk for each would cost more than the search.
_LEAST_READ = 1 << 16
# It takes longer to start than `cat`, but Linux then hands the pages over without copying them.
_SENDER = """
import fcntl, os, sys
try: fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20)
except PermissionError: pass
file = os.open(sys.argv[1], os.O_RDONLY)
while os.sendfile(1, file, None, 1 << 30): pass
"""
_SENT_FROM = 32 * CHUNK_BYTES


class Search:
    """For any of these needles, and for files that have one of these SHA-256 hashes.

    It reads each file once, so it serves for one look, and not for another after a change.
    """

    def __init__(self, needles: Collection[bytes], hashes: Collection[str] = ()) -> None:
        self.needles, self._hashes = Needles(needles), set(hashes)
        self._read: dict[Path, set[bytes]] = {}

    def found_at(self, path: Path) -> set[bytes]:
        if path not in self._read:
            self._read[path] = self.found_in(chunks_of(path))
        return self._read[path]

    def found_in(self, chunks: Iterable[bytes]) -> set[bytes]:
        """The needles, and the bytes of the hash if it is one of those sought."""
        digest = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for chunk in chunks:
                digest.update(chunk)
                yield chunk

        found = self.needles.found_in(hashed() if self._hashes else chunks)
        return found | {digest.digest()} if digest.hexdigest() in self._hashes else found


def files_holding(folder: Path, search: Search) -> Hits:
    paths = sorted(map(Path, files_under(str(folder))))
    hits = {str(path.relative_to(folder)): search.found_at(path) for path in paths}
    return {name: found for name, found in hits.items() if found}


def may_be_locked(path: Path) -> bool:
    """Closing a file drops every lock that a process holds on it, which could corrupt SQLite's."""
    name = path.resolve().name if path.is_symlink() else path.name
    return ".sqlite3" in name or path.stat().st_nlink > 1


def chunks_of(path: Path) -> Iterator[bytes]:
    """Nothing if the file has just been deleted."""
    with suppress(FileNotFoundError):
        if may_be_locked(path):
            yield from _chunks_from_afar(path)
        else:
            at_once = min(max(path.stat().st_size, _LEAST_READ), CHUNK_BYTES)
            with io.FileIO(path) as file:
                yield from iter(partial(file.read, at_once), b"")


def _chunks_from_afar(path: Path) -> Iterator[bytes]:
    is_sent = sys.platform == "linux" and path.stat().st_size >= _SENT_FROM
    program = [sys.executable, "-I", "-S", "-c", _SENDER] if is_sent else ["/bin/cat"]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    surroundings = os.environ | {"LC_ALL": "C"}
    with subprocess.Popen([*program, path.absolute()], env=surroundings, **pipes) as reader:
        assert reader.stdout
        assert reader.stderr
        yield from iter(partial(reader.stdout.read, CHUNK_BYTES), b"")
        was_missing = reader.stderr.read().endswith(b"No such file or directory\n")
        if reader.wait() and not was_missing and path.exists():
            raise OSError("The file could not be read.")
