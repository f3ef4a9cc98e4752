"""What a file of a set is, by its content."""

import hashlib
import mimetypes
from enum import StrEnum
from typing import NamedTuple

from unlearning.face import images
from unlearning.files import MEGABYTE
from vestige.gallery.identifiers import keyed

_HEAD_BYTES = 16 * MEGABYTE
_ARCHIVES = (
    *(".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".rar", ".rec", ".tfrecord"),
    *(".tfrecords", ".parquet", ".arrow", ".mdb", ".h5", ".hdf5", ".beton", ".mds"),
)
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"\x0a\x23\xd7\xce", b"PAR1")
# These are ZIP files too, but are made for one photo.
_SIDECARS = (".npz", ".pt", ".pth", ".livp")
# The starts of a JPEG and of a PNG, in Base64.
_EMBEDDED_PHOTOS = (b"/9j/", b"iVBORw0KGgo")
_WITHOUT_CONTENT = ("._", "~$", ".ds_store", "desktop.ini", "icon\r")


class ContentType(StrEnum):
    PHOTO = "photo"
    TEXT = "text"
    # It may hold many people.
    ARCHIVE = "archive"
    OTHER = "other"
    # An empty file, or a system's note on a file or folder.
    BLANK = "blank"
    # A link, or a folder that is not entered.
    CLOSED = "closed"
    # A manifest's row, without its file.
    MISSING = "missing"


class Summary(NamedTuple):
    digest: str
    type: ContentType


def digest_of(content: bytes) -> str:
    return keyed(f"\0content {hashlib.sha256(content).hexdigest()}")[:32]


def bytes_to_read(size: int) -> int:
    """A file that is too large to be a photo is known by its size and its start."""
    return size if size <= images.MAX_BYTES else _HEAD_BYTES


def summary_of(name: str, size: int, content: bytes) -> Summary:
    name = name.rpartition("/")[2].casefold()
    if size <= images.MAX_BYTES:
        return Summary(digest_of(content), _type_of(name, content))
    is_film = (mimetypes.guess_type(name)[0] or "").startswith("video/")
    digest = digest_of(b"%d %b" % (size, content))
    return Summary(digest, ContentType.OTHER if is_film else ContentType.ARCHIVE)


def summary_of_closed(name: str) -> Summary:
    return Summary(keyed(f"\0closed {name}")[:32], ContentType.CLOSED)


def has_photo_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in images.SUFFIXES


def _type_of(name: str, content: bytes) -> ContentType:
    if images.is_photo(content):
        return ContentType.PHOTO
    if not content or name.startswith(_WITHOUT_CONTENT):
        return ContentType.BLANK
    is_packed = content.startswith(_ARCHIVE_STARTS) or content[257:262] == b"ustar"
    if name.endswith(_ARCHIVES) or (is_packed and not name.endswith(_SIDECARS)):
        return ContentType.ARCHIVE
    if b"\0" in content:
        return ContentType.OTHER
    has_photos = any(start in content for start in _EMBEDDED_PHOTOS)
    return ContentType.ARCHIVE if has_photos else ContentType.TEXT
