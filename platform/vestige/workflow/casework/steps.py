"""Everything that can be done from a request's page: its form, its words and its service."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.core.files.uploadedfile import UploadedFile

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases import traces
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.core.page import Page
from vestige.notices.models import Kind
from vestige.workflow.casework import (
    approval,
    attachments,
    clocks,
    closing,
    forms,
    generators,
    holds,
    identity,
    retries,
    tasks,
)
from vestige.workflow.casework import revocation as certificates
from vestige.workflow.casework.correspondence import write
from vestige.workflow.casework.generator_forms import DroppingForm, NamingForm

_CLOSES = "This closes the request for good, and the person is told."
_IS_SENT = "The person is sent this notice."
_WRITTEN = "The notice is written."


@dataclass(frozen=True)
class Step:
    """`act` takes the actor, the case's id and the answers. `notice` is shown before it is sent.

    `is_offered` only tidies the page: each service makes its own checks.
    """

    page: Page
    form: type[forms.CaseForm]
    act: Callable[..., object]
    is_offered: Callable[[Case], object]
    notice: Kind | None = None
    duty: Duty = Duty.HANDLE_REQUESTS

    def check_offered(self, case: Case) -> None:
        if not self.is_offered(case):
            raise ConflictError(f"That does not apply to {case} as it now stands.")


def _is_live(case: Case) -> bool:
    return case.is_open and not case.joined_to_id


def _is_unapproved(case: Case) -> bool:
    return case.state == State.RECEIVED


def _is_matched(case: Case) -> bool:
    return _is_live(case) and bool(case.verified_at and case.person_id)


def _attach(*, actor: User, case_id: UUID, file: "UploadedFile[bytes]") -> None:
    attachments.attach(actor=actor, case_id=case_id, name=file.name or "", content=file.read())


def _letter(
    title: str,
    kind: Kind,
    is_offered: Callable[[Case], object],
    form: type[forms.CaseForm] = forms.CaseForm,
) -> Step:
    page = Page(title, button="Send the notice", warning=_IS_SENT, is_grave=False, done=_WRITTEN)
    return Step(page, form, partial(write, kind=kind), is_offered, kind)


CORRESPONDENCE = {
    "acknowledge": _letter(
        "Acknowledge the request",
        Kind.ACKNOWLEDGEMENT,
        lambda case: (
            _is_live(case)
            and (_is_unapproved(case) or case.acknowledge_by)
            and not case.notices.filter(kind=Kind.ACKNOWLEDGEMENT).exists()
        ),
    ),
    "ask-proof": _letter(
        "Ask for proof of identity",
        Kind.PROOF_NEEDED,
        lambda case: _is_unapproved(case) and not case.verified_at,
        forms.ProofRequestForm,
    ),
    "ask-photos": _letter(
        "Ask for photos, for the audit",
        Kind.PHOTOS_NEEDED,
        lambda case: (
            (_is_matched(case) or (case.verified_at and case.generator_ids))
            and attachments.takes_files(case)
        ),
    ),
    "interim": _letter(
        "Say where the erasure stands",
        Kind.INTERIM,
        lambda case: _is_live(case) and case.approved_by_id,
    ),
    "recipients": _letter(
        "Name the recipients",
        Kind.RECIPIENTS,
        lambda case: case.verified_at and case.person_id and not case.is_shed,
    ),
}

HANDLING = {
    "identity": Step(
        Page(
            "Confirm who made the request",
            intro="A code by email shows only that they can read that mailbox.",
            button="Confirm",
            done="Their identity is confirmed.",
        ),
        forms.IdentityForm,
        identity.verify,
        identity.can_verify,
    ),
    "generator": Step(
        Page(
            "Name an image generator",
            intro="The audit judges its pictures against their photos, so add some if they have "
            "no record. After the approval you can only add lines here.",
            button="Save",
            done="Saved.",
        ),
        NamingForm,
        generators.name,
        lambda case: generators.nameable(case).exists(),
    ),
    "drop-generator": Step(
        Page(
            "Leave an image generator out",
            intro="The certificate will say that it was not changed or tested.",
            button="Leave it out",
            done="It is no longer named.",
        ),
        DroppingForm,
        generators.drop,
        lambda case: _is_unapproved(case) and case.generator_ids,
    ),
    "stop": Step(
        Page(
            "Stop the erasure or audit",
            button="Stop it",
            warning="Its work is lost, and the certificate counts the attempt. Their templates "
            "stay deleted, and the deadline keeps running.",
            done="It is stopped. Try again when you are ready.",
        ),
        forms.CaseForm,
        retries.cancel,
        retries.can_cancel,
        duty=Duty.CARRY_OUT,
    ),
    "assign": Step(
        Page("Assign it", button="Assign", done="Assigned."),
        forms.CaseAssignmentForm,
        approval.assign,
        _is_live,
    ),
    "extend": Step(
        Page(
            "Extend the deadline",
            button="Extend and tell them",
            warning="You can extend once. It counts when this notice has gone out in time.",
            is_grave=False,
            done="The deadline moves once the notice has gone out.",
        ),
        forms.ReasonForm,
        clocks.extend,
        lambda case: _is_live(case) and clocks.can_extend(case),
        Kind.EXTENSION,
    ),
    "restrict": Step(
        Page(
            "Restrict the use of their data",
            button="Restrict",
            warning="They are no longer recognised here. Tell your outside systems yourself.",
            done="Their data is only stored from now on.",
        ),
        forms.NoteForm,
        holds.restrict,
        lambda case: _is_matched(case) and _is_unapproved(case) and not case.is_restricted,
        Kind.RESTRICTION,
    ),
    "lift-restriction": Step(
        Page(
            "Lift the restriction",
            button="Tell them, then lift it",
            warning="It is lifted when this notice has gone out.",
            done=_WRITTEN,
        ),
        forms.ReasonForm,
        holds.announce_lifting,
        lambda case: case.is_restricted,
        Kind.RESTRICTION_LIFTING,
    ),
    "hold": Step(
        Page(
            "Place a legal hold",
            button="Hold",
            warning="Nothing more is erased until you lift it. The deadline keeps running.",
            done="The request is on hold.",
        ),
        forms.HoldForm,
        holds.place_hold,
        lambda case: _is_matched(case) and attachments.takes_files(case),
        Kind.HOLD,
    ),
    "lift-hold": Step(
        Page(
            "Lift the legal hold",
            button="Lift the hold",
            warning="An approved erasure goes on at once, and cannot be undone.",
            done="The hold is lifted.",
        ),
        forms.NoteForm,
        holds.lift_hold,
        lambda case: case.hold,
        Kind.HOLD_LIFTED,
    ),
}

ENDINGS = {
    "refuse": Step(
        Page("Refuse the request", button="Refuse", warning=_CLOSES, done="Refused."),
        forms.RefusalForm,
        closing.refuse,
        _is_unapproved,
        Kind.REFUSAL,
    ),
    "not-found": Step(
        Page(
            "Close it: no record found",
            intro="Look in your other systems first. Vestige does not search by face here.",
            button="Close the request",
            warning=_CLOSES,
            done="Closed.",
        ),
        forms.NotFoundForm,
        closing.close_as_not_found,
        lambda case: (
            _is_unapproved(case)
            and case.verified_at
            and not (case.generator_ids or traces.has_record(case))
        ),
        Kind.NOT_FOUND,
    ),
    "duplicate": Step(
        Page(
            "Close it as a duplicate", button="Close the request", warning=_CLOSES, done="Closed."
        ),
        forms.DuplicateForm,
        closing.close_as_duplicate,
        lambda case: _is_unapproved(case) and closing.originals(case).exists(),
        Kind.DUPLICATE,
    ),
    "withdraw": Step(
        Page("Record a withdrawal", button="Close the request", warning=_CLOSES, done="Withdrawn."),
        forms.NoteForm,
        closing.withdraw,
        _is_unapproved,
        Kind.WITHDRAWAL,
    ),
    "revoke": Step(
        Page(
            "Revoke the certificate",
            button="Revoke",
            warning="This is final. Its public page will say that it must not be relied on.",
            done="The certificate is revoked.",
        ),
        forms.RevocationForm,
        certificates.revoke,
        lambda case: case.state == State.CERTIFIED and not case.certificate.revoked_at,
        Kind.REVOKED,
    ),
}

# The page links to these from their own sections.
_ELSEWHERE = {
    "retry": Step(
        Page("Try again", intro="The certificate counts every attempt.", button="Try again"),
        forms.RetryForm,
        approval.retry,
        approval.can_retry,
        duty=Duty.CARRY_OUT,
    ),
    "task": Step(
        Page(
            "Add a task for an outside system",
            intro="No certificate is issued until it is done.",
            button="Add the task",
        ),
        forms.NewTaskForm,
        tasks.add,
        lambda case: _is_live(case) and case.state != State.FINALISING,
    ),
    "comment": Step(
        Page("Add a comment", button="Add the comment"),
        forms.CommentForm,
        attachments.comment,
        lambda case: not case.is_shed,
        duty=Duty.COMMENT,
    ),
    "attach": Step(
        Page("Attach a file", button="Attach"),
        forms.AttachmentForm,
        _attach,
        attachments.takes_files,
    ),
    "photos": Step(
        Page("Add photos that the person sent", button="Add the photos"),
        forms.PhotosForm,
        attachments.add_photos,
        attachments.takes_files,
    ),
}

MENU = {"Handle": HANDLING, "Write to the person": CORRESPONDENCE, "Close": ENDINGS}
STEPS = HANDLING | CORRESPONDENCE | ENDINGS | _ELSEWHERE
