"""Turn a photo file into upright 8-bit RGB."""

import io
import struct
import warnings

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.files import MEGABYTE

MAX_BYTES = 100 * MEGABYTE
MAX_PIXELS = 80_000_000
# Pillow can hand other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "TIFF", "BMP", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".tif", ".tiff", ".bmp"}
    | {".pgm", ".ppm"}
)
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
    too_large = InputError(f"The photo has more than {MAX_PIXELS // 10**6} megapixels, the limit.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            return np.array(_as_rgb(_upright(image)))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(
            "The file is not a JPEG, PNG, WebP, HEIC, TIFF, BMP or PGM photo."
        ) from None
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        RuntimeError,
        TypeError,
        struct.error,
    ) as error:
        raise InputError(f"The photo is damaged or truncated ({error}).") from None


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the EXIF back, and fails on any odd field in it."""
    image.load()
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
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
