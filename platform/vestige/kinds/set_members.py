"""Other people from the training sets, to keep a model working on, or to retrain it on."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use
from vectorstore.base import VectorStore
from vestige.cases import exclusions
from vestige.cases.models import Case, Lookalike
from vestige.core.errors import InputError
from vestige.gallery.models import Person, Photo
from vestige.kinds.training_data import Source, TrainingData
from vestige.provenance.queries import record_of
from vestige.provenance.record import Status
from vestige.registry.models import ModelVersion
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.index import Index

_PHOTOS_EACH, _LOOKED_AT = 5, 1000


def members_of_sets(
    store: VectorStore, live: ModelVersion, opened: FaceModel, people: int
) -> list[FacePhoto]:
    """Their photos are read for this run, and not stored.

    Only those on whom the version is on record as trained, so that it learns nobody new.
    """
    faces: list[FacePhoto] = []
    for index in Index.all(store) if people > 0 else ():
        drawn = list(islice(_members(index, live), people))
        people, align = people - len(drawn), opened.aligner()
        with index.training_set.opened() as contents:
            for file, content in contents.read(file for theirs in drawn for file in theirs):
                with suppress(InputError):
                    person, use = file.pseudonym, Use.TRAIN
                    faces.append(FacePhoto.from_file(content, person=person, use=use, align=align))
    return faces


def sources_to_retrain_on(store: VectorStore, live: ModelVersion) -> list[Source]:
    """Every file of its own sets, of those on whom the version is on record as trained."""
    data = TrainingData(store, live.model)
    record = record_of(*data.people)
    people = [p for p in data.people if record.membership(live.sha256, p).status is Status.TRAINED]
    return [source for source in data.sources(people) if not isinstance(source.origin, Photo)]


def _members(index: Index, live: ModelVersion) -> Iterator[list[IndexedFile]]:
    """Keyed hashes are in no order of people, so the first are a fair sample."""
    first = index.people(_LOOKED_AT)
    with_photos = Person.objects.filter(pseudonym__in=first, photos__isnull=False)
    asked = Case.objects.open().filter(pseudonym__in=first)
    # A folder in which an officer found somebody else's photos may hold one who is being erased.
    doubted = Lookalike.objects.filter(pseudonym__in=first).exclude(
        verdict=Lookalike.Verdict.SOMEONE_ELSE
    )
    left_out = exclusions.barred().union(
        *(rows.values_list("pseudonym", flat=True) for rows in (with_photos, asked, doubted))
    )
    record = record_of(*first)
    for pseudonym in first:
        if (
            pseudonym not in left_out
            and record.membership(live.sha256, pseudonym).status is Status.TRAINED
        ):
            files = [f for f in index.files_of([pseudonym]) if f.may_be_trained and not f.rivals]
            if files:
                yield files[:_PHOTOS_EACH]
