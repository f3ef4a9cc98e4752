"""Write to the person about a request that stays as it is."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.changes import locked, record
from vestige.cases.models import Case
from vestige.cases.states import State
from vestige.core.forms import Text
from vestige.core.page import Page
from vestige.notices.letters import notify
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework import outcomes
from vestige.workflow.casework.attachments import takes_files
from vestige.workflow.step import (
    NOT_SHED,
    TO_THE_PERSON,
    Step,
    StepForm,
)

_INTERIM_DAYS_AHEAD = 2


class ProofRequestForm(StepForm):
    reason = Text(
        label="What should they send?",
        help_text=f"Ask only if in real doubt, and for no more than you need. {TO_THE_PERSON}",
    )


def _letter(
    name: str,
    operation: str,
    title: str,
    kind: Kind,
    applies: Callable[[Case], object],
    **options: Any,
) -> Step:
    def write(case: Case, actor: User, reason: str = "") -> None:
        notify(case, kind, reason=reason, **outcomes.wording_for(case, kind))
        record(case, "notice.written", actor, kind=kind.value)

    warning, done = "The person is sent this notice.", "The notice is written."
    page = Page(title, "Send the notice", warning=warning, is_grave=False, done=done)
    needs = [NOT_SHED, (applies, "That does not apply to this request as it now stands.")]
    return Step(write, name, operation, page, needs=needs, notice=kind, **options)


acknowledge = _letter(
    "acknowledge",
    "acknowledge_request",
    "Acknowledge the request",
    Kind.ACKNOWLEDGEMENT,
    lambda case: (
        (case.state == State.RECEIVED or case.acknowledge_by)
        and not case.notices.filter(kind=Kind.ACKNOWLEDGEMENT)
    ),
)
ask_for_proof = _letter(
    "ask-proof",
    "ask_for_proof",
    "Ask for proof of identity",
    Kind.PROOF_NEEDED,
    lambda case: not case.verified_at,
    form=ProofRequestForm,
)
ask_for_photos = _letter(
    "ask-photos",
    "ask_for_photos",
    "Ask for photos, for the audit",
    Kind.PHOTOS_NEEDED,
    lambda case: case.verified_at and (case.person_id or case.generator_ids) and takes_files(case),
)
send_interim_statement = _letter(
    "interim",
    "send_interim_statement",
    "Say where the erasure stands",
    Kind.INTERIM,
    lambda case: case.approved_by_id,
)
name_recipients = _letter(
    "recipients",
    "name_recipients",
    "Name the recipients",
    Kind.RECIPIENTS,
    lambda case: case.verified_at and case.person_id,
    may_be_closed=True,
)


def write_interim_statements() -> None:
    """Where the deadline is about to come before the certificate."""
    soon = timezone.localdate() + timedelta(days=_INTERIM_DAYS_AHEAD)
    written = Notice.objects.filter(case=OuterRef("id"), kind=Kind.INTERIM)
    late = Case.objects.open().filter(~Exists(written), due__lte=soon, joined_to=None)
    for case_id in late.exclude(approved_by=None).values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).is_open and late.filter(id=case_id).exists():
                notify(case, Kind.INTERIM, **outcomes.wording_for(case, Kind.INTERIM))
