"""Take in a freshly trained recogniser, and finish the requests that it answers.

Its list, its stated start, its weights and an audit must each speak of nobody who was erased.
"""

from dataclasses import replace
from pkgutil import resolve_name

from django.db import transaction

from audits.face.fitness import check_fitness, keeps_templates
from audits.findings import Result
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.face.profile import parse_profile
from unlearning.progress import Progress, silent
from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, ErasedError, InputError
from vestige.gallery import descriptions
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList, checked_citation
from vestige.jobs.leases import Lease
from vestige.kinds import sketches
from vestige.kinds.catalogue import kind_of
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.record import Making
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.casework.planning import method_changes
from vestige.workflow.registry import admission, forms, model_jobs, registration
from vestige.workflow.registry.declarations import declare, store_ahead

_TRACE_FOUND = "An audit of the file found a trace of them when it was offered"


def admit_version(lease: Lease) -> None:
    given, model = lease.job.settings, lease.model
    lease.report("Checking the model", 0)
    forms.check_start_is_stated(given)
    changed = {} if given["threshold"] is None else {"threshold": given["threshold"]}
    profile = parse_profile(model.profile | changed)
    version = admit(
        model,
        opened=model_jobs.uploaded(given["file"], profile),
        handed=forms.handed_list(given) or HandedList(),
        actor=lease.job.requested_by,
        base=model_jobs.uploaded(given["base"], profile) if given["base"] else None,
        drop_templates=given.get("drop_templates", False),
        progress=lease.report,
    )
    model_jobs.finish(lease, model, f"Version {version.number} is admitted, and live.")


def admit(
    model: RegisteredModel,
    *,
    opened: FaceModel,
    handed: HandedList,
    base: FaceModel | None = None,
    drop_templates: bool = False,
    actor: User | None = None,
    progress: Progress = silent,
) -> ModelVersion:
    """`base` is where its training began: a version, an outside model, or None for from scratch.

    Doing it again only adds to what is declared. The photos must be indexed anew afterwards.
    """
    handed = replace(handed, is_complete=True, source=checked_citation(handed.source))
    present, weights = open_version(live := model.live), opened.sha256
    is_again = live.sha256 == weights and live.origin == ModelVersion.Origin.TRAINING
    if opened.suffix != model.suffix or opened.crop_shape != present.crop_shape:
        raise InputError(
            f"It is another kind of file than {model}, or takes other crops. "
            "Register it as a new model."
        )
    taken = [] if is_again else sketches.of(present, [base, None])
    sources = sketches.sources_of(opened, base, taken)
    taken += sketches.of(opened, [base, present, None])

    def enter(entry: Entry) -> None:
        if base:
            registration.vouch_for_base(entry, base.sha256)
        admission.enter_start(entry, weights, base.sha256 if base else "")
        provenance.add_sketches(entry, taken)
        for source in sources:
            provenance.add_descent(entry, weights, Making.FOUND, source)
        declare(weights, handed, actor)

    if is_again:
        # What it says is a fact about the live version, even if that should never have gone live.
        store_ahead(weights, handed, progress)
        with transaction.atomic():
            enter(ledger.append(Action.MODEL_ADMITTED_AGAIN, actor=actor, sha256=weights))
        exclusions.check_holds_nobody_erased(weights, model, f"{live} is live already, and")
        return live
    admission.check_is_fresh(weights, handed)
    exclusions.check_descent(sources, model)
    sample = registration.enrolled_sample(opened)
    run_as = _run_as(model, opened, handed, sample)
    if keeps_templates(opened, present, sample):
        run_as["same_as_space"] = model.space
    elif not drop_templates:
        _check_no_template_is_lost(model)
    waiting = list(filter(method_changes.change.is_open, Case.objects.erasing_from(model)))
    traces = {case: _trace(case, opened, (live, present), handed, progress) for case in waiting}
    store_ahead(weights, handed, progress)
    with transaction.atomic():
        for case, trace in traces.items():
            method_changes.answer_with(case, model, weights, trace, actor)
        enter(admission.begin(model, weights, handed, base.sha256 if base else "", actor))
        exclusions.check_holds_nobody_erased(weights, model, "It, or what it was made from,")
        if base and not model.versions.filter(sha256=base.sha256):
            registration.keep_base(model, base, opened, actor)
        return admission.make_live(
            model, opened.content, handed, base.sha256 if base else "", run_as
        )


def _run_as(
    model: RegisteredModel, opened: FaceModel, handed: HandedList, sample: list[FacePhoto]
) -> dict[str, object]:
    fitness = check_fitness(opened, sample, registration.strangers_in(sample, handed))
    is_same_rule = opened.profile.threshold == model.profile["threshold"]
    return {
        "profile": model.profile | {"threshold": opened.profile.threshold},
        "threshold_is_measured": model.threshold_is_measured and is_same_rule,
        "fitness": fitness and fitness.model_dump(mode="json"),
        "obstacle": opened.obstacle,
    }


def _check_no_template_is_lost(model: RegisteredModel) -> None:
    if count := descriptions.count_without_photos(model.id):
        raise ConflictError(
            f"People who have a template and no photo: {count:,}. Nothing shows that their "
            "templates work with this version, so they would have to enrol again. Add photos of "
            "them, or agree to drop their templates."
        )


def _trace(
    case: Case,
    opened: FaceModel,
    live: tuple[ModelVersion, FaceModel],
    handed: HandedList,
    progress: Progress,
) -> Result | None:
    """A file that fails stays on record as holding them, so it cannot be offered again later."""
    if not case.plan.known_photos:
        return None
    eraser = resolve_name(kind_of(live[0].model).eraser)
    finding = eraser.trace_in(opened, live, case, _records_of(handed), progress)
    if finding.result is not Result.FAIL:
        return Result(finding.result)
    with transaction.atomic():
        entry = case.log(Action.ADMISSION_AUDITED, sha256=opened.sha256, result=finding.result)
        provenance.add_list(entry, opened.sha256, {case.pseudonym: True}, source=_TRACE_FOUND)
    raise ErasedError(f"The audit found a trace of the person of {case} in it. {finding.summary}")


def _records_of(handed: HandedList) -> set[str]:
    people = dict(Person.objects.values_list("pseudonym", "id"))
    return {str(people[pseudonym]) for pseudonym in handed.trained_among(people)}
