"""What was done, what is left and what is kept, in words for the person."""

from audits.findings import Finding, Result
from vestige.cases.deadlines import worded
from vestige.cases.holders import Holders
from vestige.cases.law import Exemption
from vestige.cases.models import Case, State, Task
from vestige.certificates.statement import Statement
from vestige.gallery.models import Person
from vestige.kinds.catalogue import kind_of
from vestige.notices.models import Kind
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.tasks import TRAINING_PHOTOS, keeps_photos, systems_for

_FAILED, _UNCONFIRMED = "This claim failed its test", "This claim could not be confirmed"


def wording_for(case: Case, kind: Kind) -> dict[str, str]:
    if kind in (Kind.INTERIM, Kind.PENDING):
        return {"progress": _progress(case)}
    return {"recipients": recipients(case)} if kind is Kind.RECIPIENTS else {}


def kept(case: Case) -> list[str]:
    """Whatever an exception keeps from being erased. If there is any, there is no certificate."""
    tasks = case.tasks.filter(outcome=Task.Outcome.KEPT).order_by("system")
    parts = [(f"Your data in {task.system}", task.exemption) for task in tasks]
    if case.frozen_plan and case.plan.model_exemption:
        parts.append(("What our face model may have learnt from you", case.plan.model_exemption))
    return [f"{what}. Reason: {Exemption(why).label.lower()}." for what, why in parts]


def opinion(statement: Statement) -> str:
    if statement.opinion == "unqualified":
        declared = " That a replaced model never learnt from you is declared, and was not tested."
        passed = "Every test that our policy requires has passed." + declared * bool(
            statement.replaced
        )
        failed = [f"{_FAILED}{row.scope}: {row.claim}" for row in statement.failed]
        return f"{passed} But not every other test did.\n{listed(failed)}" if failed else passed
    unshown = [
        f"{_FAILED if row.finding.result is Result.FAIL else _UNCONFIRMED}{row.scope}: {row.claim}"
        for row in statement.rows
        if row in statement.failed or (row.required and row.finding.result is Result.INCONCLUSIVE)
    ]
    return f"The auditor accepted the result with an exception.\n{listed(unshown)}".strip()


def recipients(case: Case) -> str:
    """Article 19. Whoever received a model or the templates is a recipient."""
    names = {*Deployment.objects.values_list("name", flat=True)}
    names |= {*case.tasks.exclude(outcome=Task.Outcome.NOTHING).values_list("system", flat=True)}
    if not case.frozen_plan:
        names |= set(systems_for(case))
    names -= {TRAINING_PHOTOS, *(each.name for each in TrainingSet.all())}
    return listed(sorted(names)) or "Our records name no recipient."


def listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _progress(case: Case) -> str:
    is_enrolled = Person.objects.filter(id=case.record_id, photos__isnull=False).exists()
    is_destroyed = not (is_enrolled or case.evidence.remains() or keeps_photos(case))
    is_released = case.reports.filter(candidate__state__in=ModelVersion.RELEASED).exists()
    plan, steps = case.plan, []
    if plan.has_record:
        steps.append(
            ("Delete the templates that we recognised you by", case.state != State.SEALING)
        )
    models = RegisteredModel.objects.filter(id__in=plan.model_ids).order_by("name")
    steps += [(promise, is_released) for promise in sorted({kind_of(m).promise for m in models})]
    steps.append(("Destroy our copies of your photos", is_destroyed))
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
        figures = Finding.model_validate(case.stores_finding).figures.values()
        lines += [f"Still there: {figure.label.lower()}." for figure in figures if figure.value]
    return listed([*lines, "Not yet done: Check that nothing is left."])
