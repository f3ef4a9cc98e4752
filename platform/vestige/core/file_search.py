"""Search an installation's files for runs of bytes, and for whole files.

Each search looks at every file's stamp. It reads all but the inert files, which are those that
were once read and shown unable to hold anybody in the clear, and that have not changed since.
"""

import hashlib
import json
import subprocess
import sys
import time
import uuid
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vectorstore import file_listing
from vectorstore.base import ScrubError, reading_under
from vectorstore.file_listing import STAMP_TYPE
from vectorstore.file_search import Search
from vectorstore.residue import Hits
from vestige.core import file_storage
from vestige.core.buckets import CALLS_AT_ONCE, Object
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.core.home import Home

# Some file systems keep times only to two seconds, so a younger file could change unnoticed.
SETTLED_NANOSECONDS = 2_000_000_000


@dataclass(frozen=True, slots=True)
class _Listed:
    """`stamp` is None for a file that is too young to be known by it."""

    path: StoredPath
    stamp: int | None


def files_holding(home: Home, search: Search, is_inert: Callable[[StoredPath], bool]) -> Hits:
    """One search at a time may run in an installation."""
    hits: dict[StoredPath, set[bytes]] = {}
    with reading_under(" or ".join(map(str, home.folders))):
        home.inventories.mkdir(mode=0o700, exist_ok=True)
        unread = _sorted_out(own := home.inventories / "folders", _in_folders(home, own), is_inert)
        hits |= {path: _found_in(home, path, search) for path in unread}
        if home.bucket:
            check_forgets(home.bucket)
            own = home.inventories / "bucket"
            hits |= _searched(
                home, _sorted_out(own, _in_bucket(home.bucket, own), is_inert), search
            )
    return _named(home, hits)


def vectors_and_models_holding(home: Home, search: Search) -> Hits:
    """Only where somebody lies until they are erased, which is enough for a control."""
    with reading_under(home.root):
        every = [*file_storage.files_under(home.vectors), *file_storage.files_under(home.models)]
        return _named(home, _searched(home, every, search))


def check_forgets(root: Object) -> None:
    if root.bucket.keeps_old_versions():
        raise ScrubError("The bucket keeps deleted objects. Use one that never had versioning.")
    trial = root / f".trial-{uuid.uuid4()}"
    begun = root.bucket.call("create_multipart_upload", Key=(trial / "upload").key)
    try:
        if not trial.unfinished_uploads():
            raise ScrubError("The bucket does not list unfinished uploads, which may hold weights.")
    finally:
        root.bucket.call("abort_multipart_upload", Key=begun["Key"], UploadId=begun["UploadId"])


def _sorted_out(
    inventory: Path, listed: list[_Listed], is_inert: Callable[[StoredPath], bool]
) -> list[StoredPath]:
    """Adds the inert ones to the inventory as it goes, and returns the rest."""
    rest = []
    with inventory.open("ab") as known:
        for each in listed:
            if not is_inert(each.path):
                rest.append(each.path)
            elif each.stamp is not None:
                known.write(array(STAMP_TYPE, [each.stamp]))
    return rest


def _in_folders(home: Home, cleared: Path) -> list[_Listed]:
    (clock := home.inventories / "began").touch()  # A file server may keep another time than ours.
    settled = min(clock.stat().st_ctime_ns, time.time_ns()) - SETTLED_NANOSECONDS
    program = [sys.executable, "-I", "-S", file_listing.__file__]
    command = [*program, home.inventories / "paths", cleared, settled, *home.folders]
    listing = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    if listing.returncode:
        raise OSError("The files could not be listed.")
    rows = map(json.loads, listing.stdout.splitlines())
    return [_Listed(Path(path), stamp) for path, stamp in rows]


def _in_bucket(root: Object, inventory: Path) -> list[_Listed]:
    known, kept, new = file_listing.read_stamps(inventory), array(STAMP_TYPE), []
    for each in root.listing():
        said = repr([root.bucket.name, *(each[n] for n in ("Key", "ETag", "Size", "LastModified"))])
        (stamp,) = array(STAMP_TYPE, hashlib.blake2b(said.encode(), digest_size=8).digest())
        if stamp in known:
            kept.append(stamp)
        else:
            new.append(_Listed(Object(root.bucket, each["Key"]), stamp))
    inventory.write_bytes(kept)
    return new


def _searched(home: Home, every: list[StoredPath], search: Search) -> dict[StoredPath, set[bytes]]:
    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        found = pool.map(lambda path: _found_in(home, path, search), every)
        return dict(zip(every, found, strict=True))


def _found_in(home: Home, path: StoredPath, search: Search) -> set[bytes]:
    if isinstance(path, Path):
        return search.found_at(path)
    # Weights are searched as whoever has their key would read them, and failing that as they lie.
    for view in dict.fromkeys([home.opened(path), Object(path.bucket, path.key)]):
        with suppress(FileNotFoundError, CorruptionError):
            return search.found_in(file_storage.pieces_of(view))
    return set()


def _named(home: Home, hits: dict[StoredPath, set[bytes]]) -> Hits:
    return {str(p).removeprefix(f"{home.root}/"): found for p, found in hits.items() if found}
