"""Give a case to an officer."""

from django import forms

from vestige.accounts.models import Duty, Role, User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.ledger.actions import Action
from vestige.workflow.step import Bulk, StepForm, step


class AssignmentForm(StepForm):
    assignee = forms.ModelChoiceField(
        User.objects.filter(role=Role.DPO, is_active=True).order_by("username"),
        label="Officer",
        empty_label="Nobody in particular",
        required=False,
    )

    def fit(self, case: Case) -> None:
        self.initial["assignee"] = case.assignee_id


@step(
    "assign",
    operation="assign_request",
    title="Assign it",
    button="Assign",
    done="Assigned.",
    form=AssignmentForm,
    bulk=Bulk("assign", "Assign", "", lambda case: "Assigned.", ["assignee"]),
)
def assign(case: Case, actor: User, assignee: User | None) -> None:
    if assignee and not assignee.may(Duty.HANDLE_REQUESTS):
        raise ConflictError("Only a data protection officer can be given a request.")
    case.assignee = assignee
    case.log(Action.REQUEST_ASSIGNED, actor, to=assignee.pk if assignee else None)
