"""Write to the person about a request that stays as it is."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import Case, Channel, State
from vestige.core.forms import Text
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.handling.attachments import takes_files
from vestige.workflow.step import NOT_PURGED, TO_THE_PERSON, VERIFIED, Step, StepForm

_INTERIM_DAYS_AHEAD = 2
_SENDING: dict[str, Any] = {
    "button": "Send the notice",
    "warning": "The person is sent this notice.",
    "is_grave": False,
    "done": "The notice is written.",
}


class ProofRequestForm(StepForm):
    reason = Text(
        label="What should they send?",
        help_text=f"Ask only if in real doubt, and for no more than you need. {TO_THE_PERSON}",
    )


def _letter(name: str, kind: Kind, applies: Callable[[Case], object], **declaration: Any) -> Step:
    def write(case: Case, actor: User, reason: str = "") -> None:
        notify(case, kind, reason=reason, **outcomes.wording_for(case, kind))
        case.log(Action.NOTICE_WRITTEN, actor, kind=kind.value)

    needs = [NOT_PURGED, *[VERIFIED] * (not kind.is_neutral)]
    needs += [(applies, "That does not apply to this request as it now stands.")]
    return Step(act=write, name=name, needs=needs, notice=kind, **_SENDING, **declaration)


acknowledge = _letter(
    "acknowledge",
    Kind.ACKNOWLEDGEMENT,
    lambda case: (
        (case.state == State.RECEIVED or case.acknowledge_by)
        and not case.notices.standing().filter(kind=Kind.ACKNOWLEDGEMENT)
    ),
    operation="acknowledge_request",
    title="Acknowledge the request",
)
ask_for_proof = _letter(
    "ask-proof",
    Kind.PROOF_NEEDED,
    lambda case: not case.verified_at,
    operation="ask_for_proof",
    title="Ask for proof of identity",
    form=ProofRequestForm,
)
ask_for_photos = _letter(
    "ask-photos",
    Kind.PHOTOS_NEEDED,
    takes_files,
    operation="ask_for_photos",
    title="Ask for photos",
)
send_interim_statement = _letter(
    "interim",
    Kind.INTERIM,
    lambda case: case.approved_by_id,
    operation="send_interim_statement",
    title="Say where the erasure stands",
)
name_recipients = _letter(
    "recipients",
    Kind.RECIPIENTS,
    lambda case: case.person_id,
    operation="name_recipients",
    title="Name the recipients",
    may_be_closed=True,
)


def write_interim_statements() -> None:
    """Where the deadline is about to come before the certificate."""
    soon = timezone.localdate() + timedelta(days=_INTERIM_DAYS_AHEAD)
    written = Notice.objects.filter(case=OuterRef("id"), kind=Kind.INTERIM)
    late = Case.objects.open().filter(~Exists(written), due__lte=soon, joined_to=None)
    late = late.exclude(channel=Channel.RETENTION)
    for case_id in late.exclude(approved_by=None).values_list("id", flat=True):
        with transaction.atomic():
            if (case := Case.objects.locked(case_id)).is_open and late.filter(id=case_id).exists():
                notify(case, Kind.INTERIM, **outcomes.wording_for(case, Kind.INTERIM))
