"""Photos for an officer to compare."""

import base64
import io

from unlearning.face.images import thumbnail_of
from vestige.core.errors import VestigeError
from vestige.gallery.models import Photo
from vestige.gallery.vault import Vault

_SIDE = 240


def picture(photo: Photo) -> str:
    return small(Vault(photo.person_id).find(photo.vault_name))


def small(content: bytes | None) -> str:
    """A small JPEG within the page, so that no address serves a face. Empty if it is damaged."""
    try:
        image = thumbnail_of(content or b"", _SIDE)
    except VestigeError:
        return ""
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
