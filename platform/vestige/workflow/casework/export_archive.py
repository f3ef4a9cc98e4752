"""An audit's inputs as a ZIP for `vestige audit`. Enrolled people appear under random ids."""

import io
import shlex
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from unlearning.files import MEGABYTE
from vestige.kinds.base import Files
from vestige.kinds.catalogue import kind_of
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


def _files(report: AuditReport) -> Files:
    kind = kind_of(report.candidate.model)
    flags, files = kind.export(report)
    readme = _README.format(
        reference=report.case.reference,
        command=shlex.join(["vestige", "audit", kind.audit_command, *map(_flag, flags.items())]),
        unlike=kind.export_note,
        warnings="".join(f"\n\nThe method warned: {warning}" for warning in report.warnings),
    )
    yield "README.txt", readme.encode()
    yield "report.json", report.as_json()
    yield from files


def _flag(item: tuple[str, object]) -> str:
    name, value = item
    if isinstance(value, list):
        value = ("x" if name == "size" else ",").join(map(str, value))
    return f"--{name}={value}"
