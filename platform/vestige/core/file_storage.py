"""What differs between a file in a folder and an object in a bucket."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from unlearning.files import MEGABYTE, writing
from vestige.core.buckets import Object
from vestige.core.encrypted_objects import EncryptedObject

StoredPath = Path | Object


def write(place: StoredPath, content: bytes | Iterable[bytes]) -> None:
    """A crash leaves the old one or the new one."""
    pieces = [content] if isinstance(content, bytes) else content
    if isinstance(place, Object):
        place.write(pieces)
        return
    with writing(place) as file:
        file.writelines(pieces)


def pieces_of(place: StoredPath) -> Iterator[bytes]:
    with place.open("rb") as file:
        yield from iter(lambda: file.read(8 * MEGABYTE), b"")


def copy(source: StoredPath, place: StoredPath) -> None:
    write(place, pieces_of(source))


def move(source: Path, place: StoredPath) -> None:
    if isinstance(place, Object):
        copy(source, place)
        source.unlink()
    else:
        place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(source, place)


def files_in(folder: StoredPath) -> list[StoredPath]:
    if isinstance(folder, Object):
        return list(folder.within(deep=False))
    try:
        return [path for path in sorted(folder.iterdir()) if not path.is_dir()]
    except FileNotFoundError:
        return []


def files_under(folder: StoredPath) -> Iterator[StoredPath]:
    if isinstance(folder, Object):
        return folder.within(deep=True)
    return (path for path in folder.rglob("*") if path.is_file())


def name_within(folder: StoredPath, place: StoredPath) -> str:
    return str(place).removeprefix(str(folder)).lstrip("/")


def remove_folder(folder: StoredPath) -> None:
    if isinstance(folder, Object):
        for place in list(folder.within(deep=True)):
            place.unlink(missing_ok=True)
        return
    # Another worker may be removing it too.
    while folder.exists():
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def has_key(place: StoredPath) -> bool:
    """Whether a copy that the store has kept could still be read."""
    return isinstance(place, EncryptedObject) and place.key_file.exists()


def encrypt_if_plain(place: StoredPath) -> None:
    """For weights that release 0.1.0, or an operator, put in a bucket."""
    with suppress(FileNotFoundError):
        if isinstance(place, EncryptedObject) and not place.is_encrypted():
            copy(place, place)


def unfinished_uploads(folder: StoredPath) -> list[str]:
    uploads = folder.unfinished_uploads() if isinstance(folder, Object) else []
    return [f"an unfinished upload of {upload['Key']}" for upload in uploads]


def abort_uploads(folder: StoredPath) -> None:
    if isinstance(folder, Object):
        for upload in folder.unfinished_uploads():
            with suppress(FileNotFoundError):
                folder.bucket.call("abort_multipart_upload", **upload)
