from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from vestige.accounts.models import Duty
from vestige.core.forms import Page
from vestige.registry.models import Deployment, RegisteredModel
from vestige.web.pages import form_page, signed_in
from vestige.workflow.lineage import deployments, forms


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
    return form_page(request, page, form, partial(deployments.record, actor=actor))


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
    if not deployment.is_build:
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
