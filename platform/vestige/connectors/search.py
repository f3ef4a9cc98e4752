"""Search an outside system for what no identifier finds: labels like theirs, and their face."""

import io
import re
from collections.abc import Collection, Iterable, Set

from PIL import Image

from unlearning.face.images import decode_photo
from vestige.connectors.base import Connector, FaceSearchError
from vestige.connectors.matches import Match, Record
from vestige.core.errors import InputError
from vestige.gallery.spellings import plain_forms

_PROBE_SIDE = 1280


def by_label(connector: Connector, names: Iterable[str]) -> list[Match]:
    if not connector.can_search:
        return []
    sought = {form for name in names for form in plain_forms(name)}

    def is_sought(label: str) -> bool:
        """Some systems keep a photo's path in place of an identifier."""
        parts = {label, *re.split(r"[/\\]", label)} - {""}
        return any(not sought.isdisjoint(plain_forms(part)) for part in parts)

    return connector.labelled(is_sought)


def by_face(
    connector: Connector, photos: Iterable[bytes], identifiers: Collection[str], known: Set[Record]
) -> list[Match]:
    """With every photo, since each may match what another does not."""
    jpegs = filter(None, map(_as_jpeg, dict.fromkeys(photos)))
    answers = [connector.recognise(jpeg, identifiers, known) for jpeg in jpegs]
    if all(answer is None for answer in answers):
        raise FaceSearchError("No photo is left in which it sees a face.")
    return [match for answer in answers for match in answer or ()]


def _as_jpeg(photo: bytes) -> bytes:
    """They take few formats, and 5 MB at most. Empty if the photo is damaged."""
    try:
        image = Image.fromarray(decode_photo(photo))
    except InputError:
        return b""
    image.thumbnail((_PROBE_SIDE, _PROBE_SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()
