import hmac
from functools import partial

from django import forms
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.forms.models import model_to_dict
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.core.forms import Form, Line, Page
from vestige.organisation import services
from vestige.organisation.models import Organisation
from vestige.web import readiness
from vestige.web.account_forms import ColleagueForm, PasswordForm
from vestige.web.pages import form_page, signed_in


class WelcomeForm(PasswordForm, ColleagueForm):
    field_order = ["organisation"]
    organisation = Line(label="Name of the organisation")


class OrganisationForm(Form):
    name = Line(label="Name of the organisation")
    contact = forms.EmailField(label="Address that people can write to", max_length=254)
    authority = Line(
        label="Supervisory authority",
        help_text="Notices name it as where to complain.",
        max_length=200,
        required=False,
    )
    details_days = forms.IntegerField(
        label="Days for which a closed request keeps the person's details",
        help_text="Their name, address and correspondence. They need that long to fetch the "
        "certificate. A change applies to requests closed from now on.",
        min_value=7,
        max_value=3660,
    )
    has_public_form = forms.BooleanField(label="Take requests by the public form", required=False)
    keeps_no_imports = forms.BooleanField(
        label="We keep none of the folders and archives that photos were imported from",
        help_text="Otherwise each erasure of somebody who was imported gets a task for those.",
        required=False,
    )
    requires_second_factor = forms.BooleanField(
        label="Everybody must use a second factor to sign in", required=False
    )


@login_not_required
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    if services.has_administrator() or not hmac.compare_digest(token, services.welcome_token()):
        raise Http404
    page = Page(
        "Welcome to Vestige",
        intro="Name your organisation, and make the administrator's account.",
        button="Start",
        then=reverse("setup"),
    )
    form = WelcomeForm.of(request)
    return form_page(request, page, form, lambda **given: login(request, services.found(**given)))


@require_safe
def setup(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    groups = {
        "To take requests": readiness.to_take_requests(),
        "To find people wherever they are": readiness.to_find_everybody(),
        "For a conclusive audit": readiness.for_a_conclusive_audit(),
        "For whoever runs the server": readiness.of_the_operator(),
    }
    shown = {
        title: [(need, need.link if user.may(need.duty) else "") for need in needs]
        for title, needs in groups.items()
    }
    return render(request, "settings/setup.html", {"groups": shown})


def organisation(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page("The organisation", button="Save", back=reverse("setup"), done="Saved.")
    form = OrganisationForm.of(request, initial=model_to_dict(Organisation.current()))
    return form_page(request, page, form, partial(services.change, actor=actor))
