"""Everybody manages their own API keys, and the administrator those of connected systems."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import (
    CALLS_A_MINUTE,
    USUAL_FOR_A_SYSTEM,
    ApiKey,
    ApiKeys,
    Duty,
    Role,
    User,
    scopes_of,
)
from vestige.core.forms import Form, Line, Page
from vestige.organisation.forms import SiteChoice
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.access import api_keys
from vestige.workflow.access.systems import issue_system_key, waits_for_key


class KeyForm(Form):
    folded = ("days", "calls_a_minute")
    name = Line(label="What the key is for")
    scopes = forms.MultipleChoiceField()
    days = forms.IntegerField(
        label="Days until it expires", min_value=1, max_value=api_keys.MAX_DAYS, required=False
    )
    calls_a_minute = forms.IntegerField(
        min_value=1, max_value=api_keys.MAX_CALLS_A_MINUTE, initial=CALLS_A_MINUTE
    )

    def __init__(self, *args: Any, role: str) -> None:
        super().__init__(*args)
        self.fields["scopes"] = forms.MultipleChoiceField(
            label="What it may do",
            choices=[(scope.value, f"{scope.label} ({scope})") for scope in scopes_of(role)],
            initial=USUAL_FOR_A_SYSTEM if role == Role.SYSTEM else (),
            widget=forms.CheckboxSelectMultiple,
            error_messages={"required": "Tick at least one."},
        )


class SystemKeyForm(KeyForm):
    field_order = ["name", "site"]
    name = Line(
        label="Name of the system",
        help_text="Certificates print it. A second key for the same system takes the same name.",
    )
    site = SiteChoice(
        label="The only site that it reaches",
        blank="Every site, unless the system already has one",
        help_text="A key that is limited to a site stays so for good.",
    )


@require_safe
def key_list(request: HttpRequest) -> HttpResponse:
    keys = _keys_for(signed_in(request)).usable().select_related("user")
    return render(request, "settings/api_keys.html", {"keys": keys.order_by("-issued_at")})


def issue_own(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)

    def act(**answers: Any) -> HttpResponse:
        return _issued(request, *api_keys.issue(actor=user, owner=user, **answers))

    page = Page(
        "Make a key for yourself",
        intro="What it does goes on the record under your name.",
        button="Make the key",
        back=reverse("api-keys"),
    )
    return form_page(request, page, KeyForm.of(request, role=user.role), act)


def issue_for_system(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)

    def act(name: str, **answers: Any) -> HttpResponse:
        return _issued(request, *issue_system_key(actor=actor, system=name, **answers))

    page = Page(
        "Make a key for a connected system",
        intro="It can never approve or review. With the scope 'tasks', every erasure waits until "
        "the system has confirmed its own deletion.",
        button="Make the key",
        back=reverse("api-keys"),
    )
    return form_page(request, page, SystemKeyForm.of(request, role=Role.SYSTEM), act)


def revoke(request: HttpRequest, key_id: int) -> HttpResponse:
    actor = signed_in(request)
    key = get_object_or_404(_keys_for(actor), pk=key_id)
    waiting = (
        f" It is the last key with which {key.user} can confirm its part. Erasures will wait for "
        "that system until it has a new key, or staff confirm for it."
    )
    page = Page(
        f"Revoke the key that ends in {key.ending}",
        button="Revoke the key",
        back=reverse("api-keys"),
        warning="It stops working at once, and for good." + waiting * waits_for_key(key),
        done="The key is revoked.",
    )
    return confirmation_page(request, page, api_keys.revoke, actor=actor, key=key)


def _keys_for(user: User) -> ApiKeys:
    return ApiKey.objects.all() if user.may(Duty.ADMINISTER) else ApiKey.objects.filter(user=user)


def _issued(request: HttpRequest, key: ApiKey, secret: str) -> HttpResponse:
    return render(request, "settings/api_key_issued.html", {"key": key, "secret": secret})
