from functools import partial
from typing import cast

from allauth.mfa.models import Authenticator
from allauth.socialaccount.adapter import get_adapter
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty, User
from vestige.core.forms import Page
from vestige.organisation.models import Organisation
from vestige.web.account_forms import AccessForm, InvitationForm, PasswordForm
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.web.sign_in import invited_by
from vestige.workflow.access import team

_HAS_SECOND_FACTOR = Exists(Authenticator.objects.filter(user=OuterRef("pk")))


@require_safe
def account(request: HttpRequest) -> HttpResponse:
    is_protected = User.objects.filter(_HAS_SECOND_FACTOR, pk=signed_in(request).pk).exists()
    return render(request, "settings/account.html", {"is_protected": is_protected})


@require_safe
def team_list(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.ADMINISTER)
    colleagues = User.staff().annotate(is_protected=_HAS_SECOND_FACTOR).order_by("username")
    return render(request, "settings/team.html", {"colleagues": colleagues})


def invite(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page("Invite a colleague", button="Invite", back=reverse("team"))
    return form_page(
        request,
        page,
        InvitationForm.of(request),
        lambda **answers: _invited(request, team.invite(actor=actor, **answers)),
    )


def change(request: HttpRequest, user_id: int) -> HttpResponse:
    actor, user = signed_in(request, Duty.ADMINISTER), get_object_or_404(User.staff(), pk=user_id)
    page = Page(f"Change the account of {user}", button="Save", back=reverse("team"), done="Saved.")
    form = AccessForm.of(
        request, initial={name: getattr(user, name) for name in AccessForm.base_fields}
    )
    return form_page(request, page, form, partial(team.change, actor=actor, user_id=user_id))


def reset(request: HttpRequest, user_id: int) -> HttpResponse:
    actor, user = signed_in(request, Duty.ADMINISTER), get_object_or_404(User.staff(), pk=user_id)

    def act() -> HttpResponse:
        team.reset_sign_in(actor=actor, user=user)
        return _invited(request, user)

    page = Page(
        f"Reset the sign-in of {user}",
        button="Reset and make a new link",
        back=reverse("team"),
        warning="Their password, second factor and API keys stop working at once.",
    )
    return confirmation_page(request, page, act)


def _invited(request: HttpRequest, user: User) -> HttpResponse:
    link = team.invitation_link(user)
    is_mailed = team.mail_invitation(user, link, Organisation.current().name)
    context = {"colleague": user, "link": link, "is_mailed": is_mailed}
    return render(request, "settings/invited.html", context)


@login_not_required
def accept_invitation(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = invited_by(user_id, token)
    if "single_sign_on" in request.POST and settings.SOCIALACCOUNT_PROVIDERS:
        # Entra ID vouches for no address, so the invitation goes along.
        provider = get_adapter().get_provider(request, "oidc")
        invitation = {"user_id": user_id, "token": token}
        return cast(HttpResponse, provider.redirect(request, "login", data=invitation))

    def act(password: str) -> None:
        user.set_password(password)
        user.save(update_fields=["password"])

    page = Page(
        "Welcome to Vestige",
        intro=f"Your username is {user.username}.",
        button="Save the password",
        then=reverse("account_login"),
        done="Your password is saved. Sign in with it.",
        template="account/invitation.html",
    )
    return form_page(request, page, PasswordForm.of(request), act)
