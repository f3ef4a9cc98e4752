"""Image generators: how an erasure from one is planned, exported and certified."""

import io
from typing import Any

from django.conf import settings
from PIL import Image

from audits.concept.report import SIZE, ConceptReport
from audits.findings import CONCEPT_POLICIES
from unlearning.concept.needs import GIGABYTE, Size
from unlearning.concept.settings import Stepped, check_takes
from unlearning.concept.testbed.shipped import MARK
from unlearning.face.arrays import Pixels
from unlearning.methods import CONCEPT_METHODS
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.models import Case
from vestige.cases.plan import GENERATOR, Cost, ErasureChoice, PlannedErasure
from vestige.certificates.stated_erasures import ErasedGenerator
from vestige.core.errors import InputError
from vestige.jobs import presence
from vestige.kinds.base import Files, ModelKind
from vestige.kinds.generator_inputs import CONTROL_NAME, Inputs, read_record
from vestige.registry import archives
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.reviews.models import AuditReport


class Generator(ModelKind):
    eraser = "vestige.kinds.generator_eraser:GeneratorEraser"
    methods = CONCEPT_METHODS
    promise = "Replace our image generator with one made not to draw you"
    audit_command = "concept"
    export_holds = (
        "the person's name, descriptions and photos, and the photos of one reference person"
    )

    def plan(self, case: Case, model: RegisteredModel, choice: ErasureChoice) -> PlannedErasure:
        policy = choice.policy or ConceptRequest.read(case.id, model.id).policy
        method = self.methods.for_request(
            choice.method or ConceptRequest.read(case.id, model.id).method
        ).name
        if policy not in CONCEPT_POLICIES:
            raise InputError(f"A generator's policy is one of {', '.join(CONCEPT_POLICIES)}.")
        if choice.settings:
            raise InputError("A generator's method takes no settings in a request.")
        check_takes(model.profile.get("family", ""), method)
        return PlannedErasure(
            model_id=model.id, name=model.name, kind=GENERATOR, policy=policy, method=method
        )

    def cost(self, model: RegisteredModel, method: str) -> Cost | None:
        # Releases up to 0.2.0 did not count it. The worker does, before it starts.
        if "size" not in model.profile:
            return None
        size, on = Size(**model.profile["size"]), presence.smallest_device()
        gigabytes = round(size.memory(has_bfloat16=not on or on.has_bfloat16) / GIGABYTE, 1)
        if on is None:
            return Cost(gigabytes=gigabytes)
        trains = issubclass(self.methods[method].settings, Stepped)
        return Cost(
            gigabytes=gigabytes,
            device=on.name,
            device_gigabytes=round(on.memory / GIGABYTE, 1),
            minutes=round(size.seconds(on, trains=trains) / 60),
        )

    def export(self, report: AuditReport) -> tuple[dict[str, object], Files]:
        inputs = Inputs.of(report.case, report.candidate.model_id)
        concept_request, content = inputs.concept_request, report.content
        has_control = inputs.control and MARK not in report.body["before"]
        optional = {
            "prompts": concept_request.prompts and "prompts.txt",
            "retain": concept_request.similar and "similar.txt",
            "photos": inputs.photos and "photos",
            "control": has_control and CONTROL_NAME,
            "control-photos": has_control and "control",
            "clip": settings.CLIP_MODEL,
        }
        flags = {
            "before": "before",
            "after": "after",
            "concept": concept_request.concept,
            "kind": concept_request.kind,
            "policy": content.policy,
            "pictures": SIZE * report.run,
            **{name: value for name, value in optional.items() if value},
        }
        return flags, _files(report, inputs, inputs.control if has_control else [])

    def certified(self, report: AuditReport, common: dict[str, Any]) -> ErasedGenerator:
        content = ConceptReport.model_validate(report.body)
        return ErasedGenerator(
            **common,
            kind=content.kind,
            components_before=content.before,
            components=content.after,
            judge=content.judge,
            judges_not_run=list(content.judges_not_run),
        )


def _files(report: AuditReport, inputs: Inputs, control: list[Pixels]) -> Files:
    for folder, version in (("before", report.candidate.model.live), ("after", report.candidate)):
        registry.check_weights(version)
        with version.path.open("rb") as file:
            for name, source in archives.members(file):
                yield f"{folder}/{name}", source
    yield "after.erasure.json", read_record(report)
    yield "prompts.txt", "\n".join(inputs.concept_request.prompts).encode()
    yield "similar.txt", "\n".join(inputs.concept_request.similar).encode()
    for folder, photos in (("photos", inputs.photos), ("control", control)):
        for number, photo in enumerate(photos):
            Image.fromarray(photo).save(picture := io.BytesIO(), "PNG")
            yield f"{folder}/{number:02}.png", picture.getvalue()
