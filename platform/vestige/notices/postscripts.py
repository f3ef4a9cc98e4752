"""What has happened since a letter was written, and its reader must be told with it."""

import json

from django.utils import timezone

from vestige.cases.closing import has_record
from vestige.cases.deadlines import worded
from vestige.cases.models import ErasureRequest
from vestige.cases.traces import traces_of
from vestige.certificates.doubts import doubts
from vestige.certificates.models import Certificate
from vestige.ledger.models import Entry
from vestige.notices.models import Kind, Notice


def postscripts(notice: Notice) -> list[str]:
    """They are never stored: `Notice.letter` adds them each time that it is read."""
    match notice.kind:
        case Kind.COMPLETED:
            return _on_certificate(Certificate.objects.get(case=notice.case.dealt_with_under))
        case Kind.NOT_FOUND:
            return _on_finding_nothing(notice.case)
    return []


def _on_finding_nothing(case: ErasureRequest) -> list[str]:
    traces = traces_of(case)
    closing = Entry.objects.filter(case_id=case.id, action="request.not_found").last()
    ruled_out = json.loads(closing.details).get("ruled_out", 0) if closing else 0
    found = {
        "We now hold a record under your identifier.": has_record(case),
        "We have since learnt that one of our models was trained on you.": traces.trained,
        "Something that we hold is spelt almost like your details.": len(traces.doubts) > ruled_out,
    }
    return [f"{news} Please ask us again to erase you." for news, is_so in found.items() if is_so]


def _on_certificate(certificate: Certificate) -> list[str]:
    lines = [f"About your certificate: {doubt}" for doubt in doubts(certificate)]
    if certificate.revoked_at:
        day = worded(timezone.localdate(certificate.revoked_at))
        lines.insert(0, f"We revoked your certificate on {day}. Do not rely on it, or this letter.")
    return lines
