"""The faces that an audit drew. They are the person's data, so they live in their vault."""

from collections.abc import Mapping

from vestige.gallery.vault import Vault
from vestige.reviews.models import AuditReport


def keep(report: AuditReport, faces: Mapping[str, bytes]) -> None:
    for when, picture in faces.items():
        Vault(report.case.record_id).write(_name(report, when), picture)


def read(report: AuditReport) -> dict[str, bytes]:
    """Empty if none were drawn, or once they have been destroyed."""
    vault = Vault(report.case.record_id)
    return {when: png for when in ("before", "after") if (png := vault.find(_name(report, when)))}


def _name(report: AuditReport, when: str) -> str:
    return f"reconstruction-{report.id}-{when}"
