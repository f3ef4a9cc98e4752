"""What a request waits for, and who can do it."""

from dataclasses import dataclass, replace

from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.cases.deadlines import worded
from vestige.cases.holders import Holders
from vestige.cases.models import Case, State
from vestige.cases.traces import traces_of
from vestige.connectors.notes import Notes
from vestige.registry.models import Deployment
from vestige.workflow import batches
from vestige.workflow.casework import approval, closing, tasks
from vestige.workflow.lineage import new_keys


@dataclass(frozen=True)
class Next:
    title: str
    text: str
    button: str = ""
    route: str = ""
    # Unless it is whoever the state waits for.
    duty: Duty | None = None
    is_trouble: bool = False


def next_action(case: Case) -> Next | None:
    """None while a worker has it, or once it is closed."""
    if not (case.row.stage and (found := _next(case))):
        return None
    return replace(found, duty=found.duty or case.row.waits_for)


def _next(case: Case) -> Next | None:
    def at(name: str) -> str:
        return reverse(f"case-{name}", args=[case.id])

    def retry(title: str, text: str, button: str = "Try again") -> Next:
        return Next(title, text, button, at("retry"), Duty.CARRY_OUT, is_trouble=True)

    if case.hold and case.hold_until:
        text = f"{case.get_hold_display()}. Review it by {worded(case.hold_until)}."
        return Next("On legal hold", text, "Lift the hold", at("lift-hold"), Duty.HANDLE_REQUESTS)
    if case.has_failed:
        return retry("A step failed", case.jobs.latest("created_at").error)
    match case.state:
        case State.RECEIVED if not case.verified_at:
            text = "Nothing is erased, and nothing is told of what we hold, until that is done."
            return Next("Confirm who made the request", text, "Confirm identity", at("identity"))
        case State.RECEIVED if case.person_id:
            text = "Their record is found. Nothing has been deleted yet."
            return Next("Approve the erasure", text, "Review the plan", at("approve"))
        case State.RECEIVED if closing.originals(case).exists():
            text = "Their record is being dealt with under another request."
            return Next("This repeats an open request", text, "Close as duplicate", at("duplicate"))
        case State.RECEIVED if approval.needs_no_record(case):
            text = "No record of theirs is matched, so it is from the image generator alone."
            return Next("Approve the erasure", text, "Review the plan", at("approve"))
        case State.RECEIVED if traces_of(case).similar:
            text = "A record's identifier is spelt almost like their details. See if it is theirs."
            return Next("A similar record needs a look", text, "Compare them", at("identity"))
        case State.RECEIVED:
            text = "Try another identifier. If there is none, close it as no record found."
            return Next("No record is matched", text, "Try an identifier", at("identity"))
        case State.IN_REVIEW:
            return Next(
                "An auditor reviews the result",
                "An erased model has been made and tested. The live model stays as it is for now.",
                "Review the audit",
                case.reports.only("id").latest("created_at").get_absolute_url(),
            )
        case State.ACCEPTED if late := [
            c for c in batches.sharing(case) if not batches.is_ready(c)
        ]:
            names = ", ".join(map(str, late))
            text = f"Its audit is accepted. The same erased model must also pass for {names}."
            route = late[0].get_absolute_url()
            return Next("It waits for other requests", text, f"Open {late[0]}", route, Duty.REVIEW)
        case State.REJECTED:
            return retry("The auditor rejected this attempt", "The live model is unchanged.")
        case State.LOOKALIKE:
            text = "It turned up after the approval. Nothing more is destroyed until it is checked."
            return Next("Another record looks like them", text, "Check it", at("lookalikes"))
        case State.PENDING if case.pending_until and case.stores_finding:
            title = f"Erasure pending until {worded(case.pending_until)}"
            text = f"{case.stores_finding['summary']} The stores are scanned again on that day."
            return _confirmation(case, title, text) or retry(title, text, "Scan again now")
    return None


def _confirmation(case: Case, title: str, text: str) -> Next | None:
    """What somebody must hear from elsewhere before another scan is of any use."""
    if task := case.tasks.filter(done_at=None).order_by("system").first():
        route, officer = reverse("task", args=[task.id]), Duty.HANDLE_REQUESTS
        if Notes(task.id).undecided():
            return Next(
                f"Records in {task} may be theirs", task.cause, "Decide on them", route, officer
            )
        if tasks.has_connector(task):
            cause = task.cause or "It has yet to answer."
            text = f"{cause} Vestige keeps trying, and goes on by itself once it has confirmed."
            return Next(f"Waiting for {task}", text, "Check it by hand", route, officer, True)
        return Next(title, text, f"Erase them from {task}", route, Duty.CARRY_OUT)
    behind = Deployment.behind().filter(id__in=[each.id for each in Holders(case).deployments])
    if deployment := behind.first():
        route = reverse("deployment-confirm", args=[deployment.id])
        return Next(title, text, f"Confirm what {deployment} runs", route, Duty.TRACK_COPIES)
    for version in new_keys.kept().filter(id__in=case.reports.values("candidate")):
        if waiting := new_keys.waiting_for(version):
            route = reverse("key-confirm", args=[version.id])
            return Next(
                title, text, f"Confirm that {waiting[0]} has migrated", route, Duty.TRACK_COPIES
            )
    return None
