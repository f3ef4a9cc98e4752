"""Take a model in, once it has shown that it works as its owner describes it."""

from collections import Counter
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Count

from audits.face.fitness import MIN_PEOPLE, MOST_PEOPLE, check_fitness
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from vestige.cases.models import ErasureRequest
from vestige.errors import ConflictError, ErasedError
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.ledger import services as ledger
from vestige.registry import exclusions, lineage, services
from vestige.registry.declaring import checked_citation
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.storage import places

Search = RegisteredModel.Search


def register_model(
    *,
    name: str,
    opened: FaceModel,
    search: RegisteredModel.Search = Search.ONE_TO_ONE,
    sample: Sequence[FacePhoto] | None = None,
    base: FaceModel | None = None,
    trained: dict[str, int] | None = None,
    declared_in: str = "",
) -> ModelVersion:
    """`opened.profile` says how the owner runs it. `sample` stands in for the enrolled people.

    `trained` is its training manifest, which is needed once anybody has been erased.
    """
    _check_excludes_the_erased(opened, trained)
    name = services.checked_name(name)
    fitness = check_fitness(opened, enrolled_sample(opened) if sample is None else sample)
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
            },
        )
        if not created:
            raise ConflictError("A model of that name is already registered.")
        if base is not None:
            keep_base(model, base, opened)
        version = services.add_version(
            model, opened.content, parent=None, origin=ModelVersion.Origin.REGISTRATION
        )
        if trained is not None:
            version.declared_in = checked_citation(declared_in)
            version.save()
        ledger.append("model.registered", model=str(model.id), sha256=version.sha256)
    return version


def _check_excludes_the_erased(opened: FaceModel, trained: dict[str, int] | None) -> None:
    if trained is None and ErasureRequest.objects.erased().exists():
        raise ErasedError(
            "People have been erased here, so a new model needs its training manifest, or a "
            "declaration that it was trained on none of your people."
        )
    exclusions.check_manifest(trained or {})
    for same in ModelVersion.objects.filter(sha256=opened.sha256):
        lineage.check_holds_nobody_erased(same)


def keep_base(model: RegisteredModel, base: FaceModel, opened: FaceModel) -> None:
    """Call in a transaction. No erasure scans a base, so it must never have seen anybody here."""
    if base.sha256 == opened.sha256:
        raise InputError(
            "The base is the model itself. It must be one that never saw these people."
        )
    if base.crop_shape != opened.crop_shape:
        raise InputError("The base model takes other crops than the model does.")
    for same in ModelVersion.objects.filter(sha256=base.sha256):
        declared = Counter(row.status for row in services.memberships(same).values())
        if lineage.later_erasures(same) or declared["not_trained"] < Person.objects.count():
            raise ConflictError(f"The base is {same}, which may have learnt from your people.")
    RegisteredModel.objects.filter(id=model.id).update(base_sha256=base.sha256)
    model.base_sha256 = base.sha256
    ledger.append("model.base_kept", model=str(model.id), sha256=base.sha256)
    services.lock(model)
    places.write(model.base_path, base.content)


def enrolled_sample(opened: FaceModel) -> list[FacePhoto]:
    people = Person.objects.filter(state=Person.State.ENROLLED).alias(held=Count("photos"))
    chosen = list(people.filter(held__gt=1).order_by("id")[:MOST_PEOPLE])
    return read_faces(Photo.objects.filter(person__in=chosen), opened.aligner())
