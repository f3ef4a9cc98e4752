"""What differs between a file in a folder and an object in a bucket."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from unlearning.files import MEGABYTE, writing
from vestige.core.buckets import Object
from vestige.core.encrypted_objects import EncryptedObject

StoredPath = Path | Object


def write(path: StoredPath, content: bytes | Iterable[bytes]) -> None:
    """A crash leaves the old one or the new one."""
    pieces = [content] if isinstance(content, bytes) else content
    if isinstance(path, Object):
        path.write(pieces)
        return
    with writing(path) as file:
        file.writelines(pieces)


def pieces_of(path: StoredPath) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(8 * MEGABYTE), b"")


def copy(source: StoredPath, path: StoredPath) -> None:
    write(path, pieces_of(source))


def move(source: Path, path: StoredPath) -> None:
    if isinstance(path, Object):
        copy(source, path)
        source.unlink()
    else:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(source, path)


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


def name_within(folder: StoredPath, path: StoredPath) -> str:
    return str(path).removeprefix(str(folder)).lstrip("/")


def remove_folder(folder: StoredPath) -> None:
    if isinstance(folder, Object):
        for path in list(folder.within(deep=True)):
            path.unlink(missing_ok=True)
        return
    # Another worker may be removing it too.
    while folder.exists():
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def has_key(path: StoredPath) -> bool:
    """Whether a copy that the store has kept could still be read."""
    return isinstance(path, EncryptedObject) and path.key_file.exists()


def encrypt_if_plain(path: StoredPath) -> None:
    """For weights that release 0.1.0, or an operator, put in a bucket."""
    with suppress(FileNotFoundError):
        if isinstance(path, EncryptedObject) and not path.is_encrypted():
            copy(path, path)


def unfinished_uploads(folder: StoredPath) -> list[str]:
    uploads = folder.unfinished_uploads() if isinstance(folder, Object) else []
    return [f"an unfinished upload of {upload['Key']}" for upload in uploads]


def abort_uploads(folder: StoredPath) -> None:
    if isinstance(folder, Object):
        for upload in folder.unfinished_uploads():
            with suppress(FileNotFoundError):
                folder.bucket.call("abort_multipart_upload", **upload)
