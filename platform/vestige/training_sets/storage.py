"""The files of a folder, or of a bucket's prefix. No name leads out of either."""

import os
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from unlearning.files import is_litter
from vestige.core.buckets import Object
from vestige.core.errors import ConflictError

UNREADABLE = "unreadable"

Wanted = Callable[[str], bool]


class SetError(ConflictError):
    """A training set cannot be read or changed. The message names no file."""


@dataclass(frozen=True)
class File:
    """`stamp` changes when the content does. A link, which is never followed, is `UNREADABLE`."""

    name: str
    stamp: str


class Source(ABC):
    @abstractmethod
    def files(self, wanted: Wanted) -> Iterator[File]:
        """Those in, or at, the top-level names that are wanted. Each folder's come together.

        Litter is left out only at the top. Within somebody's folder, a thumbnail is theirs too.
        """

    @abstractmethod
    def find(self, name: str) -> File | None: ...

    @abstractmethod
    def read(self, file: File, limit: int) -> bytes:
        """At most so many bytes."""


class Storage(Source):
    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def replace(self, name: str, content: bytes) -> None: ...

    def check_forgets(self) -> None:
        """Raise if a deleted file could be had back."""

    def read(self, file: File, limit: int) -> bytes:
        with self.open(file.name) as opened:
            return opened.read(limit)


def is_within(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root

    def files(self, wanted: Wanted) -> Iterator[File]:
        for top in sorted(path.name for path in self._root.iterdir()):
            if wanted(top) and not is_litter(top):
                yield from self._under(top)

    def find(self, name: str) -> File | None:
        try:
            with self._parent(name) as (folder, last):
                return _file(name, os.stat(last, dir_fd=folder, follow_symlinks=False))
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            return File(name, UNREADABLE)

    def open(self, name: str) -> IO[bytes]:
        with self._parent(name) as (folder, last):
            return os.fdopen(os.open(last, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb")

    def delete(self, name: str) -> None:
        with self._parent(name) as (folder, last):
            os.unlink(last, dir_fd=folder)
        # An empty folder would still be named after them.
        with suppress(OSError):
            while name := name.rpartition("/")[0]:
                with self._parent(name) as (folder, last):
                    os.rmdir(last, dir_fd=folder)

    def replace(self, name: str, content: bytes) -> None:
        with self._parent(name) as (folder, last):
            old, new = os.stat(last, dir_fd=folder), f".{uuid.uuid4().hex}.partial"
            try:
                with open(new, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as file:
                    file.write(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fsync(file.fileno())
                os.replace(new, last, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(new, dir_fd=folder)

    def _under(self, name: str) -> Iterator[File]:
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR((found := (self._root / name).lstat()).st_mode):
                yield _file(name, found)
                return
            for inner in sorted(path.name for path in (self._root / name).iterdir()):
                yield from self._under(f"{name}/{inner}")

    @contextmanager
    def _parent(self, name: str) -> Iterator[tuple[int, str]]:
        """One folder at a time, so that no link is followed, even one that is made meanwhile."""
        if not is_within(name):
            raise NotADirectoryError
        *folders, last = name.split("/")
        with ExitStack() as stack:
            handle = None
            for each in (str(self._root), *folders):
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                stack.callback(os.close, handle := os.open(each, flags, dir_fd=handle))
            assert handle is not None
            yield handle, last


def _file(name: str, found: os.stat_result) -> File:
    is_plain = stat.S_ISREG(found.st_mode)
    stamp = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return File(name, stamp if is_plain else UNREADABLE)


class Prefix(Storage):
    def __init__(self, root: Object) -> None:
        self._root = root

    def files(self, wanted: Wanted) -> Iterator[File]:
        for found in self._root.listing():
            top = (file := self._file(found)).name.partition("/")[0]
            if wanted(top) and not is_litter(top):
                yield file

    def find(self, name: str) -> File | None:
        if not is_within(name):
            return File(name, UNREADABLE)
        found = (self._root / name).listed()
        return self._file(found) if found else None

    def open(self, name: str) -> IO[bytes]:
        return self._object(name).open("rb")

    def delete(self, name: str) -> None:
        self._object(name).unlink(missing_ok=True)

    def replace(self, name: str, content: bytes) -> None:
        self._object(name).write([content])

    def check_forgets(self) -> None:
        if self._root.bucket.keeps_old_versions():
            raise SetError("Its bucket keeps deleted objects. Delete their old versions by hand.")

    def _object(self, name: str) -> Object:
        if not is_within(name):
            raise SetError("A name leads out of the set.")
        return self._root / name

    def _file(self, found: dict[str, Any]) -> File:
        name = found["Key"].removeprefix(self._root.key).removeprefix("/" * bool(self._root.key))
        return File(name, f"{found['Size']} {found['ETag']}" if is_within(name) else UNREADABLE)
