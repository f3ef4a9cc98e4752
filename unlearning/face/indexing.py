"""The vectors that a store keeps for each person under one model."""

from collections.abc import Mapping, Sequence

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.regions import region_crops
from unlearning.face.settings import RegionSet
from unlearning.progress import Progress
from vectorstore.base import Entry, VectorStore
from vectorstore.faiss_store import FaissStore

FACE = "face"
PROTOTYPE = "prototype"


def region_kind(region: str) -> str:
    return f"region-{region}"


def person_entries(
    model: FaceModel, photos: Sequence[FacePhoto], regions: RegionSet | None = "halves"
) -> list[Entry]:
    """Embed one person's photos whole and by region, and add their prototype.

    Items count the photos, so the regions of one photo share an item.
    """
    person, crops = photos[0].person, crops_of(photos)
    masked = region_crops(crops, model.crop_shape, regions) if regions else {}
    return whole_face_entries(person, model.metric.comparable(model.embed(crops))) + [
        Entry(person, region_kind(name), str(number), vector)
        for name, region in masked.items()
        for number, vector in enumerate(model.metric.comparable(model.embed(region)))
    ]


def whole_face_entries(person: str, faces: Vectors) -> list[Entry]:
    numbered = [Entry(person, FACE, str(number), face) for number, face in enumerate(faces)]
    return [Entry(person, PROTOTYPE, "", faces.mean(axis=0)), *numbered]


def index_in_memory(
    model: FaceModel, people: Mapping[str, Sequence[FacePhoto]], progress: Progress
) -> tuple[VectorStore, str]:
    """Regions are left out: a method wants them for a few people only."""
    entries = []
    for done, theirs in enumerate(people.values(), start=1):
        entries += person_entries(model, theirs, regions=None)
        progress("Indexing", done / len(people))
    store = FaissStore()
    store.put("people", entries)
    return store, "people"
