"""Find where the person is, and say what would be done. Nothing here changes anything."""

from collections.abc import Mapping
from itertools import starmap
from uuid import UUID

from django.utils import timezone

from audits.findings import check_model_policy
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.face.settings import DEFAULT_METHOD, method_name, parse_settings
from vestige.cases.briefs import METHODS, Brief
from vestige.cases.models import Case, Lookalike
from vestige.cases.plan import DATA_ONLY, Declaration, GeneratorPlan, Plan
from vestige.core.errors import ConflictError
from vestige.gallery.models import Photo
from vestige.provenance.queries import record_of
from vestige.provenance.record import Standing
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow.casework import generators, lookalikes


def standings_of(case: Case) -> dict[ModelVersion, Standing]:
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
    found: dict[UUID, tuple[ModelVersion, Standing]] = {}
    for version in versions.select_related("model").order_by("model__name", "-state"):
        standing, live = (
            record.standing(version.sha256, case.pseudonym),
            found.get(version.model_id),
        )
        if live is None or (standing.may_hold and not live[1].may_hold):
            found[version.model_id] = version, standing
    return dict(found.values())


def declaration(version: ModelVersion, standing: Standing) -> Declaration:
    return Declaration(
        model=version.model.name,
        version=version.number,
        sha256=version.sha256,
        membership=standing.status,
        source=standing.source,
        is_near_miss=standing.is_near_miss,
    )


def declarations_of(case: Case) -> list[Declaration]:
    return list(starmap(declaration, standings_of(case).items())) if case.person_id else []


def unplanned_holder(case: Case) -> ModelVersion | None:
    """A recogniser that was declared to hold them only after a plan that changes none."""
    plan = case.plan
    if plan.model_id or plan.model_exemption or not plan.has_record:
        return None
    holders = [version for version, standing in standings_of(case).items() if standing.may_hold]
    # A plan takes only one. With more, the scan keeps the erasure pending.
    return holders[0] if len(holders) == 1 else None


def draft_plan(
    case: Case,
    *,
    policy: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
    model_exemption: str = "",
) -> Plan:
    """With a `model_exemption`, the models stay as they are and the outcome is partial."""
    standings = standings_of(case) if case.person_id else {}
    holders = [version for version, standing in standings.items() if standing.may_hold]
    photos = list(Photo.objects.filter(person__in=filter(None, [case.person_id])).order_by("id"))
    for record in case.lookalikes.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE):
        photos += record.their_photos().order_by("id")
    plan = Plan(
        policy=DATA_ONLY,
        declarations=list(starmap(declaration, standings.items())),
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
    base = holders[0].model.base_sha256
    if base and record_of(case.pseudonym).standing(base, case.pseudonym).may_hold:
        raise ConflictError(
            f"The base of {holders[0].model} may hold this person. Give it another."
        )
    check_model_policy(policy := policy or "strict")
    return with_method(
        plan.model_copy(update={"policy": policy, "model_id": holders[0].model_id}),
        holders[0].model,
        method,
        settings or {},
    )


def _generators(case: Case) -> list[GeneratorPlan]:
    briefs = {model: Brief.read(case.id, model.id) for model in generators.named(case)}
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
