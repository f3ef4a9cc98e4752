"""Find the face in a photo and cut out the crop that a model expects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain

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
        # Phones sometimes save a photo sideways and say nothing in its EXIF.
        for quarter_turns in (0, 1, 3, 2):
            crops = self._crops(np.ascontiguousarray(np.rot90(np.asarray(image), quarter_turns)))
            if (first := next(crops, None)) is not None:
                return chain([first], crops)
        raise NoFaceError("No face was found in the photo.")

    @abstractmethod
    def _crops(self, photo: Pixels) -> Iterator[Pixels]: ...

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

    def __init__(self, shape: CropShape) -> None:
        super().__init__(shape)
        self._detect = dlib.get_frontal_face_detector()

    def _crops(self, photo: Pixels) -> Iterator[Pixels]:
        # The detector misses a face that touches the edge, or is under 80 pixels across.
        margin = min(max(photo.shape[:2]), _SMALL_SIDE) // 4
        border = ((margin, margin), (margin, margin), (0, 0))
        padded, framed = np.pad(photo, border, mode="edge"), np.pad(photo, border)
        for searched, doublings in ((padded, 0), (framed, 0), (framed, 1)):
            if boxes := self._detect(searched, doublings):
                middle = dlib.point(padded.shape[1] // 2, padded.shape[0] // 2)
                for box in sorted(boxes, key=lambda box: dlib.length(box.center() - middle)):
                    yield self.crop_within(padded, box)
                return


def every_face(align: Aligner, photo: Pixels) -> list[Pixels]:
    """The main one first."""
    return list(align.faces(photo)) if isinstance(align, DetectingAligner) else [align(photo)]
