"""Look for the person under other identifiers: the same face or photo, or a like spelling."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from uuid import UUID

import numpy as np
from django.db.models import Count, Q
from django.utils import timezone

from unlearning.face.arrays import Vectors
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.matching import MatchRule, Metric
from vectorstore.base import Entry, VectorStore
from vestige.cases.face_search import FaceSearch
from vestige.cases.models import Case, Lookalike
from vestige.cases.plan import Search
from vestige.core.errors import ConflictError
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description
from vestige.gallery.identifiers import identifier_of, keyed
from vestige.gallery.models import Person, Photo
from vestige.ledger import services as ledger
from vestige.provenance.queries import record_of
from vestige.registry.models import RegisteredModel
from vestige.training_sets.files import IndexedFile, Tie
from vestige.training_sets.index import Index

_FLAGGED = "flagged"


@dataclass
class Candidate:
    """Another record, or somebody in a training set, with the photos that were found each way."""

    id: UUID
    pseudonym: str
    person: Person | None = None
    training_set: str = ""
    files: list[IndexedFile] = field(default_factory=list)
    same_face: set[UUID] = field(default_factory=set)
    same_photo: set[UUID] = field(default_factory=set)
    # Those in which the face that is alike is not the main one.
    in_background: set[UUID] = field(default_factory=set)
    has_like_identifier: bool = False
    has_like_template: bool = False

    @property
    def photos(self) -> set[UUID]:
        return self.same_face | self.same_photo | self.in_background

    @property
    def all_photos(self) -> list[UUID]:
        """Those that were found come first."""
        held = self.person.photos.values_list("id", flat=True) if self.person else ()
        every = [*held, *(file.id for file in self.files if file.faces)]
        return sorted(every, key=lambda photo: (photo not in self.photos, photo))

    @property
    def identifier(self) -> str | None:
        if self.person:
            return identifier_of(self.id)
        return next((file.person for file in self.files if file.person), None)


@dataclass(frozen=True)
class Discovery:
    candidates: list[Candidate]
    undecided: list[Candidate]
    search: Search


def discover(case: Case) -> Discovery:
    """With their own photos, their templates, and any photos that they sent. Changes nothing."""
    began_at, decided = ledger.head(), {row.person_id: row for row in case.lookalikes.all()}
    with vectors.open_store() as store:
        finder = _Finder(case, store)
        finder.search_gallery()
        in_sets = finder.search_sets()
        not_compared = files_not_compared(case, finder.indexes) if in_sets else 0
    found = list(finder.found.values())
    return Discovery(
        candidates=found,
        undecided=[each for each in found if not _covers(decided.get(each.id), each)],
        search=Search(
            on=timezone.localdate(),
            photos_compared=finder.others * finder.is_by_face,
            own_photos=len(finder.own),
            own_photos_found=finder.recognised,
            ledger_sequence=began_at,
            is_by_face=finder.is_by_face,
            sent_photos=len(finder.sent),
            main_face_only=finder.main_face_only * finder.is_by_face,
            training_sets=in_sets,
            files_not_compared=not_compared,
            training_photos_seen={
                index.training_set.name: index.training_set.details.photos_seen
                for index in finder.indexes
            },
        ),
    )


def sent_photos_match(case: Case) -> bool | None:
    """Whether one that was searched with shows the record's face. None if the record has none."""
    with vectors.open_store() as store:
        finder = _Finder(case, store)
    found, has_face = False, False
    for model in RegisteredModel.objects.recognisers():
        own, sent = finder.templates(model)
        rule = MatchRule(Metric(model.profile["metric"]), model.profile["threshold"])
        has_face |= bool(own)
        found |= bool(own and sent and rule.matches(np.array(sent), np.array(own)).any())
    return found if has_face else None


def flagged(case: Case) -> set[str]:
    """The pseudonyms under which an audit has found photos that look like the person."""
    kept = case.vault.find(_FLAGGED) if case.person_id else None
    return set(json.loads(kept)) if kept else set()


def flag(case: Case, pseudonyms: set[str]) -> None:
    if pseudonyms:
        case.vault.write(_FLAGGED, json.dumps(sorted(flagged(case) | pseudonyms)).encode())


def files_not_compared(case: Case, indexes: Iterable[Index]) -> int:
    """New ones, and those of other people who were erased. No face of theirs is kept."""
    own, count = case.pseudonyms(), 0
    for index in indexes:
        if indexed := index.training_set.details.indexed:
            count += indexed.unsought
            count += sum(file.faces is None for file in index.files_of({*indexed.erased} - own))
    return count


def unsearched_photos(case: Case) -> int:
    """Of those that were sent. A search is out of date once a model has been trained anew."""
    spaces = dict(RegisteredModel.objects.recognisers().values_list("id", "space"))
    searched = case.evidence.searched().values()
    current = sum(all(d.spaces.get(m) == space for m, space in spaces.items()) for d in searched)
    return case.evidence.photo_count() - current


def _covers(decision: Lookalike | None, candidate: Candidate) -> bool:
    if decision is None:
        return False
    return decision.is_whole or set(map(str, candidate.photos)) <= {
        *decision.photos,
        *decision.ticked,
    }


class _Finder:
    def __init__(self, case: Case, store: VectorStore) -> None:
        self._case, self._store, self.indexes = case, store, Index.all(store)
        self._own_ids = [case.person_id] if case.person_id else []
        self.others, self.main_face_only = _photos_of_others(self._own_ids)
        self.found, self.recognised, self.is_by_face = dict[UUID, Candidate](), 0, False
        self._given = [descriptions.given(person) for person in self._own_ids]
        self.sent = [each for each in case.evidence.searched().values() if each.faces]
        stored = [d for person in self._own_ids for d in descriptions.of_person(person).values()]
        self._stored, self.own = len(stored), stored + self._in_sets(stored)
        self._alike = _spelt_alike(case.pseudonym) if case.person_id else set()
        self._named = self._alike | flagged(case)

    def search_gallery(self) -> None:
        compared, faces = 0, list[Entry]()
        for model in RegisteredModel.objects.recognisers():
            if model.is_reindexing:
                raise ConflictError(f"The photos are being indexed for {model}. Wait for that.")
            collection, own = vectors.faces_collection(model.id), map(str, self._own_ids)
            search = FaceSearch(self._store, collection, model, list(own))
            if (matches := self._matches(search, model)) is not None:
                self.is_by_face, compared = True, max(compared, search.photos)
                self.recognised = max(self.recognised, search.would_find(_faces(self.own, model)))
                faces += matches
        ours = [each.fingerprint for each in self.own + self.sent]
        copies = descriptions.copies_of(self._store, ours)
        if ours and min(compared, self._fingerprints_of_others()) < self.others:
            raise ConflictError(
                "The search for a second enrolment cannot see every photo. Run 'vestige reindex'."
            )
        self._add_records(faces, copies)

    def _fingerprints_of_others(self) -> int:
        return self._store.count(vectors.PHOTOS, vectors.FINGERPRINT) - self._stored

    def search_sets(self) -> dict[str, int]:
        searched, theirs = {}, self._case.pseudonyms()
        for index in self.indexes:
            index.training_set.check_ready()
            search = FaceSearch(self._store, index.faces, index.model, theirs)
            if (matches := self._matches(search, index.model)) is not None:
                searched[index.training_set.name] = search.photos
            claimed = _claimed(index, theirs)
            others = {entry.person for entry in matches or ()} | self._named | claimed.keys()
            for pseudonym in sorted(others - theirs):
                if files := index.files_of([pseudonym]):
                    faces = [entry for entry in matches or () if entry.person == pseudonym]
                    self._add_files(index, files, faces, claimed.get(pseudonym, set()))
        return searched

    def templates(self, model: RegisteredModel) -> tuple[list[Vectors], list[Vectors]]:
        """Those of their record under this model, and one for each photo that they sent."""
        faces = _faces(self.own, model)
        own = [faces.mean(axis=0)] if len(faces) else []
        for given in self._given:
            if given.spaces.get(model.id) == model.space:
                own += given.by_site(model.id).values()
        current = (d for d in self.sent if d.spaces.get(model.id) == model.space)
        return own, list(_faces(current, model))

    def _matches(self, search: FaceSearch, model: RegisteredModel) -> list[Entry] | None:
        """None if nothing of theirs is under this model."""
        templates = [each for some in self.templates(model) for each in some]
        return [entry for each in templates for entry in search.like(each)] if templates else None

    def _add_records(self, faces: list[Entry], copies: list[tuple[str, UUID]]) -> None:
        people = Person.objects.filter(state__in=Person.SEARCHABLE).exclude(id__in=self._own_ids)
        whole = self._case.lookalikes.filter(verdict=Lookalike.Verdict.SAME_PERSON)
        ids = {entry.person for entry in faces} | {person for person, _ in copies}
        ids |= set(map(str, whole.values_list("person_id", flat=True)))
        for person in (
            people.filter(id__in=ids) | people.filter(pseudonym__in=self._named)
        ).order_by("id"):
            candidate = self.found[person.id] = Candidate(person.id, person.pseudonym, person)
            held = set(person.photos.values_list("id", flat=True))
            own = [entry for entry in faces if entry.person == str(person.id)]
            self._mark(candidate, own, held, held & {photo for _, photo in copies})

    def _add_files(
        self, index: Index, files: list[IndexedFile], faces: list[Entry], claimed: set[UUID]
    ) -> None:
        name, pseudonym = index.training_set.name, files[0].pseudonym
        key = UUID(keyed(f"\0candidate {name} {pseudonym}")[:32])
        self.found[key] = Candidate(key, pseudonym, training_set=name, files=files)
        ours = SeenPhotos(each.fingerprint for each in self.own + self.sent)
        copies = {file.id for file in files if file.faces and file.fingerprint in ours}
        self._mark(self.found[key], faces, {file.id for file in files}, copies | claimed)

    def _mark(
        self, candidate: Candidate, faces: list[Entry], held: set[UUID], copies: set[UUID]
    ) -> None:
        main, others = (
            held & {descriptions.photo_of(entry) for entry in faces if entry.kind == kind}
            for kind in (vectors.FACE, vectors.OTHER_FACE)
        )
        candidate.in_background = others - main
        candidate.same_photo, candidate.same_face = copies - candidate.in_background, main - copies
        candidate.has_like_identifier = candidate.pseudonym in self._alike
        candidate.has_like_template = any(entry.kind == vectors.GIVEN for entry in faces)

    def _in_sets(self, stored: list[Description]) -> list[Description]:
        """Their training photos, but for those that are in their record too."""
        seen, found = {each.fingerprint: each for each in stored}, []
        for index in self.indexes if self._case.person_id else ():
            faces = {e.item: e.vector for e in index.faces_of([self._case.pseudonym])}
            for file in index.files_of([self._case.pseudonym]):
                if (face := faces.get(str(file.id))) is None:
                    continue
                if file.fingerprint not in seen:
                    found.append(seen.setdefault(file.fingerprint, Description()))
                    found[-1].fingerprint = file.fingerprint
                seen[file.fingerprint].faces.setdefault(index.model.id, face.tolist())
        return found


def _claimed(index: Index, theirs: set[str]) -> dict[str, set[UUID]]:
    """By whose they are now, the photos that once were theirs or lie under their name."""
    claims = [file for file in index.with_claims(theirs) if file.tie is Tie.CLAIMED]
    names, found = {file.name for file in claims}, dict[str, set[UUID]]()
    for file in index.files_of({rival for claim in claims for rival in claim.rivals}):
        if file.faces and file.name in names:
            found.setdefault(file.pseudonym, set()).add(file.id)
    return found


def _photos_of_others(own: list[UUID]) -> tuple[int, int]:
    """How many the search must see, and how many of those are known by their main face alone."""
    apart = Person.objects.filter(~Q(state__in=Person.SEARCHABLE) | Q(id__in=own))
    counts = Photo.objects.exclude(person__in=apart).aggregate(
        every=Count("*"), main=Count("has_all_faces", filter=Q(has_all_faces=False))
    )
    return counts["every"], counts["main"]


def _faces(described: Iterable[Description], model: RegisteredModel) -> Vectors:
    return np.array([each.face(model.id) for each in described if model.id in each.faces])


def _spelt_alike(own: str) -> set[str]:
    """Or ruled the same in an earlier request, if they have both come back since."""
    record = record_of(own)
    return {
        other
        for pseudonym in record.identifiers(own)
        for other in (pseudonym, *record.near_misses(pseudonym), *record.other_spellings(pseudonym))
    }
