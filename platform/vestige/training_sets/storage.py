"""The files of a folder, or of a bucket's prefix. No name leads out of either."""

import fcntl
import os
import re
import signal
import stat
import sys
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from unlearning.files import is_litter
from vestige.core.buckets import Object
from vestige.core.errors import ConflictError
from vestige.training_sets.content_types import Summary

UNREADABLE = "unreadable"
OLD_VERSION = "?versionId="

# Each holds many past states of the set.
_NOT_ENTERED = (".git", ".zfs", ".snapshot", "#snapshot", "~snapshot", "@recently-snapshot")
# Every volume has one, which only the system may list.
_OF_THE_SYSTEM = ("lost+found", "system volume information")
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")


class SetError(ConflictError):
    """A training set cannot be read or changed. The message names no file."""

    def __init__(self, message: str = "", *, file: str = "") -> None:
        super().__init__(message)
        self.file = file.encode(errors="backslashreplace").decode()


class ChangedError(SetError):
    """Somebody else is writing to it."""


class File(NamedTuple):
    """`stamp` changes when the content does. A link, which is never followed, is `UNREADABLE`."""

    name: str
    stamp: str
    size: int = 0
    # It has a hard link outside the set.
    is_linked: bool = False
    # Of a pack's member, which is read while it is listed.
    summary: Summary | None = None


class Storage(ABC):
    def __init__(self) -> None:
        # The folders on which the last listing found a volume. The set's own is "".
        self.mounts: list[str] = []

    @abstractmethod
    def files(self) -> list[File]:
        """All of them, with what is hidden and every old version."""

    @abstractmethod
    def find(self, name: str) -> File | None: ...

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def replace(self, old: File, content: bytes) -> None:
        """Raise `ChangedError`, and change nothing, unless it is still the `old` one."""

    def old_versions(self, name: str) -> list[File]:
        return []

    def has_folder(self, name: str) -> bool:
        return False

    def clear_partials(self, beside: str) -> bool:
        """Delete what a killed `replace` has left, and say whether there was any."""
        return False

    def read(self, file: File, limit: int) -> bytes:
        with self.open(file.name) as opened:
            return opened.read(limit)


def is_within(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def files(self) -> list[File]:
        files, links = list[File](), defaultdict[tuple[int, ...], list[int]](list)
        self.mounts = [""] * self._root.is_mount()
        for name, found in self._under("", self._root.stat().st_dev):
            if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
                links[found.st_nlink, found.st_dev, found.st_ino].append(len(files))
            files.append(_file(name, found))
        for (count, *_), seen in links.items():
            for place in seen if len(seen) < count else ():
                files[place] = files[place]._replace(is_linked=True)
        return files

    def find(self, name: str) -> File | None:
        try:
            with self._parent(name) as (folder, last):
                return _file(name, os.stat(last, dir_fd=folder, follow_symlinks=False))
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            return File(name, UNREADABLE)

    def has_folder(self, name: str) -> bool:
        return (self._root / name).is_dir()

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

    def replace(self, old: File, content: bytes) -> None:
        with self._parent(old.name) as (folder, last), self.open(old.name) as replaced:
            was, new = os.fstat(replaced.fileno()), f".{uuid.uuid4().hex}.partial"
            try:
                with open(new, "xb", opener=partial(_open_to_append, folder)) as file:
                    file.write(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(was.st_mode))
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), was.st_uid, was.st_gid)
                    os.fsync(file.fileno())
                    if self.find(old.name) != old or _has_writer(replaced):
                        raise ChangedError("Another program is writing to its manifest.")
                    os.replace(new, last, src_dir_fd=folder, dst_dir_fd=folder)
                    # Whatever was appended in the instant since that look.
                    replaced.seek(old.size)
                    file.write(replaced.read())
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(new, dir_fd=folder)

    def clear_partials(self, beside: str) -> bool:
        with self._parent(beside) as (folder, _):
            for name in (left := list(filter(_PARTIAL.fullmatch, os.listdir(folder)))):  # noqa: PTH208
                os.unlink(name, dir_fd=folder)
        return bool(left)

    def _under(self, prefix: str, device: int) -> Iterator[tuple[str, os.stat_result]]:
        with os.scandir(self._root / prefix) as listing:
            entries = list(listing)
        for entry in entries:
            name = prefix + entry.name
            try:
                found = entry.stat(follow_symlinks=False)
                if not stat.S_ISDIR(found.st_mode) or entry.name.casefold() in _NOT_ENTERED:
                    yield name, found
                    continue
                self.mounts += [name] * (found.st_dev != device)
                yield from self._under(f"{name}/", found.st_dev)
            except FileNotFoundError:
                raise ChangedError("Its files were moved while they were being listed.") from None
            except PermissionError:
                if not is_litter(entry.name):
                    raise
                if entry.name.casefold() not in _OF_THE_SYSTEM:
                    yield name, entry.stat(follow_symlinks=False)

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
    if not stat.S_ISREG(found.st_mode):
        return File(name, UNREADABLE)
    return File(name, f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}", found.st_size)


def _open_to_append(folder: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_APPEND, mode=0o600, dir_fd=folder)


def _has_writer(file: IO[bytes]) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Only its owner may ask."""
    try:
        if sys.platform == "linux":
            # A writer who came meanwhile would otherwise end this process, with SIGIO.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class Prefix(Storage):
    def __init__(self, root: Object) -> None:
        super().__init__()
        self._root = root

    def files(self) -> list[File]:
        return [*map(self._file, self._root.listing()), *self.old_versions("")]

    def old_versions(self, name: str) -> list[File]:
        """Of every object whose name starts so."""
        if not self._keeps_old_versions:
            return []
        return [
            self._file(found, f"{OLD_VERSION}{found['VersionId']}")
            for found in (self._root / name).versions()
            if not (found["IsLatest"] or found["Key"].endswith("/"))
        ]

    def find(self, name: str) -> File | None:
        if not is_within(name):
            return File(name, UNREADABLE)
        found = (self._root / name).listed()
        return self._file(found) if found else None

    def open(self, name: str) -> IO[bytes]:
        return self._object(name).open("rb")

    def read(self, file: File, limit: int) -> bytes:
        name, is_old, version = file.name.partition(OLD_VERSION)
        if not is_old:
            return super().read(file, limit)
        answer = self._root.bucket.call("get_object", Key=self._object(name).key, VersionId=version)
        with answer["Body"] as body:
            return bytes(body.read(limit))

    def delete(self, name: str) -> None:
        """By its version, or the bucket would keep it."""
        name, _, version = name.partition(OLD_VERSION)
        call, key = self._root.bucket.call, self._object(name).key
        if self._keeps_old_versions:
            version = version or call("head_object", Key=key).get("VersionId", "null")
        call("delete_object", Key=key, **({"VersionId": version} if version else {}))

    def replace(self, old: File, content: bytes) -> None:
        if self.find(old.name) != old:
            raise ChangedError("Another program is writing to its manifest.")
        tag, key = old.stamp.partition(" ")[2], self._object(old.name).key
        self._root.bucket.call("put_object", Key=key, Body=content, IfMatch=tag)

    @cached_property
    def _keeps_old_versions(self) -> bool:
        return self._root.bucket.keeps_old_versions()

    def _object(self, name: str) -> Object:
        if not is_within(name):
            raise SetError("A name leads out of the set.")
        return self._root / name

    def _file(self, found: dict[str, Any], version: str = "") -> File:
        name = found["Key"].removeprefix(self._root.key).removeprefix("/" * bool(self._root.key))
        if not is_within(name):
            return File(name + version, UNREADABLE)
        return File(name + version, f"{found['Size']} {found['ETag']}", found["Size"])
