"""Time the audits of three erasures in a row, in an installation that holds a whole testbed."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from audits.face.pairs import with_central_face
from benchmarks import audit_bench, lfw, lfw_testbeds
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.progress import silent
from vestige.startup import configure

_ERASURES, _SAMPLE = 3, 1000


def install(split: lfw.Split, work: Path, model: FaceModel, base: FaceModel) -> None:
    from django.core.management import call_command

    from vestige.workflow.enrolment.enroller import Enroller
    from vestige.workflow.registry.actions import set_defaults
    from vestige.workflow.registry.registration import register_model

    call_command("migrate", verbosity=0)
    people: dict[str, list[tuple[FacePhoto, bytes]]] = {}
    faces = lfw.faces(split.listings, work, model.crop_shape, silent)
    for listing, face in zip(split.listings, faces, strict=True):
        people.setdefault(listing.person, []).append((face, listing.path.read_bytes()))
    version = register_model(name="Testbed", opened=model, sample=faces[:_SAMPLE], base=base)
    set_defaults(actor=None, model=version.model, has_no_training_set=True, has_no_checkpoints=True)
    with Enroller(version) as enroller:
        for identifier, photos in people.items():
            enroller.take(identifier=identifier, photos=photos, declared_in="The split")


@contextmanager
def timing(target: type, name: str, seconds: list[float]) -> Iterator[None]:
    untimed = getattr(target, name)

    def timed(*given: object) -> object:
        started = time.perf_counter()
        try:
            return untimed(*given)
        finally:
            seconds.append(time.perf_counter() - started)

    with patch.object(target, name, timed):
        yield


def erase(subject: str) -> None:
    from benchmarks.workers.office import Office
    from vestige.cases.models import Case
    from vestige.jobs.queue import claimable
    from vestige.kinds.recogniser_eraser import RecogniserEraser
    from vestige.workflow.runner import run_job

    office, opening, auditing = Office(), list[float](), list[float]()
    office.file(subject)
    with (
        timing(RecogniserEraser, "__init__", opening),
        timing(RecogniserEraser, "_audits", auditing),
    ):
        while Case.objects.open().exists():
            office.tend()
            while job := claimable().first():
                run_job(job.id)
    print(f"Reading models and photos {sum(opening):.1f} s, auditing {sum(auditing):.1f} s")


def main() -> None:
    parser = audit_bench.parser(__doc__)
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    arguments = parser.parse_args()
    os.environ["VESTIGE_HOME"] = str(arguments.home)
    configure()
    split, work = lfw.split(arguments.photos), arguments.work
    model = lfw_testbeds.built(arguments.testbed, split, work, silent)
    base = lfw_testbeds.base_model(arguments.testbed, split, work, silent)
    usual = FaceModel.aligner
    # LFW names the face in the middle, and many of its photos show others too.
    with patch.object(FaceModel, "aligner", lambda opened: with_central_face(usual(opened))):
        install(split, work, model, base)
        for subject in split.evaluation[:_ERASURES]:
            erase(subject)


if __name__ == "__main__":
    main()
