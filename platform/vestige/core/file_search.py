"""Search every file of an installation for runs of bytes, and for whole files."""

import uuid
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from vectorstore import file_search
from vectorstore.base import ScrubError
from vectorstore.residue import Needles
from vestige.core import places
from vestige.core.buckets import CALLS_AT_ONCE, Object
from vestige.core.home import Home


def files_holding(home: Home, needles: Collection[bytes], hashes: Collection[str]) -> list[str]:
    found = [
        name if folder == home.root else str(folder / name)
        for folder in home.folders
        for name in file_search.files_holding(folder, needles, hashes)
    ]
    if home.bucket:
        check_forgets(home.bucket)
        found += _objects_holding(home.bucket, Needles(needles), hashes)
    return found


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


def _objects_holding(root: Object, needles: Needles, hashes: Collection[str]) -> list[str]:
    def holds(place: Object) -> bool:
        try:
            return file_search.is_sought(places.pieces_of(place), needles, hashes)
        except FileNotFoundError:
            return False

    every = list(root.within(deep=True))
    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        return [str(p) for p, held in zip(every, pool.map(holds, every), strict=True) if held]
