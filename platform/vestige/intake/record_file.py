"""A table of people who are enrolled without photos: by identifier, or with templates."""

from dataclasses import dataclass
from pathlib import Path

from unlearning.face import manifest
from unlearning.face.template_text import parse_template
from unlearning.readers.tables import Layout, clean_identifier
from vestige.core.errors import InputError
from vestige.gallery.identifiers import checked_identifier
from vestige.intake.outcome import Remark, Remarks

_LAYOUT = Layout(
    columns={
        "person": manifest.LAYOUT.columns["person"],
        "site": ("site name", "location"),
        "template": ("embedding", "vector", "face template"),
    },
    required=("person",),
)


@dataclass(frozen=True)
class RecordRow:
    line: int
    person: str
    site: str
    template: list[float] | None


def read_records(
    content: bytes, path: Path, remarks: Remarks, encoding: str | None = None
) -> list[RecordRow]:
    """One bad row may mean that the others were misread, so then there are none."""
    if not (rows := _LAYOUT.parse(content, path, encoding)):
        raise InputError(f"{path} lists nobody.")
    records = []
    for row in rows:
        try:
            written = row.cells.get("template", "")
            records.append(
                RecordRow(
                    row.line,
                    checked_identifier(row.identifier("person")),
                    clean_identifier(row.cells.get("site", "")),
                    parse_template(written) if written else None,
                )
            )
        except InputError as error:
            remarks.errors.append(Remark(str(error), row.line))
    return [] if remarks.errors else records
