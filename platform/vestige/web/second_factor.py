"""Where the organisation asks for a second factor, nothing opens until it is set up."""

from collections.abc import Callable

from allauth.account.authentication import get_authentication_records
from allauth.mfa.utils import is_mfa_enabled
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from vestige.organisation.models import Organisation

_ON_THE_WAY = ("mfa_activate_totp", "account_reauthenticate", "account_logout")


class SecondFactorMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., object], *arguments: object
    ) -> HttpResponse | None:
        name = request.resolver_match and request.resolver_match.url_name
        if name in _ON_THE_WAY or not getattr(view, "login_required", True):
            return None
        if not Organisation.current().requires_second_factor or is_mfa_enabled(request.user):
            return None
        # A provider of single sign-on applies its own rules.
        if any(way["method"] == "socialaccount" for way in get_authentication_records(request)):
            return None
        messages.info(request, "Your organisation asks for a second factor. Set it up to go on.")
        return redirect("mfa_activate_totp")
