"""Give the demo its model and its people."""

from itertools import groupby

from unlearning.face.orl import PEOPLE, orl_photos
from unlearning.face.orl_testbed import fine_tuned_model, orl_faces, pretrained_model
from unlearning.face.people import Use
from unlearning.progress import Progress
from vestige.cases.models import Case
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.registry.registration import register_model

MODEL_NAME = "dlib ResNet fine-tuned on ORL"


def populate(progress: Progress) -> None:
    """Add whatever is missing, but never someone who asked to be erased."""
    if not RegisteredModel.objects.filter(name=MODEL_NAME).exists():
        progress("Fine-tuning", 0)
        model = fine_tuned_model(progress)
        version = register_model(
            name=MODEL_NAME,
            opened=model,
            sample=orl_faces(model, Use.TRAIN),
            base=pretrained_model(),
        )
        RegisteredModel.objects.filter(id=version.model_id).update(
            renews_key=True, has_no_training_set=True, has_no_checkpoints=True
        )
    settled = {
        *Person.objects.exclude(state=Person.State.ENROLLING).values_list("pseudonym", flat=True),
        *Case.objects.approved().values_list("pseudonym", flat=True),
    }
    people = groupby(orl_photos(), key=lambda photo: photo.person)
    with Enroller(RegisteredModel.objects.get(name=MODEL_NAME).live) as enroller:
        for done, (identifier, photos) in enumerate(people, start=1):
            if pseudonym_of(identifier) not in settled:
                enroller.enrol(
                    identifier=identifier,
                    uploads=[Upload(photo.content, photo.use) for photo in photos],
                    declared_in="The demo's training manifest",
                )
            progress("Enrolling", done / PEOPLE)
