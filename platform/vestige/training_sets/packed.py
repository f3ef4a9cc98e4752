"""A set in one file: a tar archive, or MXNet's RecordIO. Vestige reads it, and never changes it."""

import struct
import tarfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from gzip import BadGzipFile
from itertools import takewhile
from lzma import LZMAError
from typing import IO, Self

from unlearning.face import images
from unlearning.files import MEGABYTE, is_litter
from unlearning.readers.encodings import is_decoded
from vestige.training_sets.content_types import bytes_to_read, has_photo_suffix, summary_of
from vestige.training_sets.storage import UNREADABLE, File, SetError

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MAGIC = struct.pack("<I", 0xCED7230A)
_LENGTH_BITS = 29
# A record's parts: whole, first, middle and last. It is cut wherever it holds the magic number.
_WHOLE, _LAST = 0, 3
# How many labels follow, the label if there is only one, and two ids.
_HEADER = struct.Struct("<IfQQ")
_DAMAGED = "Its file is damaged, or is not what its name says."
_DAMAGE = (tarfile.TarError, struct.error, EOFError, zlib.error, LZMAError, BadGzipFile, ValueError)
# The library reads these whole, whatever size they claim.
_EXTENDED_HEADERS = (b"x", b"X", b"g", b"L", b"K")


def is_packed(name: str) -> bool:
    return name.lower().endswith(_TARS) or is_record_io(name)


def is_record_io(name: str) -> bool:
    return name.lower().endswith(".rec")


class Pack(ABC):
    """A member's stamp is its place in the file. Read in that order, or it is unpacked anew."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._file, self._encoding = file, encoding

    def files(self, pulse: Callable[[], None]) -> list[File]:
        """Each with its summary. A name that comes twice is two files."""
        files: dict[str, File] = {}
        with _refusing_damage():
            for file in self._scan(pulse):
                stem, dot, suffix = file.name.rpartition(".")
                again = f"{stem}-at-{position_of(file.stamp)}{dot}{suffix}"
                name = again if file.name in files else file.name
                files[name] = file._replace(name=name)
        return list(files.values())

    def read(self, file: File, limit: int) -> bytes:
        with _refusing_damage():
            return self._read(*map(int, file.stamp.split()[:2]))[:limit]

    @abstractmethod
    def _scan(self, pulse: Callable[[], None]) -> Iterator[File]: ...

    @abstractmethod
    def _read(self, start: int, size: int) -> bytes: ...


def position_of(stamp: str) -> int:
    return int(first) if (first := stamp.partition(" ")[0]).isdigit() else 0


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise SetError(_DAMAGED) from None


class _StrictHeader(tarfile.TarInfo):
    """The library takes a bad header for the archive's end, or passes over it."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError:
            if any(buf):
                raise tarfile.ReadError from None
            raise
        if header.size < 0 or (header.type in _EXTENDED_HEADERS and header.size > MEGABYTE):
            raise tarfile.ReadError
        return header


class Tar(Pack):
    def _read(self, start: int, size: int) -> bytes:
        content = self._archive.fileobj
        content.seek(start)
        return content.read(bytes_to_read(size))

    @cached_property
    def _archive(self) -> tarfile.TarFile:
        """Zeros end each of the archives that were joined into one."""
        return tarfile.open(
            fileobj=self._file, encoding="utf-8", tarinfo=_StrictHeader, ignore_zeros=True
        )

    def _name_of(self, member: tarfile.TarInfo) -> str:
        """The named encoding may be for the manifest alone, so a name in UTF-8 stays as it is."""
        name = member.name.removeprefix("./")
        if is_decoded(name) or not self._encoding:
            return name
        return name.encode(errors="surrogateescape").decode(self._encoding, "surrogateescape")

    def _scan(self, pulse: Callable[[], None]) -> Iterator[File]:
        files, end = [], 0
        for member in self._archive:
            pulse()
            name, start, size = self._name_of(member), member.offset_data, member.size
            if member.isreg() and not member.issparse():
                summary = summary_of(name, size, self._read(start, size))
                files.append(File(name, f"{start} {size}", size, summary=summary))
            elif not member.isdir():
                files.append(File(name, UNREADABLE))
            end = self._archive.offset
        # Without its closing zeros, it was cut off between two members.
        if self._archive.offset == end:
            raise SetError(_DAMAGED)
        # An archive of a folder has that folder on top.
        paths = (file.name.split("/") for file in files if has_photo_suffix(file.name))
        above = (path[:-2] for path in paths if len(path) > 1 and not any(map(is_litter, path)))
        levels = zip(*above, strict=False)
        wrapper = "".join(f"{level[0]}/" for level in takewhile(lambda x: len(set(x)) == 1, levels))
        return (file._replace(name=file.name.removeprefix(wrapper)) for file in files)


class RecordIO(Pack):
    """A photo is named LABEL/ID.jpg."""

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return _parts_of(self._record())[2]

    def _scan(self, pulse: Callable[[], None]) -> Iterator[File]:
        self._file.seek(start := 0)
        while record := self._record():
            pulse()
            label, number, photo = _parts_of(record)
            # InsightFace ends with records that hold no photo, and only say whose the others are.
            if size := len(photo):
                name = f"{label:.0f}/{number}.jpg"
                yield File(name, f"{start} {size}", size, summary=summary_of(name, size, photo))
            start = self._file.tell()
        if self._file.read(1):
            raise SetError(_DAMAGED)

    def _record(self) -> bytes:
        parts, left = list[bytes](), images.MAX_BYTES
        while (head := self._file.read(8)) or parts:
            flag, length = divmod(struct.unpack("<4xI", head)[0], 1 << _LENGTH_BITS)
            if not head.startswith(_MAGIC) or (left := left - length - len(head)) < 0:
                raise SetError(_DAMAGED)
            if len(padded := self._file.read(length + -length % 4)) < length:
                raise SetError(_DAMAGED)
            parts.append(padded[:length])
            if flag in (_WHOLE, _LAST):
                break
        return _MAGIC.join(parts)


def _parts_of(record: bytes) -> tuple[float, int, bytes]:
    labels, label, number, _ = _HEADER.unpack_from(record)
    if labels:
        (label,) = struct.unpack_from("<f", record, _HEADER.size)
    return label, number, record[_HEADER.size + 4 * labels :]
