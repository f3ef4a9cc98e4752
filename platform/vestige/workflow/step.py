"""A step that somebody takes on a case. Its page, operation and bulk action all come from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID

from django.db import transaction
from pydantic import BaseModel

from unlearning.methods import Methods
from vestige.accounts.models import Duty, Scope, User
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice, Form, Page, Text
from vestige.jobs.models import Job
from vestige.notices.models import OUTCOMES, Kind
from vestige.workflow.moves import changing

# What must be so, and what to say if it is not.
Rule = tuple[Callable[[Case], object], str]

UNAPPROVED: Rule = (
    lambda case: case.state == State.RECEIVED,
    "The erasure has begun, and cannot be undone.",
)
VERIFIED: Rule = (lambda case: case.verified_at, "Confirm who made the request first.")
MATCHED: Rule = (lambda case: case.person_id, "This request has not been matched to a record.")
NOT_HELD: Rule = (lambda case: not case.hold, "This request is on legal hold. Lift the hold first.")
NOT_SEARCHING: Rule = (
    lambda case: not case.jobs.filter(kind=Job.Kind.SEARCH, state__in=Job.ACTIVE).exists(),
    "A search for them is under way. Wait until it has ended.",
)
NOT_PURGED: Rule = (
    lambda case: not case.is_purged,
    "The person's details have been purged from this request.",
)
TO_THE_PERSON = "The person will read this."


class StepForm(Form):
    """The API's body has the fields that the class declares."""

    def __init__(self, *args: Any, case: Case | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.case = case
        if case:
            self.fit(case)

    def fit(self, case: Case) -> None:
        """Leave out what does not apply to this case."""


class NoteForm(StepForm):
    note = Text(label="Note for the record", required=False, rows=2)


class ReasonForm(StepForm):
    reason = Text(help_text=TO_THE_PERSON)


class MethodChoice(Choice):
    def __init__(
        self, methods: Methods[BaseModel], present: str, offered: Mapping[str, str] | None = None
    ) -> None:
        names = {method.name: method.name for method in methods if method.serves_requests}
        super().__init__(label="Erasure method", choices=names, initial=present)
        self._offered = {present: present} | dict(offered or methods.offered)

    def for_an_officer(self) -> Self:
        """A page shows the few that make sense. A program may still name any."""
        self.widget.choices = list(self._offered.items())
        return self


@dataclass(frozen=True)
class Bulk:
    """`effect` says what would happen to one case. It `asks` some fields, and fixes `answers`."""

    name: str
    title: str
    warning: str
    effect: Callable[[Case], str]
    asks: Sequence[str] = ()
    answers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Step(Page):
    """`name` ends its addresses, and `operation` is its id in the API, if that is not `act`'s name.

    `act` takes the locked case, the actor and the answers. `prepare` takes the case and the
    answers, and does first whatever is too slow for a lock. `notice` is shown before it is sent,
    and so are the sentences in which `effects` says whom else a step on that case touches.
    """

    do_not_call_in_templates = True

    act: Callable[..., object]
    name: str
    operation: str = ""
    form: type[StepForm] = StepForm
    needs: Sequence[Rule] = ()
    may_be_closed: bool = False
    duty: Duty = Duty.HANDLE_REQUESTS
    scope: Scope = Scope.HANDLE_REQUESTS
    notice: Kind | None = None
    prepare: Callable[..., object] | None = None
    effects: Callable[[Case], Sequence[str]] = lambda _: ()
    bulk: Bulk | None = None

    def __call__(self, *, actor: User | None, case_id: UUID, **answers: Any) -> Case:
        """The actor is None for the person themselves."""
        if actor:
            actor.require(self.duty)
        if self.prepare:
            self.check(case := Case.objects.get(id=case_id), actor)
            self.prepare(case, **answers)
        with transaction.atomic():
            # A job's row before its case's, as a worker takes them.
            list(Job.objects.select_for_update().filter(case=case_id, state__in=Job.ACTIVE))
            with changing(case_id, may_be_closed=True) as case:
                self.check(case, actor)
                self.act(case, actor, **answers)
        return case

    def check(self, case: Case, actor: User | None = None) -> None:
        case.check_may_speak_for(actor)
        if not self.may_be_closed:
            case.check_open()
        if case.is_retention and self.needs_sender:
            raise ConflictError("Nobody asked for this erasure, so there is nobody to write to.")
        for holds, otherwise in self.needs:
            if not holds(case):
                raise ConflictError(otherwise)

    @property
    def needs_sender(self) -> bool:
        """It is a letter, or takes effect through one."""
        return self.notice not in (
            None,
            Kind.HOLD,
            Kind.HOLD_LIFTED,
            Kind.NEW_DAY,
            *OUTCOMES,
            Kind.REVOKED,
        )

    def is_open(self, case: Case) -> bool:
        try:
            self.check(case)
        except ConflictError:
            return False
        return True


def step(name: str, **declaration: Any) -> Callable[[Callable[..., object]], Step]:
    """Make a function the `act` of a `Step`."""
    return lambda act: Step(act=act, name=name, **declaration)
