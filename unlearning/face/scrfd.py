"""Detection and five-point alignment with InsightFace's SCRFD."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import dlib
import numpy as np

from unlearning import onnx_file
from unlearning.errors import InputError
from unlearning.face.alignment import DetectingAligner, Detection
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.crops import ARCFACE_POINTS, CropShape, warp
from unlearning.files import MEGABYTE, read_input

_PACKS = Path("~/.insightface/models")
_MAX_BYTES = 64 * MEGABYTE
# Scores, boxes and landmarks, at three scales or at five.
_OUTPUTS = (9, 15)
_SIZE = (640, 640)


class ScrfdAligner(DetectingAligner):
    def __init__(self, shape: CropShape, source: str) -> None:
        """`source` is an ONNX file, a folder or ZIP that holds one, or an installed pack's name."""
        super().__init__(shape)
        session = onnx_file.start_session(_find_detector(source))
        try:
            from insightface.model_zoo.scrfd import SCRFD
        except ImportError as error:
            raise InputError(
                f"InsightFace cannot be loaded ({error}). On Debian or Ubuntu, run: "
                "apt-get install libgl1 libglib2.0-0"
            ) from None
        self._detector = SCRFD(session=session)

    def _find(self, photo: Pixels) -> Detection | None:
        # A face that fills the photo is too large for SCRFD until the photo is framed.
        for margin in (0, max(photo.shape[:2])):
            photo = np.pad(photo, ((margin, margin), (margin, margin), (0, 0)))
            boxes, landmarks = self._detector.detect(photo[:, :, ::-1].copy(), input_size=_SIZE)
            if len(boxes):
                return Detection(boxes[:, 4].max(), self._crops(photo, boxes, landmarks))
        return None

    def _crops(self, photo: Pixels, boxes: Vectors, landmarks: Vectors) -> Iterator[Pixels]:
        middle = np.array([photo.shape[1], photo.shape[0]]) / 2
        for face in np.linalg.norm((boxes[:, :2] + boxes[:, 2:4]) / 2 - middle, axis=1).argsort():
            if self._shape.alignment == "dlib":
                yield self.crop_within(photo, dlib.rectangle(*map(int, boxes[face, :4])))
            else:
                yield warp(photo, landmarks[face] @ np.array([1, 1j]), ARCFACE_POINTS, self._shape)


def _find_detector(source: str) -> bytes:
    paths = [Path(source).expanduser(), _PACKS.expanduser() / source]
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        raise InputError(
            f"The detector {source!r} is neither a path nor a pack in {_PACKS}. Vestige downloads "
            "none: InsightFace licenses its packs for research only."
        )
    for content in _candidates(path):
        if len(onnx_file.parse(content).graph.output) in _OUTPUTS:
            return content
    raise InputError(f"{path} holds no SCRFD detector with landmarks, such as det_10g.onnx.")


def _candidates(path: Path) -> Iterator[bytes]:
    """A pack's ONNX files, but for those too large to be a detector."""
    if path.is_dir():
        for file in sorted(path.rglob("[!.]*.onnx")):
            if file.stat().st_size <= _MAX_BYTES:
                yield read_input(file, what="detector", limit=_MAX_BYTES)
    elif path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if Path(member.filename).match("[!.]*.onnx") and member.file_size <= _MAX_BYTES:
                        yield archive.read(member)
        except (zipfile.BadZipFile, OSError, RuntimeError) as error:
            raise InputError(f"The pack {path} cannot be read ({error}).") from None
    else:
        yield read_input(path, what="detector", limit=_MAX_BYTES)
