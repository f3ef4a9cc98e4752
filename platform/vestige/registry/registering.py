"""Take a model in, once it has shown that it works as its owner describes it."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Count

from audits.face.fitness import MIN_PEOPLE, MOST_PEOPLE, check_fitness
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.files import write_atomically
from vestige.errors import ConflictError
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.ledger import services as ledger
from vestige.registry import services
from vestige.registry.models import MAX_NAME_LENGTH, ModelVersion, RegisteredModel

Search = RegisteredModel.Search


def register_model(
    *,
    name: str,
    opened: FaceModel,
    search: RegisteredModel.Search = Search.ONE_TO_ONE,
    sample: Sequence[FacePhoto] | None = None,
    base: FaceModel | None = None,
) -> ModelVersion:
    """`opened.profile` says how the owner runs it. `sample` stands in for the enrolled people."""
    if not 0 < len(name := name.strip()) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"A model's name is 1 to {MAX_NAME_LENGTH} printable characters.")
    if base is not None and base.sha256 == opened.sha256:
        raise InputError(
            "The base is the model itself. It must be one that never saw these people."
        )
    fitness = check_fitness(opened, _enrolled_sample(opened) if sample is None else sample)
    measured = opened.rule or fitness
    if measured is None:
        raise InputError(
            f"Give the threshold that the model is run at, or two photos each of {MIN_PEOPLE} "
            "people to set one by."
        )
    resolved = {"metric": opened.metric.value, "threshold": measured.threshold}
    obstacle = opened.obstacle
    with transaction.atomic():
        model, created = RegisteredModel.objects.get_or_create(
            name=name,
            defaults={
                "format": opened.format,
                "suffix": opened.suffix,
                "profile": opened.profile.model_dump(mode="json") | resolved,
                "threshold_is_measured": opened.rule is None,
                "search": search,
                "fitness": fitness and fitness.model_dump(mode="json"),
                "obstacle": obstacle,
                "base_sha256": base.sha256 if base else "",
            },
        )
        if not created:
            raise ConflictError("A model of that name is already registered.")
        if base is not None:
            write_atomically(model.base_path, base.content)
        version = services.add_version(model, opened.content, parent=None)
        ledger.append("model.registered", model=str(model.id), sha256=version.sha256)
    return version


def _enrolled_sample(opened: FaceModel) -> list[FacePhoto]:
    people = Person.objects.filter(state=Person.State.ENROLLED).alias(held=Count("photos"))
    chosen = list(people.filter(held__gt=1).order_by("id")[:MOST_PEOPLE])
    return read_faces(Photo.objects.filter(person__in=chosen), opened.aligner())
