"""Face recognisers: how an erasure from one is planned, exported and certified."""

from typing import Any

from audits.face.report import FaceReport
from audits.findings import FORGETTING_POLICIES, POLICIES, check_model_policy
from unlearning.face.settings import (
    DEFAULT_METHOD,
    SETTINGS,
    RelocateSettings,
    UntrainSettings,
    method_name,
    parse_settings,
)
from vestige.cases.models import Case
from vestige.cases.plan import DATA_ONLY, RECOGNISER, ErasureChoice, Outlook, Plan, PlannedErasure
from vestige.certificates.statement import ErasedRecogniser
from vestige.core.errors import ConflictError, InputError
from vestige.kinds import recogniser_export
from vestige.kinds.base import Files, ModelKind
from vestige.kinds.recogniser_forecast import forecast
from vestige.provenance.queries import record_of
from vestige.registry.models import RegisteredModel
from vestige.reviews.models import AuditReport

OWN_POLICIES = {"untrain": "forgotten", "retrain": "retrained"}
_RELOCATION_ALONE = RelocateSettings.model_fields.keys() - UntrainSettings.model_fields.keys()


class Recogniser(ModelKind):
    bench = "vestige.kinds.recogniser_bench:RecogniserBench"
    # What opens its files, by name too.
    reader = "unlearning.face.formats:read_model"
    methods = list(SETTINGS)
    promise = "Replace our face model with one made to forget you"
    audit_command = "face"
    export_holds = "the photos of everyone enrolled, without names"

    def plan(self, case: Case, model: RegisteredModel, choice: ErasureChoice) -> PlannedErasure:
        if choice.policy == DATA_ONLY:
            raise InputError(f"{model} may have been trained on this person: data_only is barred.")
        base, (method, policy) = model.base_sha256, _method_and_policy(model, choice)
        if base and record_of(case.pseudonym).standing(base, case.pseudonym).may_hold:
            raise ConflictError(f"The base of {model} may hold this person. Give it another.")
        if model.obstacle:
            raise ConflictError(f"Nobody can be erased from {model}, because {model.obstacle}")
        if method == "retrain" and not base and model.format != "state-dict":
            raise InputError(f"Retraining needs a base model, and {model} has none.")
        return PlannedErasure(
            model_id=model.id,
            name=model.name,
            kind=RECOGNISER,
            policy=policy,
            method=method,
            settings=parse_settings(method, choice.settings).model_dump(mode="json"),
        )

    def forecast(self, case: Case, plan: Plan, erasure: PlannedErasure) -> list[Outlook]:
        return forecast(case, plan, erasure)

    def policy_after(self, policy: str, method: str) -> str:
        return OWN_POLICIES.get(method, policy) if policy in FORGETTING_POLICIES else policy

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
        return ErasedRecogniser(
            **common,
            changed_layers=report.erasure["changed_layers"],
            metric=content.metric,
            threshold=content.threshold,
            search="1:N" if model.search == model.Search.ONE_TO_MANY else "1:1",
            verification=content.verification,
            people_to_enrol_again=len(content.must_enrol_again),
        )


def _method_and_policy(model: RegisteredModel, choice: ErasureChoice) -> tuple[str, str]:
    """Whichever is left out follows from the other. Release 0.1.0's callers get what they got."""
    methods = {policy: method for method, policy in OWN_POLICIES.items()}
    usual = methods.get(choice.policy, DEFAULT_METHOD) if choice.policy else model.default_method
    # Settings that only `relocate` has show which method their sender means.
    if not choice.policy and choice.settings.keys() & _RELOCATION_ALONE:
        usual = DEFAULT_METHOD
    method = method_name(choice.method or usual)
    is_as_released = method == "retrain" and model.default_method == DEFAULT_METHOD
    policy = choice.policy or ("strict" if is_as_released else OWN_POLICIES.get(method, "strict"))
    check_model_policy(policy)
    if policy == "retrained" and method != "retrain":
        raise InputError("Only retraining can meet the policy retrained.")
    if method in ("untrain", "none") and "unlinked" in POLICIES[policy]:
        raise InputError(f"The method {method} blocks no template, so it cannot meet {policy}.")
    return method, policy
