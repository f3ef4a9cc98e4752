"""Seeded properties of the readers: what was written comes back, and damage is refused clearly."""

import csv
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import zoo
from tests.support import opened, saved
from unlearning.errors import InputError
from unlearning.face import manifest
from unlearning.face.formats import read_model
from unlearning.face.images import decode_photo
from unlearning.face.networks.stages import named_tensors
from unlearning.face.orl import orl_photos

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

NAMES = st.from_regex(r"[0-9A-Za-zëß李]([ ,;|\"'-]?[0-9a-zé李]){0,6}", fullmatch=True)
ROWS = st.lists(st.tuples(NAMES, st.sampled_from(["train", "holdout"])), min_size=1, max_size=6)
# A cut, or a few changed bytes. Places are cubed, since most of a file's structure is at its ends.
DAMAGE = st.tuples(
    st.floats(-1, 1, exclude_max=True).map(lambda place: place**3),
    st.none() | st.binary(min_size=1, max_size=8),
)


def listed(content):
    rows = manifest.LAYOUT.parse(content, Path("people"))
    return [
        (str(x.path), x.person, x.use) for x in manifest.listings_in(rows, Path("people"), Path)
    ]


def as_workbook(table):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def damaged(content, damage):
    place, change = damage
    at = int(place * len(content)) % len(content)
    return content[:at] + (change + content[at + len(change) :] if change else b"")


@pytest.mark.slow
@given(
    ROWS,
    st.permutations(range(3)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "xlsx"]),
    st.lists(st.sampled_from([[], ["Our people"], ["", "", ""]]), max_size=3),
)
def test_a_manifest_comes_back_however_it_is_saved(rows, order, separator, end, encoding, above):
    rows = [(f"{number}.jpg", *row) for number, row in enumerate(rows)]
    table = [*above, *([row[at] for at in order] for row in [("path", "person", "use"), *rows])]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end).writerows(table)
    content = as_workbook(table) if encoding == "xlsx" else text.getvalue().encode(encoding)
    assert listed(content) == rows


@given(DAMAGE, st.booleans())
def test_a_damaged_manifest_never_crashes_and_a_damaged_workbook_never_misleads(damage, is_text):
    table = [("path", "person", "use"), ("a.jpg", "1", "train"), ("b.jpg", "2", "train")]
    content = "\n".join(map(",".join, table)).encode() if is_text else as_workbook(table)
    with suppress(InputError):
        rows = listed(damaged(content, damage))
        assert rows == table[1:] or (is_text and all(path and person for path, person, _ in rows))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF", "TIFF", "BMP", "PPM"])
def test_a_damaged_photo_gives_pixels_or_a_clear_refusal(kind):
    content = saved(opened(orl_photos()[0].content).convert("RGB"), kind)

    @given(DAMAGE)
    def check(damage):
        with suppress(InputError):
            pixels = decode_photo(damaged(content, damage))
            assert (pixels.ndim, pixels.shape[2], pixels.dtype) == (3, 3, np.uint8)

    check()


@pytest.mark.parametrize("kind", ["dlib", "onnx", "safetensors", "torch"])
def test_a_cut_model_file_is_refused_and_a_changed_one_never_crashes(kind, pretrained, tmp_path):
    tensors = named_tensors(zoo.stages("iresnet"))
    if kind == "torch":
        torch.save(tensors, tmp_path / "m")
    elif kind == "safetensors":
        safetensors.torch.save_file(tensors, tmp_path / "m")
    elif kind == "onnx":
        zoo.export(zoo.network("iresnet"), tmp_path / "m")
    content = pretrained.content if kind == "dlib" else (tmp_path / "m").read_bytes()
    shape = read_model(content).crop_shape
    crop = np.zeros((1, shape.height, shape.width, 3), np.uint8)

    @settings(max_examples=60)
    @given(DAMAGE)
    def check(damage):
        try:
            model = read_model(damaged(content, damage))
            assert len(model.embed(crop)) == 1
        except InputError:
            return
        assert damage[1] is not None

    check()
