"""The vectors that a store keeps for each person under one model."""

from collections.abc import Sequence

from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.regions import region_crops
from unlearning.face.settings import RegionSet
from vectorstore.base import Entry

FACE = "face"
PROTOTYPE = "prototype"


def region_kind(region: str) -> str:
    return f"region-{region}"


def person_entries(
    model: FaceModel, photos: Sequence[FacePhoto], regions: RegionSet = "halves"
) -> list[Entry]:
    """Embed one person's photos whole and by region, and add their prototype.

    Items count the photos, so the regions of one photo share an item.
    """
    person, crops = photos[0].person, crops_of(photos)
    vectors = {FACE: model.embed(crops)} | {
        region_kind(name): model.embed(masked)
        for name, masked in region_crops(crops, model.crop_shape, regions).items()
    }
    return [Entry(person, PROTOTYPE, "", model.rule.template(vectors[FACE]))] + [
        Entry(person, kind, str(number), vector)
        for kind, rows in vectors.items()
        for number, vector in enumerate(rows)
    ]
