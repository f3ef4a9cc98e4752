"""What can be done to a request. Each goes through the form and the service of its page."""

from collections.abc import Mapping
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from unlearning.concept.contexts import Kind
from unlearning.concept.settings import DEFAULT_METHOD
from vestige.accounts.scopes import Scope
from vestige.api.inputs import Body, answers_of
from vestige.api.operations import Call, Routes
from vestige.api.resources.requests import CASE, case_for
from vestige.api.values import WHOLE, Base64, Day, Identifier, decoded, one_of
from vestige.cases.briefs import METHODS
from vestige.cases.evidence import MAX_PHOTOS
from vestige.cases.law import REFUSALS, Exemption, Proof
from vestige.certificates.models import Certificate
from vestige.workflow.casework import attachments, identity
from vestige.workflow.casework.generator_forms import MOST_LINES, POLICY_WORDING
from vestige.workflow.casework.steps import STEPS

routes = Routes("Steps of a request")
_LONGEST = 4000
RefusalGround = Annotated[str, one_of(REFUSALS)]


class Note(Body):
    note: str = Field(default="", max_length=_LONGEST)


class NoRecord(Note):
    similar_are_others: bool = Field(
        default=False, description="What is spelt almost like their details is not them."
    )


class Reason(Body):
    reason: str = Field(min_length=1, max_length=_LONGEST, description="The person will read it.")


class Verification(Note):
    proof: Proof
    identifier: Identifier | None = Field(default=None, description="Default: the request's own.")
    agent_is_authorised: bool = False
    restart_clock: bool = Field(default=False, description="It needs the scope `requests:handle`.")


class Assignment(Body):
    assignee: Annotated[int, WHOLE] | None = Field(description="An officer's id, or null.")


class Hold(Reason):
    ground: Exemption
    until: Day = Field(description="When to review it.")


class Refusal(Reason):
    ground: RefusalGround


class Duplicate(Body):
    original: UUID = Field(description="The request that stays open.")


class CertificateRevocation(Reason):
    ground: Certificate.Revocation


class Retry(Body):
    method: str | None = Field(default=None, description="Default: the one that was last used.")


class Naming(Body):
    generator: UUID = Field(description="The model's id.")
    concept: str = Field(min_length=1, max_length=200, description="The name that it draws under.")
    prompts: list[str] = Field(
        default=[], max_length=MOST_LINES, description="Descriptions without the name."
    )
    similar: list[str] = Field(
        default=[], max_length=MOST_LINES, description="What must stay, the most alike first."
    )
    kind: Annotated[str, one_of([kind.value for kind in Kind])] = "person"
    anchor: str = Field(default="", description="What is drawn instead. Default: by its kind.")
    policy: Annotated[str, one_of(POLICY_WORDING)] = "concept"
    method: Annotated[str, one_of(METHODS)] = DEFAULT_METHOD

    def as_form_data(self) -> dict[str, Any]:
        lines = {"prompts": "\n".join(self.prompts), "similar": "\n".join(self.similar)}
        return super().as_form_data() | lines


class Dropping(Body):
    generator: UUID
    note: str = Field(min_length=1, max_length=_LONGEST, description="Why.")


class NewTask(Note):
    system: str = Field(min_length=1, max_length=100)


class Comment(Body):
    text: str = Field(min_length=1, max_length=_LONGEST)


class NewAttachment(Body):
    name: str
    content: Base64


class SentPhotos(Body):
    photos: list[Base64] = Field(min_length=1, max_length=MAX_PHOTOS)


# Each step of the pages: the operation's name, and its body if it has one.
_BY_FORM: Mapping[str, tuple[str, type[Body] | None]] = {
    "generator": ("name_generator", Naming),
    "drop-generator": ("drop_generator", Dropping),
    "assign": ("assign_request", Assignment),
    "extend": ("extend_deadline", Reason),
    "restrict": ("restrict_use", Note),
    "lift-restriction": ("lift_restriction", Reason),
    "hold": ("place_hold", Hold),
    "lift-hold": ("lift_hold", Note),
    "acknowledge": ("acknowledge_request", None),
    "ask-proof": ("ask_for_proof", Reason),
    "ask-photos": ("ask_for_photos", None),
    "interim": ("send_interim_statement", None),
    "recipients": ("name_recipients", None),
    "refuse": ("refuse_request", Refusal),
    "not-found": ("close_as_not_found", NoRecord),
    "duplicate": ("close_as_duplicate", Duplicate),
    "withdraw": ("withdraw_request", Note),
    "revoke": ("revoke_certificate", CertificateRevocation),
    "stop": ("stop_erasure", None),
    "retry": ("retry_erasure", Retry),
    "task": ("add_task", NewTask),
    "comment": ("add_comment", Comment),
}
_SCOPES = {
    "withdraw": Scope.FILE_REQUESTS,
    "stop": Scope.RETRY_REQUESTS,
    "retry": Scope.RETRY_REQUESTS,
    "comment": Scope.COMMENTS,
}


@routes.post(f"{CASE}identity/", Scope.VERIFY_REQUESTS)
def verify_identity(call: Call, request_id: UUID, body: Verification) -> None:
    """Confirm who made the request"""
    if body.restart_clock:
        call.require(Scope.HANDLE_REQUESTS)
    case = case_for(call, request_id)
    case.check_may_speak_for(call.user)
    # A refusal would tell a key that may not look people up that their record was found.
    if case.verified_at and case.is_open and not call.may(Scope.READ_PEOPLE):
        return
    given = body.as_form_data()
    given.setdefault("identifier", case.file.details().identifier)
    identity.verify(actor=call.user, case_id=case.id, **given)


@routes.post(f"{CASE}photos/", Scope.FILE_REQUESTS)
def add_photos(call: Call, request_id: UUID, body: SentPhotos) -> None:
    """Add photos that the person sent, for the audit alone"""
    case = case_for(call, request_id)
    photos = [decoded(photo, f"Photo {n}") for n, photo in enumerate(body.photos, start=1)]
    attachments.add_photos(actor=call.user, case_id=case.id, photos=photos)


@routes.post(f"{CASE}attach/", Scope.HANDLE_REQUESTS)
def attach_file(call: Call, request_id: UUID, body: NewAttachment) -> None:
    """Attach a file"""
    case, content = case_for(call, request_id), decoded(body.content, "The file")
    attachments.attach(actor=call.user, case_id=case.id, name=body.name, content=content)


def _add(name: str, operation: str, shape: type[Body] | None) -> None:
    step = STEPS[name]

    def take(call: Call, request_id: UUID, given: Mapping[str, object]) -> None:
        step.check_offered(case := case_for(call, request_id))
        initial = step.form(case=case).initial
        answers = answers_of(step.form({**initial, **given}, case=case))
        step.act(actor=call.user, case_id=case.id, **answers)

    def without_body(call: Call, request_id: UUID) -> None:
        take(call, request_id, {})

    def with_body(call: Call, request_id: UUID, body: shape) -> None:  # type: ignore[valid-type]
        take(call, request_id, _given(body))

    scope = _SCOPES.get(name, Scope.HANDLE_REQUESTS)
    add = routes.post(f"{CASE}{name}/", scope, name=operation, summary=step.page.title)
    add(with_body if shape else without_body)


def _given(body: Body) -> dict[str, object]:
    """A null clears an assignment, and elsewhere means the default."""
    return body.model_dump() if isinstance(body, Assignment) else body.as_form_data()


for _name, _entry in _BY_FORM.items():
    _add(_name, *_entry)
