from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.core.forms import Form, Page
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.registry import actions, deployments, dossiers, forms, releases

_SHOWN = 20


def record(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    model = get_object_or_404(RegisteredModel, id=model_id)
    page = Page(
        f"Record a deployment of {model}",
        intro="Record every copy outside Vestige. After an erasure, each must confirm the new "
        "version before a certificate is issued.",
        button="Record it",
        back=model.get_absolute_url(),
        done="Recorded.",
    )
    form = forms.DeploymentForm.of(request, model=model)
    return _reviewed(request, page, form, partial(deployments.record, actor=actor))


def _reviewed(
    request: HttpRequest, page: Page, form: Form, act: Callable[..., object]
) -> HttpResponse:
    """If its version would put certificates in doubt, the answers are shown for review first."""
    version = form.cleaned_data["version"] if form.is_valid() else None
    if not (doubted := deployments.certificates_against(version) if version else []):
        return form_page(request, page, form, act)
    shown = ", ".join(map(str, doubted[:_SHOWN])) + " and more" * (len(doubted) > _SHOWN)
    effects = [f"{version} may hold people who have a certificate ({len(doubted):,}): {shown}."]
    warning = "Their public pages will show a doubt. Only two people together can take that back."
    return form_page(
        request, replace(page, warning=warning), form, act, effects=lambda **_: effects
    )


def correct(request: HttpRequest, deployment_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    deployment = get_object_or_404(Deployment, id=deployment_id)
    model, now = deployment.version.model, forms.DeploymentForm.answers_for(deployment)
    page = Page(
        f"Correct what is on record for {deployment}",
        intro="The correction goes on the ledger. Certificates that are already issued keep their "
        "words, and show a doubt if it had an older version than they say.",
        button="Save the correction",
        back=model.get_absolute_url(),
        done="Corrected.",
    )
    form = forms.DeploymentForm.of(request, model=model, initial=now)
    act = partial(deployments.correct, actor=actor, deployment=deployment)
    return _reviewed(request, page, form, act)


def confirm(request: HttpRequest, deployment_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    deployment = get_object_or_404(Deployment, id=deployment_id)
    page = Page(
        f"Confirm what {deployment} now runs",
        intro="Enter what the deployment itself reported.",
        warning="Certificates will rely on this, and it cannot be taken back.",
        button="Confirm",
        back=deployment.version.model.get_absolute_url(),
        done="Confirmed.",
    )
    form = forms.ConfirmationForm.of(request)
    if deployment.build or not deployment.is_build:
        del form.fields["built_from"]
    act = partial(deployments.confirm, actor=actor, deployment=deployment)
    return form_page(request, page, form, act)


def retire(request: HttpRequest, deployment_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    deployment = get_object_or_404(Deployment, id=deployment_id)
    page = Page(
        f"Retire {deployment}",
        button="Retire it",
        back=deployment.version.model.get_absolute_url(),
        warning="No erasure will wait for it any more.",
        done="Retired.",
    )
    act = partial(deployments.retire, actor=actor, deployment=deployment)
    return form_page(request, page, forms.RetirementForm.of(request), act)


def issue_key(request: HttpRequest, deployment_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    deployment = get_object_or_404(Deployment, id=deployment_id)

    def act() -> HttpResponse:
        key, secret = deployments.issue_key(actor=actor, deployment=deployment)
        return render(request, "settings/api_key_issued.html", {"key": key, "secret": secret})

    page = Page(
        f"Make a key for {deployment}",
        intro="With it, the deployment can fetch its release and confirm it, and do nothing else.",
        button="Make the key",
        back=deployment.version.model.get_absolute_url(),
        warning="Any such key that it has stops working.",
        is_grave=False,
    )
    return confirmation_page(request, page, act)


def release_day(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel, id=model_id)
    page = Page(
        f"Choose a release day for {model}",
        intro="Erasures then gather, and deployments change once for all of them. Their "
        "certificates wait for that. A release comes sooner if a deadline is a week away.",
        button="Save",
        back=model.get_absolute_url(),
        done="Saved.",
    )
    now = {name: getattr(model, name) for name in forms.ReleaseDayForm.base_fields}
    act = partial(releases.set_release_day, actor=actor, model=model)
    return form_page(request, page, forms.ReleaseDayForm.of(request, initial=now), act)


@require_safe
def manifest(request: HttpRequest, version_id: UUID) -> HttpResponseBase:
    signed_in(request)
    return releases.manifest_download(get_object_or_404(ModelVersion, id=version_id))


@require_safe
def dossier(request: HttpRequest, version_id: UUID) -> HttpResponseBase:
    signed_in(request)
    version = get_object_or_404(ModelVersion, id=version_id)
    if "signed" in request.GET:
        return dossiers.as_download(version)
    context = {"version": version, "release": dossiers.of(version)}
    return render(request, "models/dossier.html", context)


def attach_build(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    version = get_object_or_404(ModelVersion, id=version_id)
    page = Page(
        f"Attach a build to {version}",
        intro="Vestige checks that it computes what this version does, and not what the one before "
        "did. The signed manifest then lists it, and deployments fetch it by its name.",
        button="Check and attach it",
        back=version.model.get_absolute_url(),
    )
    form = forms.BuildForm.of(request, user=actor)
    return form_page(
        request, page, form, lambda **_: redirect(actions.hand_over_build(actor, version, form))
    )
