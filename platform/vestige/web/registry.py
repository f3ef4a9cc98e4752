"""A model's pages: its versions, who was erased in each, and who has them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from vestige.accounts.models import Duty
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.core.forms import Page
from vestige.gallery import descriptions
from vestige.gallery.models import Person
from vestige.intake import uploads
from vestige.intake.forms import UploadForm
from vestige.jobs.models import Job
from vestige.kinds.recogniser import threshold_warning
from vestige.organisation.models import OutsideSystem, Way
from vestige.registry import memberships
from vestige.registry.models import Conversion, Deployment, ModelVersion, RegisteredModel
from vestige.registry.shards import Sharding
from vestige.reviews.models import AuditReport
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.sets import TrainingSet
from vestige.web import jobs
from vestige.web.pages import confirmation_page, done, form_page, signed_in
from vestige.workflow.registry import (
    actions,
    forms,
    list_jobs,
    new_keys,
    releases,
    table_keys,
    versions,
)
from vestige.workflow.training_sets import registering

_JOBS_SHOWN = 10
_RELIED_ON = (
    "Certificates will rely on this. If it leaves out somebody who was trained on, theirs will be "
    "false."
)


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    models = RegisteredModel.objects.order_by("name").annotate(
        behind=Count(
            "versions__deployments",
            filter=Q(versions__state="superseded", versions__deployments__retired_at=None),
        )
    )
    context = {
        "models": models,
        "has_recogniser": RegisteredModel.objects.recognisers().exists(),
        "people": Person.objects.filter(state=Person.State.ENROLLED).count(),
        "sources": OutsideSystem.objects.filter(way=Way.COMPREFACE).order_by("name"),
        "training_sets": [(each, registering.last_job(each)) for each in TrainingSet.all()],
        "folders": CheckpointFolder.all(),
        "jobs": Paginator(jobs.of_no_request(), _JOBS_SHOWN).page(1),
        "unused_uploads": uploads.unused().count(),
    }
    return render(request, "models/list.html", context)


@require_safe
def model_detail(request: HttpRequest, model_id: UUID) -> HttpResponse:
    model = get_object_or_404(RegisteredModel, id=model_id)
    reports = AuditReport.objects.filter(candidate__model=model).select_related("case")
    erased: defaultdict[UUID, list[Case]] = defaultdict(list)
    for report in reports.filter(run=1).defer("body"):
        erased[report.candidate_id].append(report.case)
    versions = model.versions.select_related("parent", "model").order_by("-number")
    of_live = reports.filter(Q(candidate=model.live) | Q(candidate__parent=model.live))
    last = None if model.is_generator else of_live.last()
    everybody = {} if model.is_generator else memberships.of_everybody(model.live)
    context = {
        "model": model,
        "versions": [
            (version, erased.get(version.id))
            for version in versions.prefetch_related("receipts__deployment")
        ],
        "deployments": Deployment.objects.filter(version__model=model)
        .select_related("version")
        .order_by("name"),
        "keys": [
            (v, new_keys.waiting_for(v), table_keys.migratable(v))
            for v in new_keys.kept().filter(model=model).order_by("number")
        ],
        "next_release": releases.offered_on(model),
        "sharding": Sharding.of(model.live),
        "is_converting": Conversion.objects.filter(model=model).exists(),
        "declared": dict(Counter(status.value for status in everybody.values())),
        "warnings": threshold_warning(model, last.content.findings) if last else [],
        "adjusted": exclusions.only_adjusted_out(model),
    }
    return render(request, "models/detail.html", context)


def register(request: HttpRequest) -> HttpResponse:
    page = Page(
        "Register a model",
        intro="Vestige checks that it can run the file, and that the file recognises your people.",
        button="Register",
        back=reverse("models"),
    )
    return _job_page(request, page, forms.RegistrationForm, Job.Kind.REGISTER, None)


def register_generator(request: HttpRequest) -> HttpResponse:
    page = Page(
        "Register an image generator",
        intro="A request can then name it. For a single checkpoint, LoRAs or learned tokens, use "
        "the command 'vestige model register-generator'.",
        button="Register",
        back=reverse("models"),
    )
    return _job_page(request, page, forms.GeneratorForm, Job.Kind.GENERATOR, None)


def admit(request: HttpRequest, model_id: UUID) -> HttpResponse:
    model = get_object_or_404(RegisteredModel, id=model_id)
    page = Page(
        f"Admit a freshly trained version of {model}",
        intro="It is admitted only if its list, its start and its weights exclude everyone who was "
        "erased. Requests that are under way for this model are finished by it.",
        button="Admit it",
        back=model.get_absolute_url(),
        warning="It goes live, and any templates are made again. The present weights are "
        "destroyed unless they are held.",
    )
    return _job_page(request, page, forms.AdmissionForm, Job.Kind.ADMIT, model)


def give_base(request: HttpRequest, model_id: UUID) -> HttpResponse:
    model = get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)
    page = Page(
        f"Give {model} a base model",
        intro="The audit compares the two, to tell what was learnt from a person.",
        button="Save",
        back=model.get_absolute_url(),
    )
    return _job_page(request, page, forms.BaseForm, Job.Kind.BASE, model)


def _job_page(
    request: HttpRequest,
    page: Page,
    kind_of_form: type[UploadForm],
    kind: Job.Kind,
    model: RegisteredModel | None,
) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    act = partial(actions.hand_over, actor, kind, model)
    return _upload_page(request, page, kind_of_form, act, model)


def _upload_page(
    request: HttpRequest,
    page: Page,
    kind_of_form: type[UploadForm],
    act: Callable[[Any], Job | None],
    model: RegisteredModel | None,
    /,
    **options: Any,
) -> HttpResponse:
    """A training list is reviewed with what it would change. For a long one, a job finds that."""
    actor = signed_in(request, Duty.MANAGE_MODELS)
    if job := _preview_job(request):
        if job.is_active:
            return render(request, "models/job.html", {"job": job})
        submitted = QueryDict(urlencode(list(map(tuple, job.settings["submitted"]))))
        form = kind_of_form(submitted, user=actor, **options)
    else:
        form = kind_of_form.of(request, user=actor, **options)

    def acted(**given: Any) -> HttpResponse | None:
        return redirect(begun) if (begun := act(form)) else None

    if form.is_valid() and isinstance(form, forms.ManifestForm) and form.is_long:
        page = replace(page, done="")  # Its job says how it went.
    if not (isinstance(form, forms.TrainingForm) and form.is_valid() and form.has_list):
        return form_page(request, page, form, acted)
    effect: object = cache(partial(actions.preview, actor, model, form))
    if job:
        try:
            effect = list_jobs.preview_made_by(job)
        except ConflictError as error:
            form.add_error("manifest", str(error))
    elif form.is_long and request.POST.keys().isdisjoint(("confirmed", "change")):
        asked = actions.preview(actor, model, form, page=request.path, submitted=form.submitted)
        assert isinstance(asked, Job)
        done(request)
        return redirect(f"{request.path}?preview={asked.id}")
    page = replace(page, warning=page.warning or _RELIED_ON)
    return form_page(request, page, form, acted, effect=effect)


def _preview_job(request: HttpRequest) -> Job | None:
    if request.method == "POST" or "preview" not in request.GET:
        return None
    theirs = Job.objects.filter(kind=Job.Kind.PREVIEW, requested_by=signed_in(request))
    try:
        return get_object_or_404(theirs, id=request.GET["preview"], settings__page=request.path)
    except ValidationError:
        raise Http404 from None


def declare(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)
    page = Page(
        f"Declare who {model} was trained on",
        intro="Somebody who is declared not trained on is erased from the stores alone.",
        button="Declare",
        back=model.get_absolute_url(),
        warning=_RELIED_ON,
        done="Declared.",
    )
    act = partial(actions.declare, actor)
    return _upload_page(request, page, forms.TrainingDeclarationForm, act, model, model=model)


def check_manifest(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    page = Page(
        "Check a training manifest",
        intro="Before you train, see whether it lists anybody who is erased or restricted.",
        button="Check",
        back=reverse("models"),
        done="The manifest lists nobody who is erased or restricted.",
    )
    return _upload_page(
        request, page, forms.CheckForm, partial(actions.check_manifest, actor), None
    )


def hold(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    version = get_object_or_404(ModelVersion, id=version_id)
    page = Page(
        f"Hold the weights of {version}",
        intro="They are then kept after a newer version replaces them. Until that day, nobody "
        "whom they may hold can get a certificate.",
        button="Hold them",
        back=version.model.get_absolute_url(),
        done="The weights are held.",
    )
    form = forms.HoldForm.of(request, initial={"until": version.held_until})
    return form_page(request, page, form, partial(versions.hold, actor=actor, version=version))


def end_hold(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    version = get_object_or_404(ModelVersion, id=version_id)
    page = Page(
        f"End the hold on {version}",
        button="End the hold",
        back=version.model.get_absolute_url(),
        warning="If a newer version has replaced these weights, they are destroyed now.",
        done="The hold has ended.",
    )
    return confirmation_page(request, page, versions.end_hold, actor=actor, version=version)


def roll_back(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    version = get_object_or_404(ModelVersion, id=version_id)
    exclusions.check_holds_nobody_erased(version.sha256, version.model, str(version))
    rule = "Its own threshold is not on record, so the present one stays."
    if version.last_run_as:
        threshold = version.last_run_as["profile"].get("threshold")
        rule = "" if threshold is None else f"Its threshold, {threshold:g}, comes back with it."
    if count := descriptions.count_without_photos(version.model_id):
        rule += f" People with a template and no photo: {count:,}. Any who got theirs since this "
        rule += "version was live must enrol again."
    page = Page(
        f"Roll back to {version}",
        intro=rule,
        button="Roll back",
        back=version.model.get_absolute_url(),
        warning="Every template is made again. The present weights are destroyed unless they "
        "are held.",
    )
    return confirmation_page(
        request, page, lambda: redirect(versions.roll_back(actor=actor, version=version))
    )


@require_POST
def download(request: HttpRequest, version_id: UUID) -> FileResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    version = get_object_or_404(ModelVersion, id=version_id)
    return actions.weights(actor, version)
