"""How django-allauth behaves here: nobody signs up, and second factors are stored encrypted."""

import hmac
from collections.abc import Callable
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.tokens import default_token_generator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from vestige.accounts.models import User
from vestige.core import stored_secrets
from vestige.core.errors import NotAllowedError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation

_CONTEXT = "second factor"


class Accounts(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def login(self, request: HttpRequest, user: User) -> None:
        super().login(request, user)
        ledger.append(Action.USER_SIGNED_IN, actor=user)


def invited_by(user_id: int, token: str) -> User:
    user = User.staff().filter(pk=user_id, is_active=True).first()
    if user is None or not default_token_generator.check_token(user, token):
        raise NotAllowedError("This invitation has expired or was used. Ask for a new one.")
    return user


class SingleSignOn(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """At first they need their invitation, or the provider's word for its address."""
        if sociallogin.is_existing:
            return
        vouched = [address.email for address in sociallogin.email_addresses if address.verified]
        invited = User.objects.filter(is_active=True, socialaccount=None).exclude(email="")
        user = next((u for email in vouched for u in invited.filter(email__iexact=email)), None)
        if invitation := sociallogin.state.get("data"):
            user = invited_by(**invitation)
        if user is None:
            raise NotAllowedError(
                "Nobody was invited at an address that your provider has verified. "
                "Open your invitation's link, or ask the administrator for one."
            )
        sociallogin.connect(request, user)


class SecondFactor(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return stored_secrets.seal(_CONTEXT, text)

    def decrypt(self, encrypted_text: str) -> str:
        return stored_secrets.unseal(_CONTEXT, encrypted_text)


def cache_key(key: str, prefix: str, version: int) -> str:
    """The throttle's keys hold visitors' addresses, which must not reach the database."""
    return hmac.new(settings.SECRET_KEY.encode(), f"{version}:{key}".encode(), "sha256").hexdigest()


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
