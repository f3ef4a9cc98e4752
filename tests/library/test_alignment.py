import zipfile

import dlib
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests import zoo
from tests.support import insightface
from unlearning.errors import InputError
from unlearning.face.alignment import DlibAligner, dlib_model_file
from unlearning.face.crops import ARCFACE_POINTS, DLIB_CROP, CropShape, warp
from unlearning.face.images import decode_photo
from unlearning.face.orl import orl_photos
from unlearning.face.scrfd import ScrfdAligner

ARCFACE = CropShape(112, 112, "arcface")
# The stand-in detector's landmarks, from a marker's centre, in pixels.
OFFSETS = 1.5 * (ARCFACE_POINTS - ARCFACE_POINTS[2]) * np.exp(0.2j)


class MarkerDetector(nn.Module):
    """Has SCRFD's nine outputs, and takes a pure red cell for a face's nose."""

    def forward(self, image):
        scores, boxes, landmarks = [], [], []
        for stride in (8, 16, 32):
            cells = functional.avg_pool2d(image[:, :1] - image[:, 1:].amax(1, keepdim=True), stride)
            red = (cells.reshape(-1, 1).repeat(1, 2).reshape(-1, 1) > 1.9).float()
            scores.append(red)
            boxes.append(red * torch.full((4,), 70 / stride))
            offsets = np.column_stack([OFFSETS.real, OFFSETS.imag]).ravel() / stride
            landmarks.append(red * torch.tensor(offsets, dtype=torch.float32))
        return *scores, *boxes, *landmarks


@pytest.fixture
def pack(tmp_path):
    insightface()
    (folder := tmp_path / ".insightface/models/buffalo").mkdir(parents=True)
    zoo.export(zoo.network("iresnet"), folder / "a_recogniser.onnx")
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {2: "h", 3: "w"}}}
    zoo.export(MarkerDetector(), folder / "det.onnx", size=(64, 64), batch=1, **axes)
    (folder / "._det.onnx").write_bytes(b"left by macOS")
    return folder


@pytest.fixture
def scene():
    photo = np.kron(zoo.noise(1, (40, 40))[0] // 2, np.ones((16, 16, 1), np.uint8))
    for x, y in ((104, 96), (336, 280)):
        photo[y : y + 8, x : x + 8] = (255, 0, 0)
    return photo


@pytest.mark.parametrize("side", [112, 128, 224])
def test_the_warp_is_insightfaces(side):
    photo = decode_photo(orl_photos()[0].content)
    found = (ARCFACE_POINTS - 56 - 56j) * 0.6 * np.exp(0.1j) + 46 + 56j + [1, -1j, 2, 0, 1j]
    theirs = insightface().utils.face_align.norm_crop(
        photo, np.column_stack([found.real, found.imag]), side
    )
    ours = warp(photo, found, ARCFACE_POINTS, CropShape(side, side, "arcface"))
    assert np.abs(ours.astype(int) - theirs).max() <= 3


@pytest.mark.parametrize(
    "shape", [ARCFACE, CropShape(112, 96, "arcface"), CropShape(160, 160, "arcface")], ids=str
)
def test_dlib_puts_the_features_where_arcface_wants_them(shape):
    predict = dlib.shape_predictor(dlib_model_file("shape_predictor_68_face_landmarks.dat"))
    align, wanted, errors = DlibAligner(shape), shape.place(ARCFACE_POINTS), []
    reach = 0.4 * shape.height
    box = dlib.rectangle(
        *(int(v) for d in (-reach, reach) for v in (wanted[2].real + d, wanted[2].imag + d))
    )
    for photo in orl_photos()[::20]:
        crop = align(decode_photo(photo.content))
        assert crop.shape == (shape.height, shape.width, 3)
        z = np.array([complex(point.x, point.y) for point in predict(crop, box).parts()])
        found = np.array([z[36:42].mean(), z[42:48].mean(), z[30], z[48], z[54]])
        # How far aligning by these five, as InsightFace does, would still move them.
        terms = np.column_stack([found, np.ones(5)])
        errors.append(terms @ np.linalg.lstsq(terms, wanted)[0] - found)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.02 * shape.height


def test_scrfd_aligns_the_central_face_from_any_kind_of_source(pack, scene, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as archive:
        for file in pack.iterdir():
            archive.write(file, f"buffalo/{file.name}")
    expected = warp(scene, 336 + 280j + OFFSETS, ARCFACE_POINTS, ARCFACE)
    for source in ("buffalo", pack, pack / "det.onnx", tmp_path / "pack.zip"):
        assert np.abs(ScrfdAligner(ARCFACE, str(source))(scene).astype(int) - expected).max() <= 1
    assert ScrfdAligner(DLIB_CROP, str(pack))(scene).shape == (150, 150, 3)
    with pytest.raises(InputError, match="No face"):
        ScrfdAligner(ARCFACE, str(pack))(scene[:, :, ::-1].copy())


def test_a_face_too_large_for_scrfd_is_found_once_framed(pack, scene, monkeypatch):
    align, seen = ScrfdAligner(ARCFACE, str(pack)), []

    def only_when_framed(photo, input_size):
        seen.append(photo.shape[0])
        boxes = np.array([[900, 900, 1000, 1000, 1]] * (len(seen) - 1))
        points = 640 + 640j + 336 + 280j + OFFSETS
        return boxes, np.column_stack([points.real, points.imag])[None]

    monkeypatch.setattr(align._detector, "detect", only_when_framed)
    expected = warp(scene, 336 + 280j + OFFSETS, ARCFACE_POINTS, ARCFACE)
    assert np.abs(align(scene).astype(int) - expected).max() <= 1
    assert seen == [640, 1920]


def test_a_source_without_a_detector_is_named(pack):
    with pytest.raises(InputError, match="holds no SCRFD detector"):
        ScrfdAligner(ARCFACE, str(pack / "a_recogniser.onnx"))
    with pytest.raises(InputError, match="research only"):
        ScrfdAligner(ARCFACE, "no_such_pack")
