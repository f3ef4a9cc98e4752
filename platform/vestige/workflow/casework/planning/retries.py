"""Stop an erasure or an audit, and set a case going again."""

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.models import Case, Lookalike, State
from vestige.cases.plan import ErasureChoice
from vestige.core.forms import Line
from vestige.gallery.models import Person
from vestige.jobs.models import Job, Jobs
from vestige.kinds.catalogue import kind_of
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval, method_changes
from vestige.workflow.casework.planning.planner import unplanned_holder
from vestige.workflow.casework.systems import tasks
from vestige.workflow.moves import advance
from vestige.workflow.step import NOT_HELD, MethodChoice, StepForm, step


def _stoppable(case: Case) -> Jobs:
    """A deletion is not, since half of one helps nobody."""
    return Job.objects.filter(case=case, kind__in=Job.HEAVY, state__in=Job.ACTIVE)


@step(
    "stop",
    operation="stop_erasure",
    title="Stop the erasure or audit",
    button="Stop it",
    warning="Its work is lost, and the certificate counts the attempt. Their templates "
    "stay deleted, and the deadline keeps running.",
    done="It is stopped. Try again when you are ready.",
    needs=[(_stoppable, "No erasure or audit of this request is waiting or running.")],
    duty=Duty.CARRY_OUT,
    scope=Scope.RETRY_REQUESTS,
)
def cancel(case: Case, actor: User) -> None:
    """Its worker loses the lease, so it writes nothing more, and ends at its next step."""
    _stoppable(case).update(
        state=Job.State.FAILED, error="It was stopped by hand.", lease_token=None
    )
    case.has_failed = True
    case.log(Action.JOB_STOPPED, actor)


def _resumes_as(case: Case) -> State:
    return case.row.resumes_as or State(case.state)


class RetryForm(StepForm):
    folded = ("method",)
    method = Line(help_text="Default: the one that was last used.", required=False)

    def fit(self, case: Case) -> None:
        del self.fields["method"]
        if case.model and _resumes_as(case) == State.ERASING:
            kind, present = kind_of(case.model), case.plan.of(case.model_id).method
            choice = MethodChoice(kind.methods, present, kind.offered(case.model))
            self.fields["method"] = choice.for_an_officer()


@step(
    "retry",
    operation="retry_erasure",
    title="Try again",
    intro="The certificate counts every attempt.",
    button="Try again",
    form=RetryForm,
    needs=[
        (
            lambda case: case.row.resumes_as or (case.has_failed and case.approved_by_id),
            "There is nothing to try again.",
        ),
        NOT_HELD,
    ],
    duty=Duty.CARRY_OUT,
    scope=Scope.RETRY_REQUESTS,
    prepare=approval.check_lookalikes,
)
def retry(case: Case, actor: User, method: str = "") -> None:
    """Go on after a rejection, a failed job, a look-alike, or a scan that found something."""
    was_ruled_on = case.state == State.LOOKALIKE
    if method and case.model and _resumes_as(case) == State.ERASING:
        _change_method(case, case.model, method)
    if _has_outgrown_plan(case):
        # More of the person has turned up, which the plan and any candidate knew nothing of.
        method_changes.plan_again(case)
        tasks.start_over(case)
        tasks.add_standing(case)
    else:
        advance(case, _resumes_as(case))
    used = next(
        (each.method for each in case.plan.erasures if each.model_id == case.model_id), None
    )
    entry = case.log(Action.REQUEST_RETRIED, actor, method=used)
    if was_ruled_on:
        lookalikes.enter_rulings(case, entry)


def _change_method(case: Case, model: RegisteredModel, method: str) -> None:
    if method != (old := case.plan.of(model.id)).method:
        policy = kind_of(model).policy_after(old.policy, method)
        choice = ErasureChoice(model_id=model.id, policy=policy, method=method)
        new = kind_of(model).plan(case, model, choice)
        erasures = [new if each == old else each for each in case.plan.erasures]
        case.frozen_plan = case.plan.model_copy(update={"erasures": erasures}).model_dump(
            mode="json"
        )


def _has_outgrown_plan(case: Case) -> bool:
    if case.state == State.LOOKALIKE and any(map(_adds_to_them, case.lookalikes.all())):
        return True
    has_photos = Person.objects.filter(id=case.record_id, state=Person.State.SEALED).exists()
    return has_photos and unplanned_holder(case) is not None


def _adds_to_them(decision: Lookalike) -> bool:
    """Those that an approval has dealt with count too, since a new plan does no harm."""
    is_there = Person.objects.filter(id=decision.person_id).exists()
    if decision.is_whole:
        return is_there
    return bool(
        decision.their_photos()
        or decision.in_background
        or (decision.training_set and decision.ticked)
    )
