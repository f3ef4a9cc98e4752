"""Find where the person is, and say what would be done. Nothing here changes anything."""

from collections.abc import Iterable
from itertools import starmap
from typing import Any
from uuid import UUID

from django.utils import timezone

from unlearning.face.people import Use
from vestige.cases.models import Case, Lookalike
from vestige.cases.plan import (
    DATA_ONLY,
    REPLACE,
    Cost,
    Declaration,
    ErasureChoice,
    Outlook,
    Plan,
    PlannedErasure,
    Replacement,
)
from vestige.core.errors import InputError
from vestige.gallery import vectors
from vestige.gallery.models import Photo
from vestige.kinds.catalogue import kind_of
from vestige.provenance.queries import record_of
from vestige.provenance.record import Membership
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet, source_key
from vestige.workflow.casework.matching import lookalikes, records
from vestige.workflow.casework.planning import generators
from vestige.workflow.casework.systems import tasks
from vestige.workflow.training_sets import training_files


def memberships_of(case: Case) -> dict[ModelVersion, Membership]:
    """Of each recogniser's live version, or of its candidate if that has learnt from them.

    Rulings on look-alikes count from the start, though they are entered only on approval.
    """
    rulings = list(lookalikes.rulings_of(case))
    record = record_of(case.pseudonym, *(other for other, _ in rulings))
    for other, relation in rulings:
        record.add_ruling("", case.pseudonym, other, relation, timezone.now())
    versions = ModelVersion.objects.filter(
        model__in=RegisteredModel.objects.recognisers(),
        state__in=(ModelVersion.State.LIVE, ModelVersion.State.CANDIDATE),
    )
    found: dict[UUID, tuple[ModelVersion, Membership]] = {}
    for version in versions.select_related("model").order_by("model__name", "-state"):
        membership, live = (
            record.membership(version.sha256, case.pseudonym),
            found.get(version.model_id),
        )
        if live is None or (membership.may_hold and not live[1].may_hold):
            found[version.model_id] = version, membership
    return dict(found.values())


def declaration(version: ModelVersion, membership: Membership) -> Declaration:
    return Declaration(
        model=version.model.name,
        version=version.number,
        sha256=version.sha256,
        membership=membership.status,
        source=membership.source,
        is_near_miss=membership.is_near_miss,
        grade=membership.grade,
    )


def declarations_of(case: Case) -> list[Declaration]:
    return list(starmap(declaration, memberships_of(case).items())) if case.person_id else []


def unplanned_holder(case: Case) -> ModelVersion | None:
    """A recogniser that has come to be on record as holding them since the approval."""
    plan = case.plan
    # Without a photo nothing can be erased from it, so the scan waits for it to be replaced.
    if plan.model_exemption or not plan.known_photos:
        return None
    planned = {*plan.model_ids, *(each.model_id for each in plan.replacements)}
    holders = (
        version for version, membership in memberships_of(case).items() if membership.may_hold
    )
    return next((each for each in holders if each.model_id not in planned), None)


def costs_of(plan: Plan) -> dict[UUID, Cost]:
    models = RegisteredModel.objects.filter(id__in=plan.model_ids)
    costs = {model.id: kind_of(model).cost(model, plan.of(model.id).method) for model in models}
    return {model_id: cost for model_id, cost in costs.items() if cost}


def forecast_of(case: Case, plan: Plan, erasure: PlannedErasure) -> list[Outlook]:
    return kind_of(RegisteredModel.objects.get(id=erasure.model_id)).forecast(case, plan, erasure)


def draft_plan(
    case: Case,
    *,
    erasures: Iterable[ErasureChoice] = (),
    model_exemption: str = "",
    **for_recognisers: Any,
) -> Plan:
    """With a `model_exemption`, the recognisers stay as they are and the outcome is partial.

    `for_recognisers` are a policy, a method and settings for those that `erasures` leaves open.
    """
    memberships = memberships_of(case) if case.person_id else {}
    holders = [version.model for version, membership in memberships.items() if membership.may_hold]
    if not holders and for_recognisers.get("policy") not in (None, "", DATA_ONLY):
        raise InputError("No face model was trained on this person, so the policy is data_only.")
    usual: dict[RegisteredModel, dict[str, Any]] = {model: {} for model in generators.named(case)}
    if not model_exemption:
        usual |= dict.fromkeys(sorted(holders, key=lambda model: model.id), for_recognisers)
    photos = list(Photo.objects.filter(person__in=filter(None, [case.person_id])).order_by("id"))
    for other in case.lookalikes.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE):
        photos += other.their_photos().order_by("id")
    known = [photo.id for photo in photos if not Use(photo.use).audit_only]
    files, training_photos = _in_training_sets(case)
    own = {choice.model_id: choice.model_dump(exclude_defaults=True) for choice in erasures}
    planned, replacements = [], []
    for model, chosen in usual.items():
        if "method" in (theirs := own.get(model.id, {})):
            chosen = chosen | {"settings": {}}
        choice = ErasureChoice.model_validate(chosen | theirs | {"model_id": model.id})
        if model in holders and _is_replaced(
            model, choice, has_photos=bool(known or training_photos)
        ):
            replacements.append(Replacement(model_id=model.id, name=model.name))
        else:
            planned.append(kind_of(model).plan(case, model, choice))
    return Plan(
        erasures=planned,
        replacements=replacements,
        declarations=list(starmap(declaration, memberships.items())),
        model_exemption=model_exemption if holders else "",
        known_photos=known,
        probes=[photo.id for photo in photos if Use(photo.use).audit_only],
        training_files=files,
        training_photos=training_photos,
        has_record=bool(case.person_id),
        has_identifier=_has_identifier(case),
        sites=tasks.sites_of_person(case),
        was_imported=_any_imported(photos),
    )


def _is_replaced(model: RegisteredModel, choice: ErasureChoice, *, has_photos: bool) -> bool:
    if (choice.method or model.usual_method) == "exact":
        return False
    if not has_photos and (choice.method or choice.policy) and choice.method != REPLACE:
        raise InputError(
            f"{model} may have learnt from them, and there is no photo of them to erase with. "
            f"It must be replaced: choose the method {REPLACE}."
        )
    return choice.method == REPLACE or not has_photos


def _in_training_sets(case: Case) -> tuple[int, int]:
    """How many files, and how many photos of their face."""
    if not (case.person_id and TrainingSet.all()):
        return 0, 0
    with vectors.open_store() as store:
        indexes = Index.all(store)
        return (
            sum(len(training_files.own(case, i) + training_files.ticked(case, i)) for i in indexes),
            sum(len(training_files.photos(case, index)) for index in indexes),
        )


def _any_imported(photos: Iterable[Photo]) -> bool:
    """A training set has a task of its own."""
    covered = {"", *(source_key(each.system.address) for each in TrainingSet.all())}
    return any(photo.source not in covered for photo in photos)


def _has_identifier(case: Case) -> bool:
    return bool(case.claimed) and case.claimed != records.without_identifier(case)
