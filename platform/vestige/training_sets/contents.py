"""Whose each file of a set is, as the set stands now."""

import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from unlearning import tables
from unlearning.face import images
from unlearning.face.people import Use
from vestige.core.errors import InputError
from vestige.gallery.identifiers import checked_identifier
from vestige.training_sets.manifests import Manifest, plain_name
from vestige.training_sets.storage import UNREADABLE, File, SetError, Source, Storage

MISSING = "missing"


@dataclass(frozen=True)
class Listing:
    """A photo in nobody's folder or row has no `person`. A row without its file is `MISSING`."""

    person: str
    file: File
    use: Use = Use.TRAIN


class Contents:
    def __init__(
        self, storage: Storage, source: Source, manifest: str, root: str, encoding: str
    ) -> None:
        self.storage, self.source, self._manifest, self._root = storage, source, manifest, root
        self._encoding = encoding

    def everything(self) -> Iterator[Listing]:
        """Each person's come together."""
        files = self.source.files(lambda top: True)
        if not self._manifest:
            listings = (Listing(_person_of(file), file) for file in files)
            yield from (each for each in listings if each.person or _is_photo(each.file))
            return
        held = {file.name: file for file in files}
        found = {plain_name(name): file for name, file in held.items()} | held
        rows = sorted(self.manifest.lines, key=lambda line: (line.person, line.name))
        for line in {(line.person, line.name): line for line in rows}.values():
            file = found.get(line.name) or self.file(line.name)
            held.pop(file.name, None)
            yield Listing(line.person, file, line.use)
        yield from (Listing("", held[name]) for name in sorted(held) if _is_photo(held[name]))

    def holds_files(self) -> bool:
        """A volume that is not mounted looks like a set from which everybody has gone."""
        return any(self.source.files(lambda top: True))

    def of(self, identifiers: Collection[str]) -> list[File]:
        if self._manifest:
            names = [line.name for line in self.manifest.lines if line.person in identifiers]
            listed = {name: self.file(name) for name in names}
            # A file's own name may hold marks that nobody sees, and that its row has lost.
            missing = {name for name, file in listed.items() if file.stamp == MISSING}
            if tops := {name.partition("/")[0] for name in missing}:
                near = self.source.files(lambda top: plain_name(top) in tops)
                listed |= {name: f for f in near if (name := plain_name(f.name)) in missing}
            return list(listed.values())
        files = self.source.files(lambda top: tables.clean_identifier(top) in identifiers)
        return [file for file in files if _person_of(file)]

    def person_of(self, name: str) -> str:
        return (
            self._listed.get(plain_name(name), "")
            if self._manifest
            else _person_of(self.file(name))
        )

    def file(self, name: str) -> File:
        forms = dict.fromkeys((name, unicodedata.normalize("NFD", name)))
        return next(filter(None, map(self.source.find, forms)), File(name, MISSING))

    def still_has(self, name: str) -> bool:
        """As a file, or as a row of the manifest."""
        return self.file(name).stamp != MISSING or plain_name(name) in self._listed

    def read(self, file: File) -> bytes | None:
        if file.stamp in (MISSING, UNREADABLE):
            return None
        with suppress(FileNotFoundError):
            content = self.source.read(file, images.MAX_BYTES + 1)
            return content if len(content) <= images.MAX_BYTES else None
        return None

    def unlist(self, names: Collection[str]) -> None:
        if listed := self._listed.keys() & set(map(plain_name, names)):
            self.storage.replace(self._manifest, self.manifest.without(listed))

    @cached_property
    def manifest(self) -> Manifest:
        if (file := self.storage.find(self._manifest)) is None or file.stamp == UNREADABLE:
            raise SetError("Its manifest is missing, is a link, or lies outside the set.")
        if len(content := self.storage.read(file, tables.MAX_BYTES + 1)) > tables.MAX_BYTES:
            raise SetError(f"Its manifest is over {tables.MAX_BYTES >> 20} MB, the limit.")
        folder = self._manifest.rpartition("/")[0] if self.source is self.storage else ""
        return Manifest(content, folder, self._root, self._encoding)

    @cached_property
    def _listed(self) -> dict[str, str]:
        return {line.name: line.person for line in self.manifest.lines} if self._manifest else {}


def _person_of(file: File) -> str:
    """A link at the top may well stand for somebody's folder."""
    top, _, rest = file.name.partition("/")
    if rest or file.stamp == UNREADABLE:
        with suppress(InputError):
            return checked_identifier(top)
    return ""


def _is_photo(file: File) -> bool:
    return file.name.lower().endswith(tuple(images.SUFFIXES))
