"""Convert a recogniser to shards: start it, compare the results, and release one."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.core.forms import Choice, Page
from vestige.registry.models import Conversion, RegisteredModel
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.registry import conversions, forms
from vestige.workflow.registry.conversions import Review


def start(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor, model = signed_in(request, Duty.MANAGE_MODELS), _recogniser(model_id)
    page = Page(
        f"Train {model} in shards",
        intro="Its people are split into groups, and each group's shard is fine-tuned from the "
        "base alone. Erasing somebody then means training one shard again. A shard whose photos "
        "have not changed is kept. Nothing goes live until you have seen the figures.",
        button="Train the shards",
        back=model.get_absolute_url(),
        then=reverse("shards", args=[model.id]),
    )

    def act(shards: list[int], settings: dict[str, str]) -> None:
        conversions.start(actor=actor, model=model, counts=shards, settings=settings)

    return form_page(request, page, forms.ConversionForm.of(request), act)


@require_safe
def review(request: HttpRequest, model_id: UUID) -> HttpResponse:
    if (found := _review(model := _recogniser(model_id))) is None:
        return redirect(model)
    return render(request, "models/shards.html", {"model": model, "review": found})


def release(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor, model = signed_in(request, Duty.MANAGE_MODELS), _recogniser(model_id)
    if (found := _review(model)) is None or not found.is_ready:
        return redirect("shards", model.id)
    page = Page(
        f"Release {model} in shards",
        intro=found.advice,
        button="Release it",
        back=reverse("shards", args=[model.id]),
        warning="It goes live, and each deployment is offered it. The present weights are "
        "destroyed unless they are held.",
    )
    form = forms.AdoptionForm.of(request, initial={"shards": found.advised})
    counts = {trial.recipe.shards: str(trial.recipe.shards) for trial in found.trials}
    form.fields["shards"] = Choice(label=form.fields["shards"].label, choices=counts)

    def act(shards: str, **more: Any) -> HttpResponse:
        return redirect(conversions.adopt(actor=actor, model=model, count=int(shards), **more))

    return form_page(request, page, form, act)


def discard(request: HttpRequest, model_id: UUID) -> HttpResponse:
    actor, model = signed_in(request, Duty.MANAGE_MODELS), _recogniser(model_id)
    page = Page(
        f"Discard the new shards of {model}",
        button="Discard them",
        back=reverse("shards", args=[model.id]),
        then=model.get_absolute_url(),
        warning="Their training stops, and they are destroyed. The live version stays as it is.",
        done="They are discarded.",
    )
    return confirmation_page(request, page, conversions.discard, actor=actor, model=model)


def _recogniser(model_id: UUID) -> RegisteredModel:
    return get_object_or_404(RegisteredModel.objects.recognisers(), id=model_id)


def _review(model: RegisteredModel) -> Review | None:
    return next(map(Review.of, Conversion.objects.filter(model=model)), None)
