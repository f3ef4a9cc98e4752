"""A set's index. All of it lies in the vector store, where an erasure can scrub it."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

import numpy as np
from pydantic import BaseModel

from unlearning.face.arrays import Vectors
from unlearning.face.keys import Key, migrated
from unlearning.face.people import Use
from vectorstore.base import Entry, VectorStore
from vestige.core import stored_secrets
from vestige.gallery import descriptions, vectors
from vestige.gallery.identifiers import keyed, pseudonym_of
from vestige.training_sets.sets import TrainingSet

_FILE, _SEALED = "file", "entry of a training set"
_NO_FINGERPRINT = "00" * 32
_PEOPLE_AT_ONCE = 500


class IndexedFile(BaseModel):
    """It is stored encrypted, since a file's name may be a person's.

    `digest` is a keyed hash of its content, or empty if it could not be read.
    `faces` is None where none were sought.
    """

    person: str
    name: str
    stamp: str
    use: Use
    digest: str = ""
    faces: int | None = None
    fingerprint: str = _NO_FINGERPRINT

    @property
    def id(self) -> UUID:
        return UUID(keyed(f"\0training file {self.name}")[:32])

    @property
    def pseudonym(self) -> str:
        return pseudonym_for(self.person, self.name)


def pseudonym_for(person: str, name: str) -> str:
    """A photo that is filed under nobody stands alone."""
    return pseudonym_of(person) if person else keyed(f"\0unfiled {name}")


def digest_of(content: bytes) -> str:
    return keyed(f"\0content {hashlib.sha256(content).hexdigest()}")[:32]


class Index:
    def __init__(self, store: VectorStore, training_set: TrainingSet) -> None:
        self.store, self.training_set, self.model = store, training_set, training_set.model
        self._prefix = f"set-{training_set.system.pk}-"
        self._files, self.faces = f"{self._prefix}files", self._faces_in(self.model.space)

    @classmethod
    def all(cls, store: VectorStore) -> list["Index"]:
        return [cls(store, each) for each in TrainingSet.all()]

    def people(self, most: int | None = None) -> list[str]:
        return self.store.people(self._files, most)

    def files_of(self, pseudonyms: Collection[str]) -> list[IndexedFile]:
        return list(map(_file_in, self.store.fetch(self._files, people=pseudonyms)))

    def faces_of(self, pseudonyms: Collection[str]) -> list[Entry]:
        return self.store.fetch(self.faces, people=pseudonyms)

    def entries(self, pseudonym: str, only: Collection[str] | None = None) -> list[Entry]:
        """All that it holds of them, or of `only` the files with these ids."""
        found = [*self.store.fetch(self._files, people=[pseudonym]), *self.faces_of([pseudonym])]
        return [e for e in found if only is None or str(descriptions.photo_of(e)) in only]

    def add(self, files: Sequence[tuple[IndexedFile, Iterable[Vectors]]]) -> None:
        """Faces go first, so that a file's entry says that it is whole."""
        faces = [
            entry
            for file, own in files
            for entry in descriptions.face_entries(file.pseudonym, file.id, own)
        ]
        self.store.put(self.faces, faces)
        self.store.put(self._files, [_entry_of(file) for file, _ in files])

    def forget(self, pseudonym: str, only: Collection[str] | None = None) -> None:
        for collection in (self._files, self.faces):
            theirs = self.store.fetch(collection, people=[pseudonym])
            kept = [e for e in theirs if only and str(descriptions.photo_of(e)) not in only]
            if len(kept) < len(theirs):
                self.store.replace(collection, pseudonym, kept)

    def migrate(self, key: Key) -> None:
        """From the space just before the model's present one."""
        indexed, space = self.training_set.details.indexed, self.model.space
        if indexed is None or indexed.space != space - 1:
            return
        people = self.store.people(old := self._faces_in(indexed.space))
        for start in range(0, len(people), _PEOPLE_AT_ONCE):
            entries = self.store.fetch(old, people=people[start : start + _PEOPLE_AT_ONCE])
            rows = migrated(np.array([entry.vector for entry in entries]), key)
            self.store.put(
                self.faces, [Entry(*e.key, r) for e, r in zip(entries, rows, strict=True)]
            )
        self.training_set.note(indexed=indexed.model_copy(update={"space": space}))

    def drop(self, *, outdated_only: bool = False) -> bool:
        """Says whether there was anything to drop."""
        kept = (self._files, self.faces) if outdated_only else ()
        ours = [n for n in self.store.collections() if n.startswith(self._prefix) and n not in kept]
        for name in ours:
            self.store.drop(name)
        return bool(ours)

    def _faces_in(self, space: int) -> str:
        return f"{self._prefix}{self.model.id.hex}-{space}"


def drop_all(store: VectorStore) -> None:
    for name in filter(vectors.is_of_training_set, store.collections()):
        store.drop(name)


def _entry_of(file: IndexedFile) -> Entry:
    sealed = stored_secrets.seal(_SEALED, file.model_dump_json(exclude={"fingerprint"}))
    item = f"{file.id} {base64.b64encode(bytes.fromhex(sealed)).decode()}"
    return Entry(file.pseudonym, _FILE, item, descriptions.packed(file.fingerprint))


def _file_in(entry: Entry) -> IndexedFile:
    sealed = base64.b64decode(entry.item.partition(" ")[2]).hex()
    file = IndexedFile.model_validate_json(stored_secrets.unseal(_SEALED, sealed))
    file.fingerprint = descriptions.unpacked(entry.vector)
    return file
