"""Add an outside auditor's signature to a certificate."""

import hashlib
from uuid import UUID

from unlearning.errors import InputError
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.certificates.countersignatures import (
    ADDED,
    UNVOUCHED,
    auditor_roots,
    check_may_countersign,
    judge,
)
from vestige.certificates.models import Certificate
from vestige.core import places
from vestige.core.errors import ConflictError
from vestige.workflow.moves import changing


def add(*, actor: User, case_id: UUID, pdf: bytes) -> None:
    """With no roots named it is taken unvouched, since a reader may have roots of their own."""
    with changing(case_id, may_be_closed=True) as case:
        check_may_countersign(actor, certificate := Certificate.objects.get(case=case))
        if not pdf.startswith(certificate.read_as_issued()):
            raise InputError("That file is not this certificate.")
        roots, sha256 = auditor_roots(), hashlib.sha256(pdf).hexdigest()
        if not judge(pdf, roots).counts and roots:
            raise InputError(
                f"{UNVOUCHED}, so it would count for nothing. "
                "Ask the operator to add your root to VESTIGE_AUDITOR_ROOTS."
            )
        if sha256 == certificate.countersigned_sha256:
            raise ConflictError("This certificate carries that countersignature already.")
        if certificate.countersigned_sha256:
            certificate.replaced_sha256s.append(certificate.countersigned_sha256)
        certificate.countersigned_sha256 = sha256
        certificate.save()
        places.write(certificate.path, pdf)
        record(case, ADDED, actor, sha256=sha256)
