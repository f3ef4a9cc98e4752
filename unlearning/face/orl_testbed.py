"""A model that really was trained on ORL's members: for the demo, tests and benchmarks."""

from pathlib import Path

from unlearning.face.alignment import dlib_model_file
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.orl import orl_photos
from unlearning.face.people import FacePhoto, Use
from unlearning.face.training import train_face
from unlearning.progress import Progress, silent

TRAINING = {"layers": "late", "epochs": 16, "batch_size": 32, "scale": 16}


def pretrained_model() -> FaceModel:
    return load_model(Path(dlib_model_file("dlib_face_recognition_resnet_model_v1.dat")))


def orl_faces(model: FaceModel, *uses: Use) -> list[FacePhoto]:
    """The photos with one of these uses, or all of them."""
    align = model.aligner()
    return [
        FacePhoto.from_file(photo.content, person=photo.person, use=photo.use, align=align)
        for photo in orl_photos()
        if not uses or photo.use in uses
    ]


def fine_tuned_model(progress: Progress = silent) -> FaceModel:
    model = pretrained_model()
    photos = orl_faces(model, Use.TRAIN)
    return train_face(model, photos, settings=TRAINING, progress=progress)
