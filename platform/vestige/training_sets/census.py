"""List a whole set, read what has changed, and bring its index into line. No face is sought."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache

from vestige.gallery import descriptions
from vestige.gallery.identifiers import pseudonym_of
from vestige.training_sets import absence, ownership
from vestige.training_sets.content_types import ContentType, Summary, bytes_to_read
from vestige.training_sets.contents import Contents, Listing
from vestige.training_sets.files import NO_FINGERPRINT, IndexedFile, Tie
from vestige.training_sets.index import Index
from vestige.training_sets.ownership import Holders, Ownership
from vestige.training_sets.storage import ChangedError, SetError

MOST_FILES_OF_A_PERSON = 10_000
_ADDED_AT_ONCE = 5000


class BehindError(SetError):
    """Too much has changed for a census that something waits for."""


@dataclass(frozen=True)
class Requests:
    """What the requests add to an index's own knowledge.

    `erased` get no vectors. `claims` are by digest, and `to_delete` are digests.
    """

    erased: Set[str] = frozenset()
    claims: Holders = field(default_factory=dict)
    to_delete: Set[str] = frozenset()


class Census:
    def __init__(self, index: Index, requests: Requests, pulse: Callable[[], None]) -> None:
        self.index, self.requests, self._pulse = index, requests, pulse
        self._set = index.training_set
        # The index's entries: as they were, and after `write` as they are.
        self.files = index.every_file()
        self.read, self.has_removed, self._has_vanished = set[str](), False, False

    def forget_labels(self, is_misread: Callable[[str], bool]) -> None:
        """Nobody ever went by those, so they keep no claim to a file."""
        self.files = [f._replace(tie=Tie.NONE) if is_misread(f.person) else f for f in self.files]

    def look(
        self, contents: Contents, listings: Sequence[Listing], most_bytes: int | None = None
    ) -> list[IndexedFile]:
        """Each file, under the person that the set files it under."""
        held = {file.name: file for file in self.files if file.tie is not Tie.CLAIMED}
        summaries: dict[str, Summary | None] = {
            file.name: Summary(was.digest, was.type)
            for _, file, _ in listings
            if (was := held.get(file.name)) and was.type and was.stamp == file.stamp
            if not file.summary
        }
        changed = {file.name: file for _, file, _ in listings if file.name not in summaries}
        if most_bytes and sum(bytes_to_read(file.size) for file in changed.values()) > most_bytes:
            raise BehindError
        for name in sorted(changed):
            self._pulse()
            summaries[name] = contents.summary(changed[name])
        self.read |= {name for name, file in changed.items() if file.size}
        described = {file.digest: file for file in held.values() if file.faces is not None}
        pseudonym_for, found = cache(lambda person: person and pseudonym_of(person)), []
        for person, file, use in listings:
            digest, content_type = summaries[file.name] or ("", ContentType.MISSING)
            like, was = described.get(digest), held.get(file.name)
            is_photo = content_type is ContentType.PHOTO
            found.append(
                IndexedFile(
                    *(pseudonym_for(person), person, file.name, file.stamp, use),
                    *(digest, content_type, Tie.FILED if person else Tie.NONE),
                    faces=(like.faces if like else None) if is_photo else 0,
                    fingerprint=like.fingerprint if like else NO_FINGERPRINT,
                    is_linked=file.is_linked,
                    has_plain_id=bool(was and was.has_plain_id and was.digest == digest),
                )
            )
        self._has_vanished = None in summaries.values()
        return found

    def check_is_there(self, contents: Contents, found: Sequence[IndexedFile]) -> None:
        indexed = self._set.details.indexed
        absence.check_is_there(
            self.files,
            found,
            contents.storage,
            mounts=indexed.mounts if indexed else (),
            to_delete=self.requests.to_delete,
        )

    def attribute(self, found: Sequence[IndexedFile]) -> list[IndexedFile]:
        """The entries that the index is to have."""
        if self._has_vanished:
            raise ChangedError("Its files were moved while they were being read.")
        earlier = defaultdict[str, set[str]](set, ownership.holders_of(self.files))
        for known in (self.index.former(), self.requests.claims):
            for digest, people in known.items():
                earlier[digest] |= people
        if not (has_manifest := bool(self._set.details.manifest)):
            found = ownership.without_photoless_people(found)
        if self._set.is_record_io and not has_manifest:
            found = self._renumbered(found, earlier)
        files = Ownership(self.files, earlier, self.index.waivers(), has_manifest).of(found)
        known_digests = earlier.keys() | {file.digest for file in self.files}
        if new := {file.digest for file in files if file.is_unsought} - known_digests:
            self._set.note(photos_seen=self._set.details.photos_seen + len(new))
        return files

    def write(self, files: Sequence[IndexedFile]) -> None:
        """In an order that loses no claim, wherever it is cut short."""
        for person, most in Counter(file.person for file in files if file.person).most_common(1):
            if most > MOST_FILES_OF_A_PERSON:
                raise SetError(
                    f"A person has at most {MOST_FILES_OF_A_PERSON:,} files.", file=person
                )
        self._set.outdate_census()
        before, after = _by_person(self.files), _by_person(self._with_vectors(files))
        now = {(file.digest, file.pseudonym) for file in files if file.is_owned}
        if left := [f for f in self.files if f.is_owned and (f.digest, f.pseudonym) not in now]:
            followed = ownership.holders_of(self.files)
            self.index.add_former(file for file in left if file.digest in followed)
        new = [file for who in after.keys() - before.keys() for file in after[who]]
        for start in range(0, len(new), _ADDED_AT_ONCE):
            self._pulse()
            self.index.add(new[start : start + _ADDED_AT_ONCE])
        for pseudonym, theirs in before.items():
            if set(theirs) != set(after.get(pseudonym, ())):
                self._pulse()
                self.has_removed |= self.index.rewrite(pseudonym, after.get(pseudonym, ()))
        self.files = [file for theirs in after.values() for file in theirs]

    def _renumbered(self, found: Sequence[IndexedFile], earlier: Holders) -> list[IndexedFile]:
        taken = set(self.requests.erased).union(*earlier.values())
        # A restore has lost who was who.
        is_lost = self._set.details.is_renumbered and not any(file.person for file in self.files)
        files = ownership.renumbered(found, self.files, None if is_lost else taken)
        if any(a.person != b.person for a, b in zip(found, files, strict=True)):
            self._set.note(is_renumbered=True)
        return files

    def _with_vectors(self, files: Sequence[IndexedFile]) -> list[IndexedFile]:
        """A photo that has only moved takes its vectors along, unless its person is erased."""
        have = {(f.pseudonym, f.name, f.digest) for f in self.files if f.faces}
        sources = {file.digest: file for file in self.files if file.faces}
        moved = defaultdict[str, list[IndexedFile]](list)
        lacking = {f for f in files if f.faces and (f.pseudonym, f.name, f.digest) not in have}
        for file in lacking:
            if file.pseudonym not in self.requests.erased:
                moved[sources[file.digest].pseudonym].append(file)
        for pseudonym, targets in moved.items():
            self._pulse()
            faces = defaultdict(list)
            for entry in self.index.faces_of([pseudonym]):
                faces[descriptions.photo_of(entry)].append(entry.vector)
            copies = {f: own for f in targets if (own := faces.get(sources[f.digest].id))}
            self.index.add_faces(copies.items())
            lacking -= copies.keys()
        blank = {file: file._replace(faces=None, fingerprint=NO_FINGERPRINT) for file in lacking}
        return [blank.get(file, file) for file in files]


def _by_person(files: Iterable[IndexedFile]) -> dict[str, list[IndexedFile]]:
    found = defaultdict[str, list[IndexedFile]](list)
    for file in files:
        found[file.pseudonym].append(file)
    return found
