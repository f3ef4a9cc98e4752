"""The photos that Vestige may train a recogniser on: its training sets', and stored ones."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby

from django.db.models import QuerySet

from unlearning.face.alignment import Aligner
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.people import FacePhoto, Use
from unlearning.progress import Progress, silent
from vectorstore.base import VectorStore
from vestige.cases import exclusions
from vestige.cases.models import Lookalike
from vestige.core.errors import InputError
from vestige.gallery import descriptions
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.provenance.models import Listed, Ruling
from vestige.provenance.queries import record_of
from vestige.provenance.record import Relation
from vestige.registry.models import RegisteredModel
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet

_PEOPLE_AT_ONCE = 500


@dataclass(frozen=True)
class Source:
    """A set's file, or a stored photo. `key` stands for its content, and names nobody."""

    pseudonym: str
    key: str
    origin: Photo | tuple[TrainingSet, IndexedFile] = field(compare=False)


class Bars:
    """Who and what must not be trained on, as of now."""

    def __init__(self) -> None:
        record = record_of(*(barred := exclusions.barred()))
        self.people = {
            label
            for pseudonym in barred
            for label in (*record.labels(pseudonym), *record.near_misses(pseudonym))
        }
        ticked = Lookalike.objects.values_list("misfiled", "in_background")
        self.photos = {photo for own in ticked for photos in own for photo in photos}

    def reach(self, people: Collection[str], listed_at: datetime) -> bool:
        """Whether photos that were chosen then, under these people, may show somebody barred."""
        since = Ruling.objects.filter(relation=Relation.MISFILED, at__gte=listed_at)
        return not {*self.people, *since.values_list("other", flat=True)}.isdisjoint(people)


def sets_of(model: RegisteredModel) -> list[TrainingSet]:
    weights = set(model.versions.values_list("sha256", flat=True))
    return [each for each in TrainingSet.all() if weights.intersection(each.details.trained)]


def digest_of_sources(sources: Iterable[Source]) -> str:
    return hashlib.sha256(repr(sorted((s.pseudonym, s.key) for s in sources)).encode()).hexdigest()


class TrainingData:
    """It has nobody who is erased or restricted, and no photo that an audit tests with."""

    def __init__(self, store: VectorStore, model: RegisteredModel) -> None:
        self._model, self._bars = model, Bars()
        self._indexes = [Index(store, each) for each in sets_of(model)]

    @cached_property
    def people(self) -> list[str]:
        """Their pseudonyms. Some may turn out to have no usable photo."""
        strangers = Person.objects.filter(photos__use=Use.REFERENCE)
        found = set(self._stored().values_list("person__pseudonym", flat=True))
        found.update(*(index.people() for index in self._indexes))
        return sorted(found - self._bars.people - {*strangers.values_list("pseudonym", flat=True)})

    def sources(self, people: Sequence[str]) -> list[Source]:
        """`people` are some of `self.people`."""
        starts = range(0, len(people), _PEOPLE_AT_ONCE)
        return [s for start in starts for s in self._of(people[start : start + _PEOPLE_AT_ONCE])]

    def _of(self, people: Sequence[str]) -> Iterator[Source]:
        stored, held = set(self._stored().filter(person__pseudonym__in=people)), {}
        for person in Person.objects.filter(pseudonym__in=people, photos__isnull=False).distinct():
            described = descriptions.of_person(person.id)
            own = {p: d for p, d in described.items() if p in stored or Use(p.use).audit_only}
            held[person.pseudonym] = SeenPhotos(each.fingerprint for each in own.values())
            for photo in own.keys() & stored:
                if str(photo.id) not in self._bars.photos:
                    yield Source(person.pseudonym, photo.id.hex, photo)
        taken = set()
        for index in self._indexes:
            for file in index.files_of(people):
                is_wanted = file.may_be_trained and self._bars.people.isdisjoint(file.rivals)
                if not is_wanted or str(file.id) in self._bars.photos:
                    continue
                source = Source(file.pseudonym, file.digest, (index.training_set, file))
                if source not in taken and file.fingerprint not in held.get(file.pseudonym, ()):
                    taken.add(source)
                    yield source

    def _stored(self) -> QuerySet[Photo]:
        """A photo's use may speak of another model, so its person must be on a list of this one."""
        weights = self._model.versions.values("sha256")
        listed = Listed.objects.filter(is_trained=True, training_list__weights__in=weights)
        return Photo.objects.filter(
            use=Use.TRAIN,
            person__state=Person.State.ENROLLED,
            person__pseudonym__in=listed.values("pseudonym"),
        )


def contents_of(sources: Iterable[Source]) -> Iterator[tuple[Source, bytes]]:
    """Of those that are still there, as they were."""

    def set_of(source: Source) -> str:
        return "" if isinstance(source.origin, Photo) else source.origin[0].name

    for _, group in groupby(sorted(sources, key=set_of), set_of):
        origins = {source: source.origin for source in group}
        files = {s: origin for s, origin in origins.items() if not isinstance(origin, Photo)}
        if files:
            with next(iter(files.values()))[0].opened() as contents:
                source_of = {file: source for source, (_, file) in files.items()}
                yield from ((source_of[file], held) for file, held in contents.read(source_of))
        for source, photo in origins.items():
            if isinstance(photo, Photo) and (held := Vault(photo.person_id).find(photo.vault_name)):
                yield source, held


def faces_in(
    sources: Collection[Source], align: Aligner, progress: Progress = silent
) -> dict[Source, FacePhoto]:
    """Each is labelled with its person's pseudonym. They are read for this run, and not stored."""
    faces = {}
    for done, (source, content) in enumerate(contents_of(sources)):
        progress("Reading training photos", done / len(sources))
        with suppress(InputError):
            faces[source] = FacePhoto.from_file(
                content, person=source.pseudonym, use=Use.TRAIN, align=align
            )
    return faces
