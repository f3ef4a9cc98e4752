"""A set's files, and whom each is filed under, as the set stands now."""

import hashlib
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from typing import NamedTuple

from unlearning.face import images
from unlearning.face.people import Use
from unlearning.files import is_litter
from unlearning.readers import tables
from unlearning.readers.encodings import is_decoded
from vestige.gallery.identifiers import checked_identifier, is_identifier, pseudonym_of
from vestige.training_sets import packed
from vestige.training_sets.content_types import (
    ContentType,
    Summary,
    bytes_to_read,
    digest_of,
    summary_of,
    summary_of_closed,
)
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.manifests import Manifest, plain_name
from vestige.training_sets.storage import (
    OLD_VERSION,
    UNREADABLE,
    File,
    SetError,
    Storage,
    is_within,
)

MISSING = "missing"
_LONGEST_NAME_BYTES = 1024


class Listing(NamedTuple):
    """A file in nobody's folder or row has no `person`. A row without its file is `MISSING`."""

    person: str
    file: File
    use: Use = Use.TRAIN


class Contents:
    """It lists the set once. `pack` names the one file that holds the set, if one does."""

    def __init__(
        self, storage: Storage, stack: ExitStack, pack: str, manifest: str, root: str, encoding: str
    ) -> None:
        self.storage, self._stack, self._pack_name = storage, stack, pack
        self._manifest, self._root, self._encoding = manifest, root, encoding

    @cached_property
    def stored(self) -> list[File]:
        """A pack is not opened for this."""
        if not self._pack_name:
            return self.storage.files()
        own = [self._pack_file, self._manifest_file] if self._manifest else [self._pack_file]
        old = (each for file in own for each in self.storage.old_versions(file.name))
        names = {file.name for file in own}
        return own + [each for each in old if each.name.partition(OLD_VERSION)[0] in names]

    @property
    def pack_size(self) -> int:
        return self._pack_file.size if self._pack_name else 0

    @property
    def stamp(self) -> str:
        """It changes when any file does."""
        lines = sorted(f"{file.name}\0{file.stamp}" for file in self.stored)
        return hashlib.sha256("\0".join(lines).encode(errors="surrogatepass")).hexdigest()

    def listings(self, pulse: Callable[[], None]) -> list[Listing]:
        if self._pack_name:
            old = [File(each.name, UNREADABLE) for each in self.stored if OLD_VERSION in each.name]
            files = self._pack.files(pulse) + old
        else:
            files = [file for file in self.stored if file.name != self._manifest]
        for file in files:
            if len(file.name.encode(errors="backslashreplace")) > _LONGEST_NAME_BYTES:
                cause = f"A file's name is longer than {_LONGEST_NAME_BYTES:,} bytes, the limit."
                raise SetError(cause, file=file.name)
        if self._manifest:
            return self._by_rows({file.name: file for file in files})
        person_of = cache(_person_named)
        return [
            Listing(person_of(top) if _may_be_filed(file, rest) else "", file)
            for file in files
            for top, _, rest in [file.name.partition("/")]
        ]

    def summary(self, file: File) -> Summary | None:
        """None if it has gone since it was listed."""
        if file.stamp == MISSING:
            return Summary("", ContentType.MISSING)
        if file.summary or file.stamp == UNREADABLE:
            return file.summary or summary_of_closed(file.name)
        try:
            return summary_of(
                file.name, file.size, self.storage.read(file, bytes_to_read(file.size))
            )
        except FileNotFoundError:
            return None
        except PermissionError:
            if any(map(is_litter, file.name.split("/"))):
                return summary_of_closed(file.name)
            raise

    def read(self, files: Iterable[IndexedFile]) -> Iterator[tuple[IndexedFile, bytes]]:
        """Those that are still as they were indexed. A pack gives them in its own order."""
        files = [file for file in files if file.stamp not in (MISSING, UNREADABLE)]
        if self._pack_name:
            files.sort(key=lambda file: packed.position_of(file.stamp))
        for file in files:
            source, content = self._pack if self._pack_name else self.storage, None
            with suppress(FileNotFoundError, NotADirectoryError):
                content = source.read(File(file.name, file.stamp), images.MAX_BYTES)
            if content is not None and digest_of(content) == file.digest:
                yield file, content

    def delete(self, file: IndexedFile) -> bool:
        """Only if it is still the file that was indexed. It says whether that was so."""
        now = File(file.name, file.stamp, int(file.stamp.partition(" ")[0]))
        if OLD_VERSION not in file.name:
            now = self.storage.find(file.name) or File(file.name, MISSING)
        if is_same := (summary := self.summary(now)) is not None and summary.digest == file.digest:
            self.storage.delete(file.name)
        return is_same

    def clear_partials(self) -> bool:
        return bool(self._manifest) and self.storage.clear_partials(beside=self._manifest)

    def unlist(self, rows: Collection[tuple[str, str]]) -> None:
        """Take these out of the manifest: each is a pseudonym, and a file's name."""
        if not self._manifest:
            return
        gone = {(pseudonym, _folded(name)) for pseudonym, name in rows}
        names = {name for _, name in gone}
        lines = {
            line
            for line in (self.manifest.lines if gone else ())
            if (name := line.name.casefold()) in names and (pseudonym_of(line.person), name) in gone
        }
        if lines:
            self.storage.replace(self._manifest_file, self.manifest.without(lines))

    @cached_property
    def manifest(self) -> Manifest:
        if (file := self._manifest_file).size > tables.MAX_BYTES:
            raise SetError(f"Its manifest is over {tables.MAX_BYTES >> 20} MB, the limit.")
        folder = "" if self._pack_name else self._manifest.rpartition("/")[0]
        return Manifest(
            self.storage.read(file, tables.MAX_BYTES), folder, self._root, self._encoding
        )

    @cached_property
    def _manifest_file(self) -> File:
        if (file := self.storage.find(self._manifest)) is None or file.stamp == UNREADABLE:
            raise SetError("Its manifest is missing, is a link, or lies outside the set.")
        return file

    @cached_property
    def _pack_file(self) -> File:
        if (file := self.storage.find(self._pack_name)) is None or file.stamp == UNREADABLE:
            raise SetError("Its file is missing, or is a link.")
        return file

    @cached_property
    def _pack(self) -> packed.Pack:
        kind = packed.RecordIO if packed.is_record_io(self._pack_name) else packed.Tar
        opened = self._stack.enter_context(self.storage.open(self._pack_file.name))
        return kind(opened, self._encoding)

    def _by_rows(self, files: dict[str, File]) -> list[Listing]:
        """A row may differ from its file in capitals, and in marks that nobody sees."""
        lines = {(line.person, line.name): line for line in self.manifest.lines}.values()
        alike: dict[str, list[File]] = {}
        for name in files.keys() - {line.name for line in lines}:
            alike.setdefault(_folded(name), []).append(files[name])

        def file_of(name: str) -> File:
            if len(near := alike.get(name.casefold(), [])) == 1:
                return near[0]
            return File(name, UNREADABLE if _leads_outside(name, files) else MISSING)

        rows = [Listing(x.person, files.get(x.name) or file_of(x.name), x.use) for x in lines]
        rows = list({(row.person, row.file.name): row for row in rows}.values())
        unlisted = files.keys() - {row.file.name for row in rows}
        return rows + [Listing("", files[name]) for name in unlisted]


def _folded(name: str) -> str:
    return plain_name(name).casefold()


def _leads_outside(name: str, files: Collection[str]) -> bool:
    if not is_within(name):
        return True
    while name := posixpath.dirname(name):
        if name in files:
            return True
    return False


def _may_be_filed(file: File, within_top: str) -> bool:
    """A link at the top may well stand for somebody's folder."""
    return OLD_VERSION not in file.name and bool(within_top or file.stamp == UNREADABLE)


def _person_named(folder: str) -> str:
    if not is_decoded(folder):
        raise SetError(
            "A folder's name is not UTF-8 text. Rename it or, if the set is a tar file, give its "
            "encoding.",
            file=folder,
        )
    return checked_identifier(folder) if is_identifier(folder) and not is_litter(folder) else ""
