"""Keep the audit of a large gallery affordable. Everyone who has a probe is still tested."""

from collections.abc import Sequence
from dataclasses import replace

from audits.face.probes import Album

# Enough photos under both models to fit an alignment of 512 dimensions.
SMALL_GALLERY = 2000
_PHOTOS_EACH = 5
_MEMBERS_IN_FULL = 100

NOTE = (
    f"There are many people, so the audit took at most {_PHOTOS_EACH} test photos of each of the "
    "others, and enrolled only some of them afresh. People with no test photo may be left out."
)


def is_large(albums: Sequence[Album]) -> bool:
    return sum(len(album.photos) for album in albums) > SMALL_GALLERY


def sampled(albums: Sequence[Album], subject: str) -> list[Album]:
    """The choice depends on the photos alone, never on a model's output."""
    if not is_large(albums):
        return list(albums)
    kept: dict[str, Album] = {}
    photos = members = 0
    for album in sorted(albums, key=lambda s: (not s.is_reference, -len(s.probes))):
        if album.person != subject:
            known = album.known[:_PHOTOS_EACH] if album.is_reference else album.known
            members += not album.is_reference
            in_full = photos < SMALL_GALLERY or (members <= _MEMBERS_IN_FULL and bool(album.probes))
            if not (in_full or album.probes):
                continue
            album = replace(
                album, known=known, probes=album.probes[:_PHOTOS_EACH], enrols_again=in_full
            )
            photos += len(album.photos)
        kept[album.person] = album
    return [kept[album.person] for album in albums if album.person in kept]
