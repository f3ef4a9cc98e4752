"""Look for the person under other identifiers: the same face or photo, or a like spelling."""

from dataclasses import dataclass, field
from uuid import UUID

import numpy as np
from django.db.models import QuerySet
from django.utils import timezone

from audits.face.lookalikes import least_cosine
from unlearning.face.arrays import Vectors, unit
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.matching import MatchRule, Metric
from vectorstore.base import VectorStore
from vestige.cases.models import Case, Lookalike
from vestige.cases.plan import Search
from vestige.core.errors import ConflictError
from vestige.gallery import descriptions, vectors
from vestige.gallery.models import Person, Photo
from vestige.ledger.models import Entry
from vestige.provenance.queries import record_of
from vestige.registry.models import RegisteredModel

_SAMPLED_PEOPLE = 300
_FIRST_PAGE = 256


@dataclass
class Candidate:
    """Somebody else's record, with those of its photos that were found each way."""

    person: Person
    same_face: set[UUID] = field(default_factory=set)
    same_photo: set[UUID] = field(default_factory=set)
    has_like_identifier: bool = False

    @property
    def photos(self) -> set[UUID]:
        return self.same_face | self.same_photo


@dataclass(frozen=True)
class Discovery:
    candidates: list[Candidate]
    undecided: list[Candidate]
    search: Search


def discover(case: Case) -> Discovery:
    """Every search is exact. Changes nothing."""
    began_at = Entry.objects.latest("sequence").sequence
    own = descriptions.of_person(case.record_id)
    others = Photo.objects.filter(person__state__in=Person.SEARCHABLE).exclude(
        person_id=case.record_id
    )
    gallery, faces, recognised, compared = others.count(), set[str](), 0, 0
    with vectors.open_store() as store:
        for model in RegisteredModel.objects.recognisers():
            if model.is_reindexing:
                raise ConflictError(f"The photos are being indexed for {model}. Wait for that.")
            rows = np.array([d.face(model.id) for d in own.values() if model.id in d.faces])
            if len(rows):
                search = _FaceSearch(store, model, case.record_id, rows)
                faces |= search.photos()
                recognised = max(recognised, search.own_photos_found())
                compared = max(compared, search.searched)
        entries = store.fetch(vectors.PHOTOS)
    if min(compared, len(entries) - len(own)) < gallery and own:
        raise ConflictError(
            "The search for a second enrolment cannot see every photo. Run 'vestige reindex'."
        )
    held = SeenPhotos(descriptions.fingerprints_in(entries))
    copies = {entries[row].item for d in own.values() for row in held.rows_like(d.fingerprint)}

    found: dict[UUID, Candidate] = {}
    for photo in others.filter(id__in=faces | copies).select_related("person").order_by("id"):
        candidate = found.setdefault(photo.person_id, Candidate(photo.person))
        (candidate.same_photo if str(photo.id) in copies else candidate.same_face).add(photo.id)
    for person in _spelt_alike(case):
        found.setdefault(person.id, Candidate(person)).has_like_identifier = True
    decided = {row.person_id: row for row in case.lookalikes.all()}
    return Discovery(
        candidates=list(found.values()),
        undecided=[c for c in found.values() if not _covers(decided.get(c.person.id), c)],
        search=Search(
            on=timezone.localdate(),
            photos_compared=gallery if own else 0,
            own_photos=len(own),
            own_photos_found=recognised,
            ledger_sequence=began_at,
        ),
    )


def _spelt_alike(case: Case) -> QuerySet[Person]:
    """Or ruled the same in an earlier request, if they have both come back since."""
    record = record_of(case.pseudonym)
    alike = {
        other
        for pseudonym in record.identifiers(case.pseudonym)
        for other in (pseudonym, *record.near_misses(pseudonym), *record.other_spellings(pseudonym))
    }
    others = Person.objects.filter(state__in=Person.SEARCHABLE).exclude(id=case.record_id)
    return others.filter(pseudonym__in=alike).order_by("id")


def _covers(decision: Lookalike | None, candidate: Candidate) -> bool:
    if decision is None:
        return False
    return decision.is_whole or set(map(str, candidate.photos)) <= set(decision.photos)


class _FaceSearch:
    """A photo must match by the model's own rule, and stand out from a gallery of this size."""

    def __init__(
        self, store: VectorStore, model: RegisteredModel, person_id: UUID, own: Vectors
    ) -> None:
        self._store, self._collection = store, vectors.faces_collection(model.id)
        self._own, self._template = own, own.mean(axis=0)
        self._rule = MatchRule(Metric(model.profile["metric"]), model.profile["threshold"])
        self.searched = store.count(self._collection, vectors.FACE) - len(
            store.fetch(self._collection, people=[str(person_id)])
        )
        # Row ids are random, so the first few are a fair sample.
        people = Person.objects.exclude(id=person_id).order_by("id")[:_SAMPLED_PEOPLE]
        sample = store.fetch(self._collection, people=[str(person.id) for person in people])
        rows = np.array([entry.vector for entry in sample]).reshape(-1, own.shape[1])
        self._strangers = unit(rows)

    def photos(self) -> set[str]:
        least, count = self._least(self._template), _FIRST_PAGE
        while True:
            nearest = self._store.nearest(self._collection, vectors.FACE, self._template, count)
            if len(nearest) < count or nearest[-1].cosine < least:
                break
            count *= 4
        people = {neighbour.person for neighbour in nearest if neighbour.cosine >= least}
        entries = self._store.fetch(self._collection, people=people)
        return {entry.item for entry in entries if self._finds(entry.vector, self._template, least)}

    def own_photos_found(self) -> int:
        """The control: how many of their photos the others would find, were it filed elsewhere."""
        if len(self._own) < 2:
            return 0
        rests = (self._own.sum(axis=0) - self._own) / (len(self._own) - 1)
        pairs = zip(self._own, rests, strict=True)
        return sum(self._finds(face, rest, self._least(rest)) for face, rest in pairs)

    def _least(self, template: Vectors) -> float:
        return least_cosine(np.float64(1) * self._strangers @ unit(template), self.searched)

    def _finds(self, face: Vectors, template: Vectors, least: float) -> bool:
        matches = self._rule.matches(face[None], template[None])[0, 0]
        return bool(matches and unit(face) @ unit(template) >= least)
