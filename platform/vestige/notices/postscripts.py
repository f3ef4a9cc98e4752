"""What has happened since a letter was written, and its reader must be told with it."""

from django.utils import timezone

from vestige.cases.deadlines import worded
from vestige.certificates.doubts import doubts
from vestige.certificates.models import Certificate
from vestige.notices.models import Kind, Notice


def postscripts(notice: Notice) -> list[str]:
    """They are never stored: `Notice.letter` adds them each time that it is read."""
    if notice.kind != Kind.COMPLETED:
        return []
    certificate = Certificate.objects.get(case_id=notice.case.joined_to_id or notice.case_id)
    lines = [f"About your certificate: {doubt}" for doubt in doubts(certificate)]
    if certificate.revoked_at:
        day = worded(timezone.localdate(certificate.revoked_at))
        lines.insert(0, f"We revoked your certificate on {day}. Do not rely on it, or this letter.")
    return lines
