"""Close a finished case, with a signed certificate unless something of the person is kept."""

import hashlib

from vestige.cases.models import Case, State
from vestige.certificates.issuer import signing_key
from vestige.certificates.models import Certificate
from vestige.certificates.outcome import Outcome
from vestige.certificates.rendering import render_pdf
from vestige.certificates.statement import Signature, Statement
from vestige.certificates.verifying import check
from vestige.core import file_storage
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.recovery import checkpoints
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.erasure.statements import statement_of
from vestige.workflow.moves import advance


class _OutdatedError(Exception):
    """What a statement says has changed since it was signed."""


def close(lease: Lease) -> None:
    """Signing can wait on a token or a timestamp, so no transaction is open meanwhile."""
    checkpoints.make_if_far_behind()
    closing.stop_clock(draft := Case.objects.get(id=lease.case.id))
    signed = None if outcomes.kept(draft) else sign(draft)
    try:
        with lease.ending():
            case = Case.objects.locked(draft.id)
            case.closed_at, case.purge_on = draft.closed_at, draft.purge_on
            _close(case, signed)
    except _OutdatedError:
        lease.put_off("Signing again, since the record has changed")


def _close(case: Case, signed: tuple[Statement, bytes] | None) -> None:
    case.save()
    case.joined.update(closed_at=case.closed_at)
    closing.wind_up(case)
    # The certificate names one day by which all of their details are gone.
    case.of_the_person().filter(purge_on__gt=case.purge_on).update(purge_on=case.purge_on)
    if signed:
        advance(case, State.CERTIFIED)
        _issue(case, *signed)
        outcome = Outcome(signed[0], signed[0].grade, is_to_the_person=True)
        kind, wording = Kind.COMPLETED, {"opinion": outcomes.opinion(outcome)}
    else:
        advance(case, State.PARTIAL)
        case.log(Action.REQUEST_PARTIAL)
        kind, wording = Kind.PARTIAL, {"kept": outcomes.listed(outcomes.kept(case))}
    notify(case, kind, **wording)


def sign(case: Case) -> tuple[Statement, bytes]:
    with signing_key() as (signatory, key):
        signature = Signature(
            key=key.origin,
            fingerprint=key.fingerprint,
            is_timestamped=signatory.stamper is not None,
            container_sha256=signatory.container_shape(),
        )
        statement = statement_of(case, signature)
        pdf = signatory.sign(render_pdf(statement))
    check(pdf, None)
    return statement, pdf


def _issue(case: Case, statement: Statement, pdf: bytes) -> None:
    sha256 = hashlib.sha256(pdf).hexdigest()
    # This takes the ledger's lock, so the record stands still from here to the commit.
    case.log(Action.CERTIFICATE_ISSUED, sha256=sha256, opinion=statement.opinion)
    # These speak of the moment of signing, and a busy gallery moves them all the time.
    momentary = {"issued_at", "ledger_sequence", "ledger_sha256", "search"}
    now = statement_of(case, statement.signature)
    if now.model_dump(exclude=momentary) != statement.model_dump(exclude=momentary):
        raise _OutdatedError
    certificate = Certificate.objects.create(
        case=case,
        opinion=statement.opinion,
        statement=statement.model_dump(mode="json"),
        sha256=sha256,
        issued_at=statement.issued_at,
    )
    file_storage.write(certificate.path, pdf)
