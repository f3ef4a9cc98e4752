"""Search files for runs of bytes and for whole files."""

import hashlib
import io
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from vectorstore.base import ScrubError
from vectorstore.file_listing import files_under
from vectorstore.residue import CHUNK_BYTES, Hits, Needles

# Most files are small, and a buffer of a whole chunk for each would cost more than the search.
_LEAST_READ = 1 << 16


class Search:
    """For any of these needles, and for files that have one of these SHA-256 hashes."""

    def __init__(self, needles: Collection[bytes], hashes: Collection[str] = ()) -> None:
        self._needles, self._hashes = Needles(needles), set(hashes)

    def found_in(self, chunks: Iterable[bytes]) -> set[bytes]:
        """The needles, and the bytes of the hash if it is one of those sought."""
        digest = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for chunk in chunks:
                digest.update(chunk)
                yield chunk

        found = self._needles.found_in(hashed() if self._hashes else chunks)
        return found | {digest.digest()} if digest.hexdigest() in self._hashes else found


def files_holding(folder: Path, search: Search) -> Hits:
    with reading_under(folder):
        paths = sorted(Path(path) for path, _ in files_under(str(folder)))
        hits = {str(path.relative_to(folder)): search.found_in(chunks_of(path)) for path in paths}
    return {name: found for name, found in hits.items() if found}


@contextmanager
def reading_under(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise ScrubError(f"A file or folder under {folder} could not be read.") from None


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
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = ["/bin/cat", str(path.absolute())]
    with subprocess.Popen(command, env={"LC_ALL": "C"}, **pipes) as reader:
        assert reader.stdout
        assert reader.stderr
        yield from iter(partial(reader.stdout.read, CHUNK_BYTES), b"")
        if reader.wait() and not reader.stderr.read().endswith(b"No such file or directory\n"):
            raise OSError("The file could not be read.")
