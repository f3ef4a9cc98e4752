"""A set in one file: a tar archive, or MXNet's RecordIO. Vestige reads it, and never changes it."""

import struct
import tarfile
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import takewhile
from lzma import LZMAError
from typing import IO

from unlearning.encodings import is_decoded
from unlearning.face.images import SUFFIXES
from unlearning.files import is_litter
from vestige.training_sets.storage import UNREADABLE, File, SetError, Source, Storage, Wanted

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MAGIC = struct.pack("<I", 0xCED7230A)
_LENGTH_BITS = 29
# A record's parts: whole, first, middle and last. It is cut wherever it holds the magic number.
_WHOLE, _LAST = 0, 3
# How many labels follow, the label if there is only one, and two ids.
_HEADER = struct.Struct("<IfQQ")
_DAMAGED = "Its file is damaged, or is not what its name says."


def is_packed(name: str) -> bool:
    return name.lower().endswith((*_TARS, ".rec"))


def unpacked(storage: Storage, name: str, stack: ExitStack, encoding: str) -> "Packed":
    if (file := storage.find(name)) is None or file.stamp == UNREADABLE:
        raise SetError("Its file is missing, or is a link.")
    kind = RecordIO if name.lower().endswith(".rec") else Tar
    return kind(stack.enter_context(storage.open(name)), file.stamp, encoding)


class Packed(Source):
    """A member's stamp starts with its place in the file."""

    def __init__(self, file: IO[bytes], stamp: str, encoding: str) -> None:
        self._file, self.stamp, self._encoding = file, stamp, encoding

    def files(self, wanted: Wanted) -> Iterator[File]:
        return (file for name, file in self._members.items() if wanted(name.partition("/")[0]))

    def find(self, name: str) -> File | None:
        return self._members.get(name)

    @cached_property
    def _members(self) -> dict[str, File]:
        try:
            return {file.name: file for file in sorted(self._scan(), key=lambda file: file.name)}
        except (tarfile.TarError, struct.error, EOFError, zlib.error, LZMAError, ValueError):
            raise SetError(_DAMAGED) from None

    @abstractmethod
    def _scan(self) -> Iterator[File]: ...


class Tar(Packed):
    def read(self, file: File, limit: int) -> bytes:
        start, size = map(int, file.stamp.split()[:2])
        content = self._archive.fileobj
        content.seek(start)
        return content.read(min(size, limit))

    @cached_property
    def _archive(self) -> tarfile.TarFile:
        return tarfile.open(fileobj=self._file, encoding="utf-8")

    def _name_of(self, member: tarfile.TarInfo) -> str:
        """The named encoding may be for the manifest alone, so a name in UTF-8 stays as it is."""
        name = member.name.removeprefix("./")
        if is_decoded(name) or not self._encoding:
            return name
        return name.encode(errors="surrogateescape").decode(self._encoding, "surrogateescape")

    def _scan(self) -> Iterator[File]:
        members = {self._name_of(member): member for member in self._archive if not member.isdir()}
        paths = {name: name.split("/") for name in members if not is_litter(name.split("/")[0])}
        # An archive of a folder has that folder on top.
        photos = (path for name, path in paths.items() if name.lower().endswith(tuple(SUFFIXES)))
        levels = zip(*(path[:-2] for path in photos if len(path) > 1), strict=False)
        wrapper = "".join(f"{level[0]}/" for level in takewhile(lambda x: len(set(x)) == 1, levels))
        for name in paths:
            member = members[name]
            stamp = f"{member.offset_data} {member.size} {self.stamp}"
            yield File(name.removeprefix(wrapper), stamp if member.isreg() else UNREADABLE)


class RecordIO(Packed):
    """A photo is named LABEL/ID.jpg, so a person's identifier is their label's number."""

    def read(self, file: File, limit: int) -> bytes:
        self._file.seek(int(file.stamp.split()[0]))
        return _parts_of(self._record())[2][:limit]

    def _scan(self) -> Iterator[File]:
        self._file.seek(start := 0)
        seen = set()
        while record := self._record():
            label, number, photo = _parts_of(record)
            # InsightFace ends with records that hold no photo, and only say whose the others are.
            if photo:
                name = f"{label:.0f}/{number}"
                name += f"-at-{start}" * (name in seen)
                seen.add(name)
                yield File(f"{name}.jpg", f"{start} {self.stamp}")
            start = self._file.tell()

    def _record(self) -> bytes:
        parts = []
        while head := self._file.read(8):
            flag, length = divmod(struct.unpack("<4xI", head)[0], 1 << _LENGTH_BITS)
            padded = self._file.read(length + -length % 4) if head.startswith(_MAGIC) else None
            if padded is None or len(padded) < length:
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
