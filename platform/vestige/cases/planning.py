"""Find where the person is, and say what would be done. Nothing here changes anything."""

from collections.abc import Mapping
from uuid import UUID

from audits.findings import check_model_policy
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.face.settings import DEFAULT_METHOD, method_name, parse_settings
from vestige.cases.models import ErasureRequest, Lookalike
from vestige.cases.plans import DATA_ONLY, Declaration, GeneratorPlan, Plan
from vestige.errors import ConflictError
from vestige.gallery.models import Person, Photo
from vestige.generators import naming
from vestige.generators.briefs import METHODS, Brief
from vestige.registry.models import RegisteredModel
from vestige.registry.services import Standing, live_standings


def standings_of(case: ErasureRequest) -> list[Standing]:
    """Of each live model, for all the records that are the person's."""
    theirs = case.lookalikes.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE)
    records = Person.objects.filter(id__in=theirs.values("person_id")).values_list("id", flat=True)
    return live_standings(case.record_id, *records)


def declaration(standing: Standing) -> Declaration:
    return Declaration(
        model=standing.version.model.name,
        version=standing.version.number,
        sha256=standing.version.sha256,
        membership=standing.status,
        source=standing.source,
    )


def draft_plan(
    case: ErasureRequest,
    *,
    policy: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
    model_exemption: str = "",
) -> Plan:
    """With a `model_exemption`, the models stay as they are and the outcome is partial."""
    standings = standings_of(case) if case.person_id else []
    holders = [standing.version for standing in standings if standing.may_hold_them]
    photos = list(Photo.objects.filter(person__in=filter(None, [case.person_id])).order_by("id"))
    for record in case.lookalikes.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE):
        photos += record.their_photos().order_by("id")
    plan = Plan(
        policy=DATA_ONLY,
        declarations=list(map(declaration, standings)),
        known_photos=[photo.id for photo in photos if not Use(photo.use).audit_only],
        probes=[photo.id for photo in photos if Use(photo.use).audit_only],
        generators=case.plan.generators if case.frozen_plan else _generators(case),
        has_record=bool(case.person_id),
        has_identifier=bool(case.person_id or case.claimed),
    )
    if not holders:
        if policy not in (None, DATA_ONLY):
            raise InputError(
                "No face model was trained on this person, so the policy is data_only."
            )
        return plan
    if model_exemption:
        return plan.model_copy(update={"model_exemption": model_exemption})
    if len(holders) > 1:
        raise ConflictError(
            "More than one model may have been trained on this person, and a request erases "
            "from only one. Declare the models that were not."
        )
    if policy == DATA_ONLY:
        raise InputError(f"{holders[0]} may have been trained on this person: data_only is barred.")
    check_model_policy(policy := policy or "strict")
    return with_method(
        plan.model_copy(update={"policy": policy, "model_id": holders[0].model_id}),
        holders[0].model,
        method,
        settings or {},
    )


def _generators(case: ErasureRequest) -> list[GeneratorPlan]:
    briefs = {model: Brief.read(case.id, model.id) for model in naming.named(case)}
    return [
        GeneratorPlan(model_id=model.id, name=model.name, policy=brief.policy, method=brief.method)
        for model, brief in briefs.items()
    ]


def with_generator_method(plan: Plan, model_id: UUID, method: str) -> Plan:
    if method not in METHODS:
        raise InputError(f"A generator's method is one of {', '.join(METHODS)}.")
    changed = plan.of_generator(model_id).model_copy(update={"method": method})
    generators = [changed if g.model_id == model_id else g for g in plan.generators]
    return plan.model_copy(update={"generators": generators})


def with_method(
    plan: Plan, model: RegisteredModel, method: str, settings: Mapping[str, object]
) -> Plan:
    method = method_name(method)
    if model.obstacle:
        raise ConflictError(f"Nobody can be erased from {model}, because {model.obstacle}")
    if method == "retrain" and not model.base_sha256 and model.format != "state-dict":
        raise InputError(f"Retraining needs a base model, and {model} has none.")
    parsed = parse_settings(method, settings).model_dump(mode="json")
    return plan.model_copy(update={"method": method, "settings": parsed})
