"""What a request waits for, and who can do it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from django.urls import reverse
from django.utils import timezone

from vestige.accounts.models import Duty
from vestige.cases.deadlines import worded
from vestige.cases.discovery import discover, unsearched_photos
from vestige.cases.holders import Holders
from vestige.cases.leads import has_record, leads_of
from vestige.cases.models import Case, State
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError
from vestige.registry.models import Deployment
from vestige.reviews.models import Review
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.sets import TrainingSet
from vestige.workflow import batches
from vestige.workflow.casework.endings import duplicates, nothing_held
from vestige.workflow.casework.matching import lookalikes, search, wrong_person
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.systems import tasks
from vestige.workflow.registry import new_keys, releases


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
    if case.state == State.RECEIVED and (last := case.jobs.last()):
        if last.is_active:
            return None
        if case.has_failed:
            return Next(
                "The search failed", last.error, "Look again", at("search"), is_trouble=True
            )
    if case.has_failed:
        return retry("A step failed", case.jobs.latest("created_at").error)
    match case.state:
        case State.RECEIVED:
            return _before_approval(case, at)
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
            rejection = Review.objects.filter(report__case=case, decision="reject").last()
            reason = f" The reason was: “{rejection.reason}”" if rejection else ""
            other = "To erase them in another way, change it under Actions."
            return retry(
                "The auditor rejected this attempt", f"The live model is unchanged.{reason} {other}"
            )
        case State.LOOKALIKE:
            text = "It turned up after the approval. Nothing more is destroyed until it is checked."
            return Next("Another record looks like them", text, "Check it", at("lookalikes"))
        case State.PENDING if case.pending_until and case.stores_finding:
            title = f"Erasure pending until {worded(case.pending_until)}"
            text = f"{case.stores_finding['summary']} The stores are scanned again on that day."
            return _confirmation(case, title, text) or retry(title, text, "Scan again now")
    return None


def _before_approval(case: Case, at: Callable[[str], str]) -> Next:
    if not case.verified_at:
        text = "Nothing is erased, and nothing is told of what we hold, until that is done."
        return Next("Confirm who made the request", text, "Confirm identity", at("identity"))
    if not case.person_id and unsearched_photos(case):
        text = "No record is matched to their details, and they have sent a photo."
        return Next("Search with their photo", text, "Look for them", at("search"))
    if not case.person_id and _has_faces_to_decide(case):
        text = "Their photo is like somebody's that we hold. Nothing is deleted yet."
        return Next("The search found a face", text, "Compare them", at("lookalikes"))
    if (doubt := wrong_person.photo_doubt(case)) == wrong_person.UNCOMPARED:
        return Next("Search with their photo", doubt, "Look for them", at("search"))
    if doubt:
        title = "This may be somebody else's record"
        return Next(title, doubt, "Compare them", at("same-face"), is_trouble=True)
    if case.person_id:
        text = "Their record is found. Nothing has been deleted yet."
        return Next("Approve the erasure", text, "Review the plan", at("approve"))
    if duplicates.originals(case):
        text = "Another open request gives the same details. Merging costs the person nothing."
        return Next("This repeats an open request", text, "Compare the two", at("duplicate"))
    if holder := duplicates.alike(case).exclude(pseudonym="").first():
        text = duplicates.obstacle(case, holder.dealt_with_under)
        route = holder.get_absolute_url()
        return Next(f"{holder} has their record", text, f"Open {holder}", route)
    if has_record(case):
        text = (
            "It is not matched to this request. A site's system cannot vouch for somebody at "
            "another site, so check that the record is theirs."
            if case.filed_by and case.filed_by.site
            else "It is not matched to this request. Check that it is theirs."
        )
        return Next("A record has their identifier", text, "Confirm identity", at("identity"))
    if approval.needs_no_record(case):
        text = "No record of theirs is matched, so it is from the image generator alone."
        return Next("Approve the erasure", text, "Review the plan", at("approve"))
    if not (leads := leads_of(case)).are_theirs and (
        certificate := nothing_held.certificate_before(case)
    ):
        text = f"The certificate of {certificate.case} stands, and they have no new record."
        return Next("They were erased before", text, "Answer with it", at("erased-before"))
    if leads.training_sets:
        text = f"They are not enrolled here, but are in {', '.join(leads.training_sets)}."
        return Next("A training set has them", text, "Look for them", at("search"))
    if leads.similar:
        text = "A record's identifier is spelt almost like their details. See if it is theirs."
        return Next("A similar record needs a look", text, "Compare them", at("identity"))
    if case.claimed and not search.has_looked(case):
        text = "They are not enrolled here, but a training set or another system may have them."
        return Next("No record is matched", text, "Look for them", at("search"))
    text = "Try another identifier, or ask for a photo. Or close it as no record found."
    return Next("No record is matched", text, "Try an identifier", at("identity"))


def _has_faces_to_decide(case: Case) -> bool:
    with suppress(ConflictError):
        return lookalikes.can_decide(case) and bool(discover(case).undecided)
    return False


def _confirmation(case: Case, title: str, text: str) -> Next | None:
    """What somebody must hear from elsewhere before another scan is of any use."""
    if task := case.tasks.filter(done_at=None).order_by("system").first():
        route, officer = reverse("task", args=[task.id]), Duty.HANDLE_REQUESTS
        if Notes(task.id).undecided():
            route += "?decide" * bool(TrainingSet.named(task.system))
            return Next(
                f"Records in {task} may be theirs", task.cause, "Decide on them", route, officer
            )
        if TrainingSet.named(task.system) or CheckpointFolder.named(task.system):
            text = f"{task.cause} Vestige then goes on by itself."
            return Next(f"Waiting for {task}", text, "See the files", route, Duty.CARRY_OUT)
        if tasks.has_connector(task):
            cause = task.cause or "It has yet to answer."
            text = f"{cause} Vestige keeps trying, and goes on by itself once it has confirmed."
            return Next(f"Waiting for {task}", text, "Check it by hand", route, officer, True)
        return Next(title, text, f"Erase them from {task}", route, Duty.CARRY_OUT)
    holders = Holders(case)
    for version in (each for each in holders.versions if case.replace_by and each.state == "live"):
        assert case.replace_by is not None
        is_late = case.replace_by < timezone.localdate()
        text = f"They were told that it would be replaced by {worded(case.replace_by)}."
        text += " That day has passed. Give them a new one, under Actions." * is_late
        route = reverse("model-admit", args=[version.model_id])
        title = f"Waiting for {version.model} to be replaced"
        return Next(title, text, "Admit a new version", route, Duty.MANAGE_MODELS, is_late)
    behind = Deployment.behind().filter(id__in=[each.id for each in holders.deployments])
    if deployment := behind.first():
        if day := releases.offered_on(model := deployment.version.model):
            text = f"Deployments of {model} are offered the erased version on {worded(day)}."
            route = f"{model.get_absolute_url()}#deployments"
            return Next("Waiting for the next release", text, "See them", route, Duty.TRACK_COPIES)
        if not (live := model.live).sha256_of(deployment.build):
            text = f"{deployment} runs the build {deployment.build}, which {live} has yet to get."
            route = reverse("version-build", args=[live.id])
            return Next("Waiting for a build", text, "Attach it", route, Duty.MANAGE_MODELS)
        route = reverse("deployment-confirm", args=[deployment.id])
        return Next(title, text, f"Confirm what {deployment} runs", route, Duty.TRACK_COPIES)
    for version in new_keys.kept().filter(id__in=case.reports.values("candidate")):
        if waiting := new_keys.waiting_for(version):
            route = reverse("key-confirm", args=[version.id])
            return Next(
                title, text, f"Confirm that {waiting[0]} has migrated", route, Duty.TRACK_COPIES
            )
    return None
