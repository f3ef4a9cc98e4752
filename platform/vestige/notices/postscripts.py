"""What has happened since a letter was written. It is worked out each time that one is read."""

import json

from django.utils import timezone

from vestige.cases.deadlines import worded
from vestige.cases.leads import has_record, leads_of
from vestige.cases.models import Case
from vestige.certificates.doubts import Standing, standing_of
from vestige.certificates.models import Certificate
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry


def on_finding_nothing(case: Case) -> list[str]:
    leads = leads_of(case)
    closing = Entry.objects.filter(case_id=case.id, action=Action.REQUEST_NOT_FOUND).last()
    ruled_out = json.loads(closing.details).get("ruled_out", 0) if closing else 0
    found = {
        "We now hold a record under your identifier.": has_record(case),
        "We have since learnt that one of our models was trained on you.": leads.trained,
        "We have since found photos of you in a training set.": leads.training_sets,
        "Something that we hold is spelt almost like your details.": len(leads.doubts) > ruled_out,
    }
    return [f"{news} Please ask us again to erase you." for news, is_so in found.items() if is_so]


def on_completion(case: Case) -> list[str]:
    certificate = Certificate.objects.get(case=case)
    return _on_certificate(certificate, standing_of(certificate))


def on_rebuilding(case: Case) -> list[str]:
    standing = standing_of(certificate := Certificate.objects.get(case=case))
    undone = "This no longer holds: a model that may have learnt from you is on record again."
    return [undone] * (not standing.is_rebuilt) + _on_certificate(certificate, standing)


def _on_certificate(certificate: Certificate, standing: Standing) -> list[str]:
    lines = [f"About your certificate: {doubt}" for doubt in standing.outcome.doubts]
    if certificate.revoked_at:
        day = worded(timezone.localdate(certificate.revoked_at))
        lines.insert(0, f"We revoked your certificate on {day}. Do not rely on it, or this letter.")
    return lines
