"""Turn a photo file into upright 8-bit RGB."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.files import MEGABYTE

MAX_BYTES = 100 * MEGABYTE
MAX_PIXELS = 80_000_000
_MOST_CHECKED_PIXELS = 13_000_000
# Pillow can hand other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "TIFF", "BMP", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".tif", ".tiff", ".bmp"}
    | {".pgm", ".ppm"}
)
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, struct.error)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()


def decode_photo(content: bytes) -> Pixels:
    with _opened(content) as image:
        return np.array(_as_rgb(_upright(image)))


def as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def is_photo(content: bytes) -> bool:
    """By its header alone."""
    try:
        with _opened(content):
            return True
    except InputError:
        return False


def check_photo(content: bytes) -> None:
    """In bounded memory, for whoever serves strangers. Of a large one, only the header is read."""
    with _opened(content) as image:
        if image.width * image.height <= _MOST_CHECKED_PIXELS:
            image.load()


def thumbnail_of(content: bytes, side: int) -> Image.Image:
    with _opened(content) as image:
        image.draft(None, (side, side))
        small = _upright(image)
        # Whole pixels first, which takes no copy at full size.
        if (step := max(small.size) // (4 * side)) > 1:
            size = (-(-small.width // step), -(-small.height // step))
            small = small.resize(size, Image.Resampling.NEAREST)
        (small := _as_rgb(small)).thumbnail((side, side))
        return small


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    too_large = InputError(f"The photo has more than {MAX_PIXELS // 10**6} megapixels, the limit.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(
            "The file is not a JPEG, PNG, WebP, HEIC, TIFF, BMP or PGM photo."
        ) from None
    except _DAMAGE as error:
        raise InputError(f"The photo is damaged or truncated ({error}).") from None


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the EXIF back, and fails on any odd field in it."""
    image.load()
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DAMAGE:
        # The pixels are whole. Programs that strip metadata often leave its block blank.
        turn = None
    return image if turn is None else image.transpose(turn)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey to white.
        levels = np.asarray(image, dtype=np.float64)
        scale = 257 if levels.max() > 255 else 1
        image = Image.fromarray((levels / scale).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "F":
        levels = np.nan_to_num(np.asarray(image))
        scale = 255 if levels.max() <= 1 else 1
        image = Image.fromarray((levels * scale).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
