"""Take a model in, once it has shown that it works as its owner describes it."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, Q

from audits.face.fitness import MOST_PEOPLE, NO_THRESHOLD, check_fitness
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use, by_person
from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core import file_storage
from vestige.core.errors import ConflictError, ErasedError, InputError
from vestige.gallery.faces import read_faces
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.intake.training_lists import HandedList, Matching
from vestige.kinds import sketches
from vestige.kinds.loading import open_base
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.models import AS_BASE
from vestige.provenance.queries import may_hold_anybody, record_of
from vestige.provenance.record import Making
from vestige.registry import services
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.registry.declarations import declare, store_ahead

_MAYBE_TRAINED = (Use.TRAIN, Use.UNKNOWN)
Search, Origin = RegisteredModel.Search, ModelVersion.Origin


def register_model(
    *,
    name: str,
    opened: FaceModel,
    search: RegisteredModel.Search = Search.ONE_TO_ONE,
    sample: Sequence[FacePhoto] | None = None,
    base: FaceModel | None = None,
    handed: HandedList | None = None,
    actor: User | None = None,
) -> ModelVersion:
    """`opened.profile` says how the owner runs it. `sample` stands in for the enrolled people.

    `handed` is its training manifest, which is needed once anybody has been erased.
    """
    _check_list(handed)
    name = services.checked_name(name)
    sample = enrolled_sample(opened) if sample is None else sample
    fitness = check_fitness(opened, sample, strangers_in(sample, handed))
    measured = opened.rule or fitness
    if measured is None:
        raise InputError(NO_THRESHOLD)
    others = RegisteredModel.objects.recognisers().exclude(base_sha256="")
    starts = [base] if base else [open_base(each) for each in others if each.base_path.exists()]
    sources = {source for start in starts for source in sketches.sources_of(opened, start)}
    taken = sketches.of(opened, [base, None])
    resolved = {"metric": opened.metric.value, "threshold": measured.threshold}
    obstacle = opened.obstacle
    if handed is not None:
        store_ahead(opened.sha256, handed)
    with transaction.atomic():
        model, entry = create(
            name,
            opened.sha256,
            actor,
            format=opened.format,
            suffix=opened.suffix,
            profile=opened.profile.model_dump(mode="json") | resolved,
            threshold_is_measured=opened.rule is None,
            search=search,
            fitness=fitness and fitness.model_dump(mode="json"),
            obstacle=obstacle,
        )
        if not (is_known := record_of().knows(opened.sha256)):
            provenance.add_descent(entry, opened.sha256, Making.TRAINING)
        exclusions.check_descent(sources, model)
        provenance.add_sketches(entry, taken)
        for source in () if is_known else sources:
            provenance.add_descent(entry, opened.sha256, Making.FOUND, source)
        if handed is not None:
            declare(opened.sha256, handed, actor)
        if is_known:
            exclusions.check_holds_nobody_erased(
                opened.sha256, model, "That file is on record, and"
            )
        if base is not None:
            keep_base(model, base, opened, actor)
            provenance.add_descent(entry, opened.sha256, Making.BASE, base.sha256)
        source = handed.source.strip() if handed else ""
        return services.add_version(model, opened.content, Origin.REGISTRATION, declared_in=source)


def create(
    name: str, weights: str, actor: User | None, **fields: Any
) -> tuple[RegisteredModel, Entry]:
    """In a transaction, for any kind of model. Add its first version next."""
    model, is_new = RegisteredModel.objects.get_or_create(name=name, defaults=fields)
    if not is_new:
        raise ConflictError("A model of that name is already registered.")
    return model, ledger.append(
        Action.MODEL_REGISTERED, actor=actor, model=str(model.id), sha256=weights
    )


def _check_list(handed: HandedList | None) -> None:
    if handed is not None:
        Matching(handed).check_trainable()
    elif Case.objects.erased().exists():
        raise ErasedError(
            "People have been erased here, so a new model needs its training manifest, or a "
            "declaration that it was trained on none of your people."
        )


def keep_base(
    model: RegisteredModel, base: FaceModel, opened: FaceModel, actor: User | None = None
) -> None:
    """Call in a transaction. Nobody is erased from a base, so it must have seen nobody here."""
    if base.sha256 == opened.sha256:
        raise InputError(
            "The base is the model itself. It must be one that never saw these people."
        )
    if base.crop_shape != opened.crop_shape:
        raise InputError("The base model takes other crops than the model does.")
    services.lock(model)
    entry = ledger.append(
        Action.MODEL_BASE_KEPT, actor=actor, model=str(model.id), sha256=base.sha256
    )
    vouch_for_base(entry, base.sha256)
    provenance.add_sketches(entry, sketches.of(opened, [base]))
    everybody = {
        *Person.objects.values_list("pseudonym", flat=True),
        *(case.pseudonym for case in exclusions.erased_from(model)),
    }
    if may_hold_anybody(base.sha256, everybody):
        what = ModelVersion.objects.filter(sha256=base.sha256).first() or "a file on record"
        raise ConflictError(f"The base is {what}, which may have learnt from your people.")
    RegisteredModel.objects.filter(id=model.id).update(base_sha256=base.sha256)
    model.base_sha256 = base.sha256
    model.base_path.unlink(missing_ok=True)  # An earlier base must not share its key.
    file_storage.write(model.base_path, base.content)
    Case.objects.rescan_soon()


def vouch_for_base(entry: Entry, weights: str) -> None:
    """To give an outside file as a base is to declare that it saw none of our people."""
    if not record_of().knows(weights):
        provenance.add_descent(entry, weights, Making.TRAINING)
        provenance.add_list(entry, weights, {}, source=AS_BASE, is_complete=True)


def enrolled_sample(opened: FaceModel, most: int = MOST_PEOPLE) -> list[FacePhoto]:
    people = Person.objects.filter(state=Person.State.ENROLLED).alias(held=Count("photos"))
    people = people.alias(maybe_trained=Count("photos", filter=Q(photos__use__in=_MAYBE_TRAINED)))
    chosen = list(people.filter(held__gt=1).order_by("maybe_trained", "id")[:most])
    return read_faces(Photo.objects.filter(person__in=chosen), opened.aligner())


def strangers_in(sample: Sequence[FacePhoto], handed: HandedList | None) -> set[str]:
    """Those whom the list, or else the uses of their photos, rules out of its training."""
    records = {str(id): key for id, key in Person.objects.values_list("id", "pseudonym")}
    keys = {person: records.get(person) or pseudonym_of(person) for person in by_person(sample)}
    listed = handed.trained_among(keys.values()) if handed else set()
    return {
        person
        for person, photos in by_person(sample).items()
        if keys[person] not in listed
        if (handed and handed.is_complete) or _rule_training_out({photo.use for photo in photos})
    }


def _rule_training_out(uses: set[Use]) -> bool:
    return uses.isdisjoint(_MAYBE_TRAINED) and uses != {Use.HOLDOUT}
