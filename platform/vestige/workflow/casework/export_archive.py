"""An audit's inputs as a ZIP for `vestige audit`. Enrolled people appear under random ids."""

import csv
import io
import json
import shlex
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from unlearning.face.people import Use
from unlearning.files import MEGABYTE
from vestige.cases.evidence import Evidence
from vestige.gallery import vectors
from vestige.gallery.vault import Vault
from vestige.kinds import generator_export as generators
from vestige.kinds import recogniser_inputs
from vestige.registry import services as registry
from vestige.reviews.models import AuditReport

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_README = """\
This repeats the audit of {reference}. Install Vestige, and run in this folder:

{command}

Compare the findings with report.json.{unlike}{warnings}

These are the photos of real people, and a model that has learnt from them. Delete every copy when
you are done, and confirm that in Vestige: no certificate is issued until you have.
"""
_UNLIKE = """ The erasure's own record is left out, so the new report
says that the probes' independence is only declared. Semantic Residual is not run."""


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: "ReadableBuffer") -> int:
        self._pieces.append(bytes(content))
        return len(self._pieces[-1])

    def drained(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def archive(report: AuditReport) -> Iterator[bytes]:
    """In small pieces, since the server would spool a large one to the disk."""
    with zipfile.ZipFile(sink := _Sink(), "w") as packed:
        for name, content in _files(report):
            source = io.BytesIO(content) if isinstance(content, bytes) else content
            with packed.open(name, "w", force_zip64=True) as file:
                while piece := source.read(MEGABYTE):
                    file.write(piece)
                    yield sink.drained()
    yield sink.drained()


def _files(report: AuditReport) -> generators.Files:
    is_generator = report.candidate.model.is_generator
    flags, files = (generators.flags_and_files if is_generator else _flags_and_files)(report)
    command = [
        "vestige",
        "audit",
        "concept" if is_generator else "face",
        *map(_flag, flags.items()),
    ]
    readme = _README.format(
        reference=report.case.reference,
        command=shlex.join(command),
        unlike=_UNLIKE * (not is_generator),
        warnings="".join(f"\n\nThe method warned: {warning}" for warning in report.warnings),
    )
    yield "README.txt", readme.encode()
    yield "report.json", report.as_json()
    yield from files


def _flags_and_files(report: AuditReport) -> tuple[dict[str, object], generators.Files]:
    case, model = report.case, report.candidate.model
    flags = {
        "before": f"before{model.suffix}",
        "after": f"after{model.suffix}",
        **({"base": f"base{model.suffix}"} if model.base_sha256 else {}),
        "people": "people.csv",
        "templates": "templates.json",
        "subject": case.person_id,
        "policy": report.content.policy,
        **{name: value for name, value in model.profile.items() if value is not None},
    }
    return flags, _face_files(report)


def _face_files(report: AuditReport) -> generators.Files:
    case, model = report.case, report.candidate.model
    yield f"before{model.suffix}", registry.read_weights(model.live)
    yield f"after{model.suffix}", registry.read_weights(report.candidate)
    if model.base_sha256:
        yield f"base{model.suffix}", registry.read_base(model)
    with vectors.open_store() as store:
        templates = recogniser_inputs.templates_in_use(store, case, model.id)
    yield "templates.json", json.dumps({p: t.tolist() for p, t in templates.items()}).encode()
    yield from _photos(report)


def _flag(item: tuple[str, object]) -> str:
    name, value = item
    if isinstance(value, list):
        value = ("x" if name == "size" else ",").join(map(str, value))
    return f"--{name}={value}"


def _photos(report: AuditReport) -> Iterator[tuple[str, bytes]]:
    case, rows = report.case, [("path", "person", "use")]
    trained = recogniser_inputs.trained_on(report.candidate.model.live)
    for photo in recogniser_inputs.photos_for(case):
        person = str(photo.person_id)
        if content := Vault(photo.person_id).find(photo.vault_name):
            rows.append(
                (f"photos/{photo.id}", person, _declared(Use(photo.use), trained.get(person)))
            )
            yield rows[-1][0], content
    taken = recogniser_inputs.Used.read(case, report.attempt).supplied
    for name, content in Evidence(case.id).photos().items():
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
