"""Keep the audit of a large gallery affordable. Everyone who has a probe is still tested."""

from collections.abc import Sequence
from dataclasses import replace

from audits.face.probes import Sitting

# Enough photos under both models to fit an alignment of 512 dimensions.
SMALL_GALLERY = 2000
_PHOTOS_EACH = 5
_MEMBERS_IN_FULL = 100

NOTE = (
    f"There are many people, so the audit took at most {_PHOTOS_EACH} test photos of each of the "
    "others, and enrolled only some of them afresh. People with no test photo may be left out."
)


def is_large(sittings: Sequence[Sitting]) -> bool:
    return sum(len(sitting.photos) for sitting in sittings) > SMALL_GALLERY


def sampled(sittings: Sequence[Sitting], subject: str) -> list[Sitting]:
    """The choice depends on the photos alone, never on a model's output."""
    if not is_large(sittings):
        return list(sittings)
    kept: dict[str, Sitting] = {}
    photos = members = 0
    for sitting in sorted(sittings, key=lambda s: (not s.is_reference, -len(s.probes))):
        if sitting.person != subject:
            known = sitting.known[:_PHOTOS_EACH] if sitting.is_reference else sitting.known
            members += not sitting.is_reference
            in_full = photos < SMALL_GALLERY or (
                members <= _MEMBERS_IN_FULL and bool(sitting.probes)
            )
            if not (in_full or sitting.probes):
                continue
            sitting = replace(
                sitting, known=known, probes=sitting.probes[:_PHOTOS_EACH], enrols_again=in_full
            )
            photos += len(sitting.photos)
        kept[sitting.person] = sitting
    return [kept[sitting.person] for sitting in sittings if sitting.person in kept]
