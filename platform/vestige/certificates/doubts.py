"""What the reader of a certificate should know, beside what it says."""

from django.conf import settings

from vestige.certificates.keys import Keys
from vestige.certificates.models import Certificate
from vestige.ledger.models import Entry
from vestige.registry.deployments import FOUND_LATE
from vestige.registry.lineage import LINK_RESTORED

_DOUBTS = {
    LINK_RESTORED: "The model was since trained anew, so its link to old templates may be back.",
    FOUND_LATE: "A copy of the model from before this erasure came to light after it was issued.",
}


def doubts(certificate: Certificate) -> list[str]:
    """What has happened since that its reader should know. None of it is personal."""
    since = Entry.objects.filter(case_id=certificate.case_id, action__in=_DOUBTS)
    found = [_DOUBTS[action] for action in sorted(set(since.values_list("action", flat=True)))]
    key = Keys(settings.HOME).find(certificate.content.signature.fingerprint)
    if key and key.revoked_at:
        found.append(
            "The key that signed it has been revoked, so the signature alone proves nothing. "
            "Rely only on a file with the SHA-256 that is on record here."
        )
    return found
