"""Face recognisers: how an erasure from one is planned, exported and certified."""

from collections.abc import Mapping
from typing import Any

from audits.face.report import FaceReport
from audits.findings import FORGETTING_POLICIES, POLICIES, Finding, check_model_policy
from audits.minimums import has_more_false_matches
from unlearning.face.settings import Settings
from unlearning.methods import FACE_METHODS, Method
from vestige.cases.models import Case
from vestige.cases.plan import (
    DATA_ONLY,
    RECOGNISER,
    ErasureChoice,
    Outlook,
    Plan,
    PlannedErasure,
    Search,
)
from vestige.certificates.stated_erasures import ErasedRecogniser
from vestige.core.errors import ConflictError, InputError
from vestige.kinds import recogniser_export
from vestige.kinds.base import Files, ModelKind
from vestige.kinds.recogniser_forecast import forecast
from vestige.provenance.queries import record_of
from vestige.registry.models import RegisteredModel
from vestige.reviews.models import AuditReport


class Recogniser(ModelKind):
    eraser = "vestige.kinds.recogniser_eraser:RecogniserEraser"
    # What opens its files, by name too.
    reader = "unlearning.face.formats:read_model"
    methods = FACE_METHODS
    promise = "Replace our face model with one that is adjusted, or trained anew, to forget you"
    audit_command = "face"
    export_holds = "the photos of everyone enrolled, without names"

    def plan(self, case: Case, model: RegisteredModel, choice: ErasureChoice) -> PlannedErasure:
        if choice.policy == DATA_ONLY:
            raise InputError(f"{model} may have been trained on this person: data_only is barred.")
        method = FACE_METHODS.for_request(choice.method or model.usual_method)
        base, policy = model.base_sha256, choice.policy or method.policy
        _check_can_meet(method, policy)
        if base and record_of(case.pseudonym).membership(base, case.pseudonym).may_hold:
            raise ConflictError(f"The base of {model} may hold this person. Give it another.")
        if model.obstacle:
            raise ConflictError(f"Nobody can be erased from {model}, because {model.obstacle}")
        if method.name == "retrain" and not base and model.format != "state-dict":
            raise InputError(f"Retraining needs a base model, and {model} has none.")
        if method.name == "exact" and not model.is_in_shards:
            raise InputError(f"The method exact needs a model in shards. Convert {model} first.")
        return PlannedErasure(
            model_id=model.id,
            name=model.name,
            kind=RECOGNISER,
            policy=policy,
            method=method.name,
            settings=method.parse(choice.settings).model_dump(mode="json"),
        )

    def forecast(self, case: Case, plan: Plan, erasure: PlannedErasure) -> list[Outlook]:
        return forecast(case, plan, erasure)

    def offered(self, model: RegisteredModel) -> dict[str, str]:
        others = FACE_METHODS.offered
        exact = {"exact": others.pop("exact")}
        return exact | others if model.is_in_shards else others

    def policy_after(self, policy: str, method: str) -> str:
        """Nothing that the officer asked for is given up, but each forgetting has its own test."""
        own = FACE_METHODS[method].policy
        is_as_much = own == "exact" and "unlinked" not in POLICIES[policy]
        is_own = policy == "exact" or is_as_much or {own, policy} <= set(FORGETTING_POLICIES)
        return own if is_own else policy

    def export_note(self, report: AuditReport) -> str:
        return recogniser_export.note(report)

    def export(self, report: AuditReport) -> tuple[dict[str, object], Files]:
        return recogniser_export.audit_flags(report), recogniser_export.files(report)

    def certified(self, report: AuditReport, common: dict[str, Any]) -> ErasedRecogniser:
        content, model = FaceReport.model_validate(report.body), report.candidate.model
        if model.threshold_is_measured:
            common["notes"].append(
                "The threshold is not the owner's: it was set by the false-match rate."
            )
        if model.base_sha256:
            common["notes"].append(
                f"A base model is kept ({model.base_sha256}). It is declared that we did not "
                "train it on the person. Who was in its maker's training is unknown."
            )
        # Release 0.2.0 withheld some from the method, and kept no count.
        had_them = report.erasure.get("had_known_photos")
        return ErasedRecogniser(
            **common,
            changed_layers=report.erasure["changed_layers"],
            metric=content.metric,
            threshold=content.threshold,
            search="1:N" if model.search == model.Search.ONE_TO_MANY else "1:1",
            verification=content.verification,
            people_to_enrol_again=len(content.must_enrol_again),
            photos_used=len(report.case.plan.known_photos) if had_them else None,
            photos_missed=Search.model_validate(report.case.search).unfetched_photos,
        )


def _check_can_meet(method: Method[Settings], policy: str) -> None:
    check_model_policy(policy)
    if policy == "retrained" and method.policy != policy:
        raise InputError("Only retraining can meet the policy retrained. Name the method retrain.")
    if (policy == "exact") != (method.name == "exact"):
        raise InputError("The method exact and the policy exact go only with each other.")
    if "unlinked" in POLICIES[policy] and not method.blocks:
        blocking = ", ".join(each.name for each in FACE_METHODS if each.blocks)
        raise InputError(
            f"The method {method.name} blocks no template, so it cannot meet the policy {policy}. "
            f"Leave the policy out, or name one of {blocking}."
        )


def threshold_warning(model: RegisteredModel, findings: Mapping[str, Finding]) -> list[str]:
    """If an audit finds more false matches than were measured when the model came in."""
    figure, fitness = findings["others_unharmed"].figures.get("false_match_rate"), model.fitness
    if not (fitness and figure and figure.before):
        return []
    warning = (
        f"Even before the erasure, {figure.shown_before} of comparisons mistook one person for "
        f"another, against {figure.show(fitness['false_match_rate'])} when the model came in. "
        "Check its threshold."
    )
    return [warning] * has_more_false_matches(fitness["false_match_rate"], figure.before)
