import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support import faceless_photo, opened, saved
from unlearning.errors import InputError
from unlearning.face.alignment import AlreadyAligned, DlibAligner
from unlearning.face.crops import DLIB_CROP
from unlearning.face.images import decode_photo
from unlearning.face.orl import orl_photos
from unlearning.face.regions import region_crops


@pytest.fixture(scope="module")
def portrait():
    return opened(orl_photos()[0].content)


@pytest.fixture(scope="module")
def align():
    return DlibAligner(DLIB_CROP)


def sixteen_bit(image):
    return Image.fromarray(np.asarray(image).astype(np.uint16) * 257)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_undone_once(portrait, kind, orientation):
    upright, exif = np.asarray(portrait), Image.Exif()
    exif[0x0112] = orientation
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [upright.T, upright.T[::-1], upright.T[::-1, ::-1], upright.T[:, ::-1]]
    content = saved(Image.fromarray(stored[orientation - 1]), kind, exif=exif.tobytes())
    assert np.abs(decode_photo(content)[:, :, 0].astype(int) - upright).mean() < 4


@pytest.mark.parametrize(
    "save",
    [
        lambda image: saved(image, "BMP"),
        lambda image: saved(image, "WEBP", lossless=True),
        lambda image: saved(image.convert("RGBA")),
        lambda image: saved(image.convert("P")),
        lambda image: saved(image.convert("CMYK"), "TIFF"),
        lambda image: saved(sixteen_bit(image)),
        lambda image: saved(sixteen_bit(image), "PPM"),
        lambda image: saved(sixteen_bit(image), "TIFF"),
        lambda image: saved(image.convert("F"), "TIFF"),
        lambda image: saved(image.convert("LA")),
    ],
)
def test_however_it_was_saved_the_pixels_are_the_same(portrait, save):
    assert np.array_equal(decode_photo(save(portrait)), np.asarray(portrait.convert("RGB")))


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.rotate(90, expand=True),
        lambda image: ImageOps.scale(image, 20),
        lambda image: ImageOps.scale(image, 0.6),
        lambda image: ImageOps.expand(image, 200, fill=90),
    ],
)
def test_the_same_face_is_found_sideways_large_small_or_far(portrait, align, pretrained, change):
    crops = np.stack([align(decode_photo(saved(i))) for i in (portrait, change(portrait))])
    first, second = pretrained.embed(crops)
    assert np.linalg.norm(first - second) < 0.4


def test_no_sideways_photo_is_taken_upside_down(align):
    """dlib sees a faint face in about one in seven that are."""
    for photo in orl_photos()[70:100:5]:
        upright = align(pixels := decode_photo(photo.content))
        assert np.array_equal(align(np.rot90(pixels).copy()), upright)


def test_of_two_faces_the_central_one_is_taken(portrait, align, pretrained):
    group = Image.new("L", (480, 160), 60)
    group.paste(ImageOps.scale(opened(orl_photos()[50].content), 1.3), (10, 5))
    group.paste(portrait, (194, 24))
    alone, among = pretrained.embed(
        np.stack([align(decode_photo(saved(i))) for i in (portrait, group)])
    )
    assert np.linalg.norm(alone - among) < 0.3


def test_bad_photos_name_their_cause(portrait, align):
    with pytest.raises(InputError, match="No face"):
        align(decode_photo(faceless_photo()))
    with pytest.raises(InputError, match="truncated"):
        decode_photo(saved(portrait)[:900])
    with pytest.raises(InputError, match="not a JPEG"):
        decode_photo(b"text")
    with pytest.raises(InputError, match="megapixels"):
        decode_photo(b"P5\n9000 9000\n255\n")
    with pytest.raises(InputError, match=r"92x112.*150x150"):
        AlreadyAligned(DLIB_CROP)(decode_photo(saved(portrait)))


def test_regions_show_their_feature_and_hide_the_others():
    eyes, mouth = (int(150 * line) for line in (DLIB_CROP.eye_line, DLIB_CROP.mouth_line))
    white = np.full((1, 150, 150, 3), 255, np.uint8)
    crops = region_crops(white, DLIB_CROP, "halves") | region_crops(white, DLIB_CROP, "features")
    assert {name: tuple(crop[0, [eyes, mouth], 75, 0] == 255) for name, crop in crops.items()} == {
        "upper": (True, False),
        "lower": (False, True),
        "eyes": (True, False),
        "nose": (False, False),
        "mouth": (False, True),
    }
