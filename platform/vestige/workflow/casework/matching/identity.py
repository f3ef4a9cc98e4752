"""Confirm who is asking. A mailed code shows only that they can read a mailbox."""

from django import forms
from django.utils import timezone

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.law import Proof
from vestige.cases.leads import leads_of
from vestige.cases.models import Case, State
from vestige.core.errors import InputError
from vestige.core.forms import Choice, Line
from vestige.gallery.identifiers import MAX_LENGTH, checked_identifier
from vestige.gallery.sites import may_vouch_for
from vestige.ledger.actions import Action
from vestige.notices.models import Kind
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.handling import clocks
from vestige.workflow.casework.matching import records
from vestige.workflow.step import NoteForm, step


class IdentityForm(NoteForm):
    field_order = ["identifier", "proof", "agent_is_authorised", "restart_clock"]
    identifier = Line(
        label="Their identifier in our records",
        help_text="You confirm that it is this person's own.",
        max_length=MAX_LENGTH,
        required=False,
    )
    proof = Choice(label="How do you know that it is them?", choices=Proof)
    agent_is_authorised = forms.BooleanField(
        label="I have seen that the agent has the person's authority"
    )
    restart_clock = forms.BooleanField(
        label="Count the time allowed from today, because we had to wait for proof",
        help_text="In the EU this is contested. It goes on the record.",
        required=False,
    )

    def fit(self, case: Case) -> None:
        self.initial["identifier"] = case.file.details().identifier
        if not case.person_id and (similar := ", ".join(leads_of(case).similar)):
            self.fields["identifier"].help_text += f" Similar ones on record: {similar}."
        for name, applies in (
            ("identifier", not case.person_id),
            ("agent_is_authorised", case.by_agent),
            ("restart_clock", clocks.can_restart(case)),
        ):
            if not applies:
                del self.fields[name]


@step(
    "identity",
    operation="verify_identity",
    title="Confirm who made the request",
    intro="A code by email shows only that they can read that mailbox.",
    button="Confirm",
    done="Their identity is confirmed.",
    form=IdentityForm,
    # Until a record is matched, another identifier may be tried.
    needs=[
        (
            lambda case: case.state == State.RECEIVED and not (case.verified_at and case.person_id),
            "Their identity has already been confirmed.",
        )
    ],
    duty=Duty.FILE_REQUESTS,
    scope=Scope.VERIFY_REQUESTS,
)
def verify(
    case: Case,
    actor: User,
    proof: str,
    identifier: str = "",
    agent_is_authorised: bool = False,
    restart_clock: bool = False,
    note: str = "",
) -> None:
    """The requester is, or acts for, whoever has that identifier. Their record is then matched."""
    if case.by_agent and not agent_is_authorised:
        raise InputError("Confirm that the agent has the person's authority.")
    if restart_clock:
        actor.require(Duty.HANDLE_REQUESTS)
        clocks.restart(case, actor)
    case.verified_at, case.proof = timezone.now(), proof
    case.notices.filter(kind=Kind.PROOF_NEEDED).lapse()
    if identifier and not case.person_id:
        records.claim(case, identifier := checked_identifier(identifier))
        if (person := find_person(identifier)) and may_vouch_for(actor, person):
            records.match(case, person)
    case.log(Action.IDENTITY_CONFIRMED, actor, note=note, proof=proof)
