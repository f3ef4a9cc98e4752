"""A set's index. All of it lies in the vector store, where an erasure can scrub it."""

import base64
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum

import numpy as np

from unlearning.face.arrays import Vectors
from unlearning.face.keys import ModelKey, migrated
from unlearning.face.people import Use
from vectorstore.base import Entry, VectorStore
from vestige.core import stored_secrets
from vestige.gallery import descriptions, vectors
from vestige.training_sets.content_types import ContentType
from vestige.training_sets.contents import MISSING
from vestige.training_sets.files import IndexedFile, Pile, Tie
from vestige.training_sets.sets import TrainingSet

_FILE, _SEALED = "file", "entry of a training set"
_FORMER, _WAIVER, _RULING, _OF_STAFF = "former", "waiver", "ruling", "staff"
_NO_VECTOR = np.zeros(1, np.float32)
_PEOPLE_AT_ONCE = 500


class Ruling(StrEnum):
    """What staff say of a file that Vestige cannot read."""

    NOBODY = "nobody"
    UNKNOWN = "unknown"


class Index:
    def __init__(self, store: VectorStore, training_set: TrainingSet) -> None:
        self.store, self.training_set, self.model = store, training_set, training_set.model
        self._prefix = f"set-{training_set.system.pk}-"
        self._files, self._digests = f"{self._prefix}files", f"{self._prefix}digests"
        self.faces = self._faces_in(self.model.space)

    @classmethod
    def all(cls, store: VectorStore) -> list["Index"]:
        return [cls(store, each) for each in TrainingSet.all()]

    def people(self, most: int | None = None) -> list[str]:
        piles = {pile.pseudonym for pile in Pile}
        return [each for each in self.store.people(self._files, most) if each not in piles]

    def every_file(self) -> list[IndexedFile]:
        batches = map(self.with_claims, _batches(self.store.people(self._files)))
        return [file for batch in batches for file in batch]

    def files_of(self, pseudonyms: Collection[str]) -> list[IndexedFile]:
        return [file for file in self.with_claims(pseudonyms) if file.tie is not Tie.CLAIMED]

    def with_claims(self, pseudonyms: Collection[str]) -> list[IndexedFile]:
        """Their files, and those that may be theirs."""
        return list(map(_file_in, self.store.fetch(self._files, people=pseudonyms)))

    def faces_of(self, pseudonyms: Collection[str]) -> list[Entry]:
        return self.store.fetch(self.faces, people=pseudonyms)

    def entries(self, pseudonym: str, only: Collection[str] | None = None) -> list[Entry]:
        """All the vectors that it holds of them, or of `only` the files with these ids."""
        found = [*self.store.fetch(self._files, people=[pseudonym]), *self.faces_of([pseudonym])]
        return [e for e in found if only is None or str(descriptions.photo_of(e)) in only]

    def former(self, pseudonyms: Collection[str] | None = None) -> dict[str, set[str]]:
        """By digest, those who once had a file with that content."""
        found = defaultdict[str, set[str]](set)
        for entry in self.store.fetch(self._digests, kind=_FORMER, people=pseudonyms):
            found[entry.item].add(entry.person)
        return found

    def former_training_photos(self, pseudonyms: Collection[str]) -> set[str]:
        """Their digests."""
        entries = self.store.fetch(self._digests, kind=_FORMER, people=pseudonyms)
        return {entry.item for entry in entries if entry.vector[0]}

    def add_former(self, files: Iterable[IndexedFile]) -> None:
        entries = {
            (key := (file.pseudonym, _FORMER, file.digest)): Entry(
                *key, _NO_VECTOR + file.may_be_trained
            )
            for file in sorted(files, key=lambda file: file.may_be_trained)
        }
        self.store.put(self._digests, list(entries.values()))

    def waivers(self) -> set[str]:
        return {e.item for e in self.store.fetch(self._digests, kind=_WAIVER, people=[_OF_STAFF])}

    def add_waivers(self, waivers: Iterable[str]) -> None:
        self.training_set.outdate_census()
        self.store.put(self._digests, [Entry(_OF_STAFF, _WAIVER, x, _NO_VECTOR) for x in waivers])

    def rulings(self) -> dict[str, Ruling]:
        """By digest."""
        entries = self.store.fetch(self._digests, kind=_RULING, people=[_OF_STAFF])
        return {entry.item: list(Ruling)[int(entry.vector[0])] for entry in entries}

    def add_rulings(self, digests: Iterable[str], ruling: Ruling) -> None:
        number = _NO_VECTOR + list(Ruling).index(ruling)
        self.store.put(self._digests, [Entry(_OF_STAFF, _RULING, each, number) for each in digests])

    def add_faces(self, files: Iterable[tuple[IndexedFile, Iterable[Vectors]]]) -> None:
        """Before the file's entry, which says that they are there."""
        own = (descriptions.face_entries(file.pseudonym, file.id, faces) for file, faces in files)
        self.store.put(self.faces, [entry for entries in own for entry in entries])

    def add(self, files: Sequence[IndexedFile]) -> None:
        """Of people who have no entries yet."""
        self.store.put(self._files, list(map(_entry_of, files)))

    def rewrite(self, pseudonym: str, files: Sequence[IndexedFile]) -> bool:
        """These become all of their entries. It says whether any vector of a face has gone."""
        ids, faces = {file.id for file in files if file.faces}, self.faces_of([pseudonym])
        if len(kept := [e for e in faces if descriptions.photo_of(e) in ids]) < len(faces):
            self.store.replace(self.faces, pseudonym, kept)
        self.store.replace(self._files, pseudonym, list(map(_entry_of, files)))
        return len(kept) < len(faces)

    def forget(self, pseudonym: str, only: Collection[str] | None = None) -> None:
        theirs = self.with_claims([pseudonym])
        kept = [file for file in theirs if only and str(file.id) not in only]
        if len(kept) < len(theirs):
            self.training_set.outdate_census()
        if len(kept) < len(theirs) or not only:
            self.rewrite(pseudonym, kept)
        if not only:
            self.store.remove(self._digests, pseudonym)

    def mark_undescribed(self) -> None:
        """Have faces sought again wherever their vectors are lacking, as under a new model."""
        for people in _batches(self.people()):
            have = {(e.person, descriptions.photo_of(e)) for e in self.faces_of(people)}
            files = self.with_claims(people)
            lacking = {f for f in files if f.faces and (f.pseudonym, f.id) not in have}
            for pseudonym in {file.pseudonym for file in lacking}:
                theirs = (file for file in files if file.pseudonym == pseudonym)
                self.rewrite(
                    pseudonym, [f._replace(faces=None) if f in lacking else f for f in theirs]
                )

    def migrate(self, key: ModelKey) -> None:
        """From the space just before the model's present one."""
        indexed, space = self.training_set.details.indexed, self.model.space
        if indexed is None or self.training_set.details.is_stale or indexed.space != space - 1:
            return
        for people in _batches(self.store.people(old := self._faces_in(indexed.space))):
            entries = self.store.fetch(old, people=people)
            rows = migrated(np.array([entry.vector for entry in entries]), key)
            self.store.put(
                self.faces, [Entry(*e.key, r) for e, r in zip(entries, rows, strict=True)]
            )
        self.training_set.note(indexed=indexed.model_copy(update={"space": space}))

    def drop(self, *, outdated_only: bool = False) -> bool:
        """Says whether there was anything to drop."""
        kept = (self._files, self._digests, self.faces) if outdated_only else ()
        ours = [n for n in self.store.collections() if n.startswith(self._prefix) and n not in kept]
        for name in ours:
            self.store.drop(name)
        return bool(ours)

    def _faces_in(self, space: int) -> str:
        return f"{self._prefix}{self.model.id.hex}-{space}"


def drop_all(store: VectorStore) -> None:
    for name in filter(vectors.is_of_training_set, store.collections()):
        store.drop(name)


def _batches(people: Sequence[str]) -> Iterator[Sequence[str]]:
    return (people[at : at + _PEOPLE_AT_ONCE] for at in range(0, len(people), _PEOPLE_AT_ONCE))


def _entry_of(file: IndexedFile) -> Entry:
    """It is encrypted, since a file's name may be a person's."""
    fields = file._asdict()
    del fields["pseudonym"], fields["fingerprint"]
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    sealed = stored_secrets.seal(_SEALED, text.encode(errors="backslashreplace").decode())
    item = f"{file.id} {base64.b64encode(bytes.fromhex(sealed)).decode()}"
    return Entry(file.pseudonym, _FILE, item, descriptions.packed(file.fingerprint))


def _file_in(entry: Entry) -> IndexedFile:
    sealed = base64.b64decode(entry.item.partition(" ")[2]).hex()
    fields = json.loads(stored_secrets.unseal(_SEALED, sealed))
    if "tie" not in fields:  # Release 0.2.0 wrote it.
        fields["tie"], fields["has_plain_id"] = Tie.FILED if fields["person"] else Tie.NONE, True
        fields["type"] = ContentType.MISSING if fields["stamp"] == MISSING else None
    fields["use"], fields["tie"] = Use(fields["use"]), Tie(fields["tie"])
    fields["type"] = fields["type"] and ContentType(fields["type"])
    fields["rivals"] = tuple(fields.get("rivals", ()))
    return IndexedFile(entry.person, fingerprint=descriptions.unpacked(entry.vector), **fields)
