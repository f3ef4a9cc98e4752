"""Find the face in a photo and cut out the crop that a model expects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import dlib
import numpy as np
from PIL import Image

from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.face.crops import DLIB_POINTS, CropShape, warp
from unlearning.files import packaged_file

_DETECTION_SIDE = 800
_SMALL_SIDE = 200
_CHIP_PADDING = 0.25

Aligner = Callable[[Pixels], Pixels]


class NoFaceError(InputError):
    """The photo is readable, but no face was found in it."""


def dlib_model_file(name: str) -> str:
    return str(packaged_file("face-recognition-models", f"face_recognition_models/models/{name}"))


class AlreadyAligned:
    def __init__(self, shape: CropShape) -> None:
        self._shape = shape

    def __call__(self, photo: Pixels) -> Pixels:
        if photo.shape[:2] != (self._shape.height, self._shape.width):
            raise InputError(
                f"The photo is {photo.shape[1]}x{photo.shape[0]}, but an aligned crop for this "
                f"model is {self._shape.width}x{self._shape.height}."
            )
        return photo


class Detection(NamedTuple):
    """The confidence is that in the clearest face."""

    confidence: float
    crops: Iterator[Pixels]


class DetectingAligner(ABC):
    """Of several faces it takes the most central."""

    def __init__(self, shape: CropShape) -> None:
        self._shape = shape
        self._landmarks = dlib.shape_predictor(
            dlib_model_file("shape_predictor_5_face_landmarks.dat")
        )

    def __call__(self, photo: Pixels) -> Pixels:
        return next(self.faces(photo))

    def faces(self, photo: Pixels) -> Iterator[Pixels]:
        """The crop of each, the most central first."""
        image = Image.fromarray(photo)
        image.thumbnail((_DETECTION_SIDE, _DETECTION_SIDE))
        pixels = np.asarray(image)
        if upright := self._find(np.ascontiguousarray(pixels)):
            return upright.crops
        # Phones sometimes save a photo sideways and say nothing in its EXIF. A detector may also
        # see a face upside down, but is less sure of it.
        turned = (self._find(np.ascontiguousarray(np.rot90(pixels, turns))) for turns in (1, 3, 2))
        if best := max(filter(None, turned), key=lambda found: found.confidence, default=None):
            return best.crops
        raise NoFaceError("No face was found in the photo.")

    @abstractmethod
    def _find(self, photo: Pixels) -> Detection | None: ...

    def crop_within(self, photo: Pixels, box: dlib.rectangle) -> Pixels:
        """Align the face in a box by dlib's landmarks."""
        landmarks = self._landmarks(photo, box)
        if self._shape.alignment == "dlib":
            return np.asarray(
                dlib.get_face_chip(photo, landmarks, self._shape.height, _CHIP_PADDING)
            )
        found = np.array([complex(point.x, point.y) for point in landmarks.parts()])
        return warp(photo, found, DLIB_POINTS, self._shape)


class DlibAligner(DetectingAligner):
    """dlib's HOG detector."""

    @cached_property
    def _detect(self) -> dlib.fhog_object_detector:
        """It takes half a second to load, and a run may have no photo to align."""
        return dlib.get_frontal_face_detector()

    def _find(self, photo: Pixels) -> Detection | None:
        # The detector misses a face that touches the edge, or is under 80 pixels across.
        margin = min(max(photo.shape[:2]), _SMALL_SIDE) // 4
        border = ((margin, margin), (margin, margin), (0, 0))
        padded, framed = np.pad(photo, border, mode="edge"), np.pad(photo, border)
        for searched, doublings in ((padded, 0), (framed, 0), (framed, 1)):
            boxes, scores, _ = self._detect.run(searched, doublings)
            if boxes:
                middle = dlib.point(padded.shape[1] // 2, padded.shape[0] // 2)
                in_order = sorted(boxes, key=lambda box: dlib.length(box.center() - middle))
                return Detection(max(scores), (self.crop_within(padded, box) for box in in_order))
        return None


def every_face(align: Aligner, photo: Pixels) -> list[Pixels]:
    """The main one first."""
    return list(align.faces(photo)) if isinstance(align, DetectingAligner) else [align(photo)]
