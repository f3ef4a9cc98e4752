"""The pictures that an audit drew. They are the person's data, so they live in their vault."""

from collections.abc import Mapping

from pydantic import TypeAdapter

from audits.concept.report import Grid
from audits.face.report import DRAWINGS
from vestige.reviews.models import AuditReport

_GRIDS = TypeAdapter(dict[str, Grid])


def keep(report: AuditReport, faces: Mapping[str, bytes]) -> None:
    for when, picture in faces.items():
        report.case.vault.write(_name(report, when), picture)


def read(report: AuditReport) -> dict[str, bytes]:
    """Empty if none were drawn, or once they have been destroyed."""
    vault = report.case.vault
    return {when: png for when in DRAWINGS if (png := vault.find(_name(report, when)))}


def keep_grids(report: AuditReport, grids: dict[str, Grid]) -> None:
    report.case.vault.write(_name(report, "grids"), _GRIDS.dump_json(grids))


def read_grids(report: AuditReport) -> dict[str, Grid]:
    found = report.case.vault.find(_name(report, "grids"))
    return _GRIDS.validate_json(found) if found else {}


def _name(report: AuditReport, when: str) -> str:
    return f"reconstruction-{report.id}-{when}"
