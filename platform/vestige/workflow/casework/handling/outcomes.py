"""What was done, what is left and what is kept, in words for the person."""

from audits.findings import Finding, Result
from audits.stores import Place
from unlearning.methods import Grade, method_named
from vestige.cases.deadlines import worded
from vestige.cases.holders import Holders
from vestige.cases.law import Exemption
from vestige.cases.models import Case, State, Task
from vestige.certificates.outcome import Outcome
from vestige.certificates.stated_erasures import earned_grade
from vestige.certificates.statement import headline
from vestige.gallery.models import Person
from vestige.kinds.catalogue import kind_of
from vestige.notices.models import Kind
from vestige.organisation.models import FILE_STORES, OutsideSystem
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.reviews.models import AuditReport
from vestige.workflow.casework.systems.tasks import (
    CHECKPOINTS,
    IMPORTS,
    TRAINING_PHOTOS,
    is_of_training_photos,
    keeps_photos,
    recognising_systems,
    systems_for,
)

# What a scan has found, in words for the person.
_LEFT = {
    "photos of you, or files that came with your request": (
        *(Place.PHOTO_RECORDS, Place.VAULT, Place.REQUEST_FILES, Place.TRAINING_SETS),
    ),
    "the numbers by which your face is recognised, or other traces in our files": (
        *(Place.VECTORS, Place.VECTOR_FILES, Place.ANY_FILE),
    ),
    "files that were sent to us, and that may show you": (Place.UPLOADS,),
    "a model that may have learnt from you": (Place.WEIGHTS, Place.SHARDS, Place.DECODERS),
    "a key that could bring an old model or template back": (Place.BACKUP_KEYS, Place.NEW_KEYS),
    "backups from before the erasure": (Place.SNAPSHOTS,),
    "copies elsewhere of a model that may have learnt from you": (Place.DEPLOYMENTS,),
    "other systems that have yet to confirm that they hold nothing": (Place.OUTSIDE_SYSTEMS,),
    "an auditor's copy of our models and test photos": (Place.EXPORTS,),
}


def wording_for(case: Case, kind: Kind) -> dict[str, str]:
    if kind in (Kind.INTERIM, Kind.PENDING):
        return {"progress": _progress(case)}
    if kind is Kind.RESTRICTION:
        return {"systems": _still_recognising(case)}
    return {"recipients": recipients(case)} if kind is Kind.RECIPIENTS else {}


def kept(case: Case) -> list[str]:
    """Whatever an exception keeps from being erased. If there is any, there is no certificate."""
    tasks = case.tasks.filter(outcome=Task.Outcome.KEPT).order_by("system")
    parts = [(f"Your data in {task.system}", task.exemption) for task in tasks]
    if case.frozen_plan and case.plan.model_exemption:
        parts.append(("What our face model may have learnt from you", case.plan.model_exemption))
    return [f"{what}. Reason: {Exemption(why).label.lower()}." for what, why in parts]


def opinion(outcome: Outcome) -> str:
    is_qualified = outcome.statement.opinion == "qualified"
    tests = "Every test that our policy requires has passed."
    tests = "The auditor accepted the result only with an exception." if is_qualified else tests
    return f"{outcome.headline}. {tests}\n{listed([line.text for line in outcome.lines])}".strip()


def headline_after(report: AuditReport, *, with_exception: bool) -> str:
    """What the certificate will lead with, unless a model that is still to come does worse."""
    case, plan = report.case, report.case.plan
    reports = [report, *case.reports.accepted().exclude(id=report.id)]
    grades = [method_named(erasure.method).grade for erasure in plan.erasures]
    grades += [earned_grade(each.erasure["method"], each.content.findings) for each in reports]
    grades += [Grade.DECLARED] * bool(plan.replacements)
    holders = Holders(case)
    weights = [each.sha256 for each in plan.declarations]
    weights += [model.base_sha256 for model in holders.models if model.base_sha256]
    grades += [Grade.ADJUSTED for each in weights if holders.membership(each).is_only_adjusted]
    results = {f.result for each in reports for f in each.content.findings.values()}
    excepted = with_exception or any(each.review.is_exception for each in reports[1:])
    return headline(Grade.weakest(*grades), has_exceptions=excepted or Result.FAIL in results)


def recipients(case: Case) -> str:
    """Article 19. Whoever received a model or the templates is a recipient."""
    names = {*Deployment.objects.values_list("name", flat=True)}
    names |= {*case.tasks.exclude(outcome=Task.Outcome.NOTHING).values_list("system", flat=True)}
    if not case.frozen_plan:
        names |= set(systems_for(case))
    stores = OutsideSystem.objects.filter(way__in=FILE_STORES).values_list("name", flat=True)
    names -= {TRAINING_PHOTOS, CHECKPOINTS, IMPORTS, *stores}
    return listed(sorted(names)) or "Our records name no recipient."


def listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _still_recognising(case: Case) -> str:
    if not (systems := recognising_systems(case)):
        return "Our records name no other system that may recognise you."
    asked = "We are asking these other systems to stop too. Each may recognise you until it has:"
    return f"{asked}\n{listed(systems)}"


def _progress(case: Case) -> str:
    is_enrolled = Person.objects.filter(id=case.record_id, photos__isnull=False).exists()
    is_destroyed = not (is_enrolled or case.evidence.remains() or keeps_photos(case))
    is_released = case.reports.filter(candidate__state__in=ModelVersion.RELEASED).exists()
    plan, steps = case.plan, []
    if plan.has_record:
        steps.append(("Delete your templates from our own gallery", case.state != State.SEALING))
    models = RegisteredModel.objects.filter(id__in=plan.model_ids).order_by("name")
    steps += [(promise, is_released) for promise in sorted({kind_of(m).promise for m in models})]
    waiting = list(case.tasks.filter(done_at=None).order_by("system"))
    kept_in = case.tasks.filter(outcome=Task.Outcome.KEPT)
    is_destroyed &= not any(map(is_of_training_photos, (*waiting, *kept_in)))
    steps.append(("Destroy our copies of your photos", is_destroyed))
    steps += [
        (f"Erase you from {task}", False) for task in waiting if not is_of_training_photos(task)
    ]
    if plan.replacements and case.replace_by:
        held = {version.model_id for version in Holders(case).versions if version.state == "live"}
        steps.append(("Bar you from any further training", True))
        steps += [
            (
                f"Replace our face model “{each.name}” by {worded(case.replace_by)} with one that "
                "was trained without you",
                each.model_id not in held,
            )
            for each in plan.replacements
        ]
    lines = [f"{'Done' if is_done else 'Not yet done'}: {step}." for step, is_done in steps]
    if case.stores_finding:
        figures = Finding.model_validate(case.stores_finding).figures
        found = {place for place, figure in figures.items() if figure.value}
        left = (what for what, places in _LEFT.items() if found & set(places))
        lines += [f"Still there: {what}." for what in left]
    return listed([*lines, "Not yet done: Check that nothing is left."])
