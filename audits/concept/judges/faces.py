"""A face recogniser, against the person's photos. Every face in a picture counts."""

from contextlib import suppress

import dlib
import numpy as np

from audits.concept.judges.base import Concept, Detector, Judge, Threshold
from unlearning.concept.contexts import Kind
from unlearning.errors import InputError
from unlearning.face.alignment import DlibAligner, NoFaceError
from unlearning.face.arrays import Pixels
from unlearning.face.formats.base import FaceModel


class FaceJudge(Judge):
    name = "A face recogniser"

    def __init__(self, model: FaceModel) -> None:
        if model.rule is None:
            raise InputError("The face recogniser needs the threshold that it is run at.")
        self._model, self._rule, self._align = model, model.rule, DlibAligner(model.crop_shape)
        self._detect = dlib.get_frontal_face_detector()

    def detector(self, concept: Concept) -> Detector | None:
        crops = []
        for photo in concept.photos if concept.kind is Kind.PERSON else ():
            with suppress(NoFaceError):
                crops.append(self._align(photo))
        if not crops:
            return None
        template = self._model.metric.template(self._model.embed(np.stack(crops)))[None]

        def likeness(picture: Pixels) -> float:
            if not (faces := self._faces_in(picture)):
                return -np.inf
            embeddings = self._model.embed(np.stack(faces))
            return float(self._rule.metric.likeness(embeddings, template).max())

        return Threshold(lambda all_: np.array([*map(likeness, all_)]), self._rule.least_likeness)

    def _faces_in(self, picture: Pixels) -> list[Pixels]:
        picture = np.ascontiguousarray(picture)
        faces = [self._align.crop_within(picture, box) for box in self._detect(picture, 1)]
        # This also finds one that fills the picture, or lies on its side.
        with suppress(NoFaceError):
            faces.append(self._align(picture))
        return faces
