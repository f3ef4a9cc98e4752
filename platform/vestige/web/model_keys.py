"""How people are erased from a recogniser, and its new keys."""

from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from vestige.accounts.models import Duty
from vestige.core.forms import Choice, Form, Page
from vestige.kinds.catalogue import kind_of
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.registry import actions, forms, new_keys, table_keys


def defaults(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)
    page = Page(
        f"Choose how people are erased from {model}",
        button="Save",
        back=model.get_absolute_url(),
        done="Saved.",
    )
    now = {name: getattr(model, name) for name in forms.ErasureDefaultsForm.base_fields}
    form = forms.ErasureDefaultsForm.of(
        request, initial=now | {"default_method": model.usual_method}
    )
    form.fields["default_method"].widget.choices = list(kind_of(model).offered(model).items())
    return form_page(request, page, form, partial(actions.set_defaults, actor=actor, model=model))


def correct_threshold(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)
    page = Page(
        f"Correct the threshold of {model}",
        intro=f"It compares faces by the {model.profile['metric']} metric.",
        button="Save the threshold",
        back=model.get_absolute_url(),
        warning="Later searches and audits use it. If it matches more readily, a certificate which "
        "says that old templates no longer work will show a doubt.",
        is_grave=False,
        done="The threshold is corrected.",
    )
    form = forms.ThresholdForm.of(request, initial={"threshold": model.profile["threshold"]})
    return form_page(request, page, form, partial(actions.set_threshold, actor=actor, model=model))


def renew(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    model = get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)
    page = Page(
        f"Give {model} a new key",
        intro="Do this if templates have leaked. It erases nobody.",
        button="Give it a new key",
        back=model.get_absolute_url(),
        warning="A new version goes live, with which no present template works. Vestige migrates "
        "its own. Every other system must migrate its templates when it takes the new version.",
    )
    return confirmation_page(
        request, page, lambda: redirect(new_keys.request(actor=actor, model=model))
    )


@require_POST
def download(request: HttpRequest, version_id: UUID) -> FileResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    return new_keys.download(actor=actor, version=get_object_or_404(ModelVersion, id=version_id))


def confirm(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    version = get_object_or_404(ModelVersion, id=version_id)
    back = version.model.get_absolute_url()
    if not (waiting := new_keys.waiting_for(version)):
        messages.error(request, "No system is left to confirm for this key.")
        return redirect(back)
    page = Page(
        f"Confirm a migration to the key of {version}",
        intro="Download the key on the model's page, and migrate templates with 'vestige rekey'.",
        warning="Once the last system has confirmed, the key is destroyed for good. Templates "
        "that were not migrated by then are lost.",
        button="Confirm",
        back=back,
        done="Confirmed.",
    )
    form = forms.KeyConfirmationForm.of(request)
    form.fields["system"] = Choice(label="Which system?", choices={name: name for name in waiting})
    return form_page(request, page, form, partial(new_keys.confirm, actor=actor, version=version))


def migrate(request: HttpRequest, version_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    version = get_object_or_404(ModelVersion, id=version_id)
    back, form = version.model.get_absolute_url(), Form.of(request)
    if not (tables := table_keys.migratable(version)):
        messages.error(request, "No table is left to migrate to this key.")
        return redirect(back)
    form.fields["system"] = Choice(label="Which table?", choices={name: name for name in tables})
    page = Page(
        f"Migrate a table to the key of {version}",
        intro="Stop whatever enrols people there first, and change it to this version afterwards.",
        warning="Every template in the table is rewritten, and works with no earlier version.",
        button="Migrate it",
        back=back,
    )

    def act(system: str) -> HttpResponse:
        return redirect(table_keys.request(actor=actor, version=version, system=system))

    return form_page(request, page, form, act)
