"""The inputs of a generator's audit, for `vestige audit concept`."""

import io
from collections.abc import Iterator
from typing import IO

from django.conf import settings
from PIL import Image

from audits.concept.report import SIZE
from unlearning.concept.testbed.shipped import MARK
from unlearning.face.arrays import Pixels
from vestige.gallery.vault import Vault
from vestige.kinds.generator_inputs import CONTROL_NAME, Inputs, record_name
from vestige.registry import archives
from vestige.registry import services as registry
from vestige.reviews.models import AuditReport

Files = Iterator[tuple[str, bytes | IO[bytes]]]


def flags_and_files(report: AuditReport) -> tuple[dict[str, object], Files]:
    inputs = Inputs.of(report.case, report.candidate.model_id)
    brief, content = inputs.brief, report.content
    has_control = inputs.control and MARK not in report.body["before"]
    optional = {
        "prompts": brief.prompts and "prompts.txt",
        "retain": brief.similar and "similar.txt",
        "photos": inputs.photos and "photos",
        "control": has_control and CONTROL_NAME,
        "control-photos": has_control and "control",
        "clip": settings.CLIP_MODEL,
    }
    flags = {
        "before": "before",
        "after": "after",
        "concept": brief.concept,
        "kind": brief.kind,
        "policy": content.policy,
        "pictures": SIZE * report.run,
        **{name: value for name, value in optional.items() if value},
    }
    return flags, _files(report, inputs, inputs.control if has_control else [])


def _files(report: AuditReport, inputs: Inputs, control: list[Pixels]) -> Files:
    for folder, version in (("before", report.candidate.model.live), ("after", report.candidate)):
        registry.check_weights(version)
        with version.path.open("rb") as file:
            for name, source in archives.members(file):
                yield f"{folder}/{name}", source
    yield "after.erasure.json", Vault(report.case.record_id).read(record_name(report.candidate_id))
    yield "prompts.txt", "\n".join(inputs.brief.prompts).encode()
    yield "similar.txt", "\n".join(inputs.brief.similar).encode()
    for folder, photos in (("photos", inputs.photos), ("control", control)):
        for number, photo in enumerate(photos):
            Image.fromarray(photo).save(picture := io.BytesIO(), "PNG")
            yield f"{folder}/{number:02}.png", picture.getvalue()
