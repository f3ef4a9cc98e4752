"""Face recognisers: how an erasure from one is planned, exported and certified."""

import csv
import io
import json
from typing import Any

from audits.face.report import FaceReport
from audits.findings import check_model_policy
from unlearning.face.people import Use
from unlearning.face.settings import DEFAULT_METHOD, SETTINGS, method_name, parse_settings
from vestige.cases.models import Case
from vestige.cases.plan import DATA_ONLY, RECOGNISER, ErasureChoice, PlannedErasure
from vestige.certificates.statement import ErasedRecogniser
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import vectors
from vestige.gallery.vault import Vault
from vestige.kinds import recogniser_inputs
from vestige.kinds.base import Files, ModelKind
from vestige.provenance.queries import record_of
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.reviews.models import AuditReport


class Recogniser(ModelKind):
    bench = "vestige.kinds.recogniser_bench:RecogniserBench"
    # What opens its files, by name too.
    reader = "unlearning.face.formats:read_model"
    methods = list(SETTINGS)
    promise = "Replace our face model with one made to forget you"
    audit_command = "face"
    export_holds = "the photos of everyone enrolled, without names"
    export_note = """ The erasure's own record is left out, so the new report
says that the probes' independence is only declared. Semantic Residual is not run."""

    def plan(self, case: Case, model: RegisteredModel, choice: ErasureChoice) -> PlannedErasure:
        if choice.policy == DATA_ONLY:
            raise InputError(f"{model} may have been trained on this person: data_only is barred.")
        check_model_policy(policy := choice.policy or "strict")
        base, method = model.base_sha256, method_name(choice.method or DEFAULT_METHOD)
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

    def export(self, report: AuditReport) -> tuple[dict[str, object], Files]:
        model = report.candidate.model
        flags = {
            "before": f"before{model.suffix}",
            "after": f"after{model.suffix}",
            **({"base": f"base{model.suffix}"} if model.base_sha256 else {}),
            "people": "people.csv",
            "templates": "templates.json",
            "subject": report.case.person_id,
            "policy": report.content.policy,
            **{name: value for name, value in model.profile.items() if value is not None},
        }
        return flags, _files(report)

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


def _files(report: AuditReport) -> Files:
    case, model = report.case, report.candidate.model
    yield f"before{model.suffix}", registry.read_weights(model.live)
    yield f"after{model.suffix}", registry.read_weights(report.candidate)
    if model.base_sha256:
        yield f"base{model.suffix}", registry.read_base(model)
    with vectors.open_store() as store:
        templates = recogniser_inputs.templates_in_use(store, case, model.id)
    yield "templates.json", json.dumps({p: t.tolist() for p, t in templates.items()}).encode()
    yield from _photos(report)


def _photos(report: AuditReport) -> Files:
    case, rows = report.case, [("path", "person", "use")]
    trained = recogniser_inputs.trained_on(report.candidate.model.live)
    for photo in recogniser_inputs.photos_for(case):
        person = str(photo.person_id)
        if content := Vault(photo.person_id).find(photo.vault_name):
            rows.append(
                (f"photos/{photo.id}", person, _declared(Use(photo.use), trained.get(person)))
            )
            yield rows[-1][0], content
    taken = recogniser_inputs.Used.read(report).supplied
    for name, content in case.evidence.photos().items():
        if name in taken:
            rows.append((f"photos/{name}", str(case.person_id), Use.HOLDOUT))
            yield rows[-1][0], content
    csv.writer(manifest := io.StringIO()).writerows(rows)
    yield "people.csv", manifest.getvalue().encode()


def _declared(use: Use, is_trained: bool | None) -> Use:
    """A manifest says by its uses what the installation knows from declarations."""
    if use.audit_only or (is_trained and use is Use.ENROLLED):
        return use
    return {True: Use.TRAIN, False: Use.ENROLLED, None: Use.UNKNOWN}[is_trained]
