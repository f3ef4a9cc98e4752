"""An outside auditor's signature on a certificate, and whether it counts.

It is judged whenever it is shown, as `vestige verify --trust-others` would judge it with the
roots in VESTIGE_AUDITOR_ROOTS. Only one that counts keeps another from taking its place.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from unlearning.files import MEGABYTE, read_input
from vestige.accounts.models import Duty, User
from vestige.certificates.models import Certificate
from vestige.core.errors import ConflictError, InputError, NotAllowedError, VestigeError
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.reviews.models import AuditExport
from vestige.reviews.services import has_repeated, is_outsider

UNVOUCHED = "No root that this installation trusts vouches for its key"


@dataclass(frozen=True)
class Countersignature:
    """`by` is whatever name its key claims. `flaw` says why it counts for nothing, if it does."""

    by: str
    flaw: str

    @property
    def counts(self) -> bool:
        return not self.flaw


def countersignature_of(certificate: Certificate) -> Countersignature | None:
    if not certificate.countersigned_sha256:
        return None
    try:
        found = judge(certificate.read(), auditor_roots())
    except VestigeError:
        return Countersignature("", "It cannot be checked here at present")
    added = Entry.objects.filter(
        case_id=certificate.case_id, action=Action.CERTIFICATE_COUNTERSIGNED
    ).last()
    if added and added.actor and not is_outsider(added.actor, certificate.case):
        return Countersignature(found.by, "It was added by this erasure's own reviewer")
    if added and added.actor and not has_repeated(added.actor, certificate.case):
        return Countersignature(
            found.by, "It was added by somebody who never had the audit's files"
        )
    return found


def waiting_for(user: User) -> list[Certificate]:
    """Those whose audits they have repeated, and that they have yet to countersign."""
    exported = AuditExport.objects.filter(auditor=user).values("report__case")
    unsigned = Certificate.objects.filter(case__in=exported, countersigned_sha256="")
    return [each for each in unsigned.select_related("case") if may_countersign(user, each)]


def may_countersign(user: User, certificate: Certificate) -> bool:
    try:
        check_may_countersign(user, certificate)
    except (NotAllowedError, ConflictError):
        return False
    return True


def check_may_countersign(actor: User, certificate: Certificate) -> None:
    actor.require(Duty.REVIEW)
    if not is_outsider(actor, certificate.case):
        raise NotAllowedError(
            "Whoever approved, ran or reviewed an erasure may not countersign it."
        )
    if not has_repeated(actor, certificate.case):
        raise NotAllowedError(
            "Only an auditor who downloaded its audit's export may countersign it."
        )
    present = countersignature_of(certificate)
    if certificate.revoked_at or (present and present.counts):
        raise ConflictError("This certificate is countersigned already, or revoked.")


def auditor_roots() -> bytes | None:
    if not settings.AUDITOR_ROOTS:
        return None
    return read_input(Path(settings.AUDITOR_ROOTS), what="auditors' trust root", limit=MEGABYTE)


# Anybody can open the public page, and checking a file is slow.
@lru_cache(maxsize=32)
def judge(pdf: bytes, roots: bytes | None) -> Countersignature:
    # Slow to import, and few certificates need it.
    from vestige.certificates.verifying import VerificationError, check, load_roots

    try:
        found = check(pdf, None, [] if roots is None else load_roots(roots)).countersignature
    except VerificationError as error:
        raise InputError(str(error)) from None
    if found is None:
        raise InputError("That file has no countersignature. Run 'vestige countersign'.")
    return Countersignature(found.by, "" if found.is_trusted else UNVOUCHED)
