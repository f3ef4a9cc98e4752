"""Invite colleagues, and change what they may do."""

import secrets
from dataclasses import dataclass

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.tokens import default_token_generator
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from vestige.accounts.models import ApiKey, Duty, Role, User, scopes_of
from vestige.core import mail
from vestige.core.errors import ConflictError, InputError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.workflow.access import api_keys


@transaction.atomic
def invite(*, actor: User, name: str, username: str, email: str, role: str) -> User:
    actor.require(Duty.ADMINISTER)
    if User.objects.filter(Q(username__iexact=username) | Q(email__iexact=email)).exists():
        raise ConflictError("A colleague already has that username or email address.")
    user = User.objects.create_user(username, email, name=name, role=role)
    ledger.append(Action.USER_INVITED, actor=actor, user=user.pk, role=role)
    return user


def invitation_link(user: User) -> str:
    """It works until they have chosen a password or signed in, and for three days at most."""
    path = reverse("invitation", args=[user.pk, default_token_generator.make_token(user)])
    return f"{settings.PUBLIC_URL}{path}"


def mail_invitation(user: User, link: str, organisation: str) -> bool:
    body = (
        f"{organisation} has invited you to Vestige as {user.get_role_display()}. Your username is "
        f"{user.username}. Choose a password within three days:\n\n{link}\n"
    )
    return mail.try_to_send(user.email, "Your invitation to Vestige", body)


@transaction.atomic
def change(
    *, actor: User, user_id: int, role: str, is_active: bool, name: str = "", email: str = ""
) -> None:
    """Somebody who is removed loses their keys and sessions, even if they are let back in."""
    actor.require(Duty.ADMINISTER)
    user = User.objects.get(pk=user_id)
    if not (role == Role.ADMIN and is_active):
        _check_is_not_the_last_administrator(user)
    if email and User.objects.filter(email__iexact=email).exclude(pk=user_id).exists():
        raise ConflictError("A colleague already has that email address.")
    given = {"name": name, "email": email}
    corrected = {field: v for field, v in given.items() if v and v != getattr(user, field)}
    User.objects.filter(pk=user_id).update(role=role, is_active=is_active, **corrected)
    if corrected:
        ledger.append(Action.USER_CORRECTED, actor=actor, user=user_id, what=", ".join(corrected))
    ledger.append(Action.USER_CHANGED, actor=actor, user=user_id, role=role, is_active=is_active)
    # Release 0.1.0 left those of somebody whom it removed, so letting them back in does it too.
    if not (is_active and user.is_active):
        _revoke_keys(actor, user)
        _end_sessions(user)


def _check_is_not_the_last_administrator(user: User) -> None:
    administrators = list(User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True))
    if user in administrators and not any(_can_sign_in(x) for x in administrators if x != user):
        raise ConflictError(
            "This is the only administrator who can sign in. Appoint another one first, and wait "
            "until they have accepted their invitation."
        )


def _can_sign_in(user: User) -> bool:
    return user.has_usable_password() or SocialAccount.objects.filter(user=user).exists()


def _revoke_keys(actor: User, user: User) -> None:
    for key in ApiKey.objects.filter(user=user):
        api_keys.revoke(actor=actor, key=key)


def _end_sessions(user: User) -> None:
    for session in Session.objects.filter(expire_date__gt=timezone.now()):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


@transaction.atomic
def reset_sign_in(*, actor: User, user: User) -> None:
    """For a lost password or phone. It also ends their sessions."""
    actor.require(Duty.ADMINISTER)
    _check_is_not_the_last_administrator(user)
    user.set_unusable_password()
    user.save(update_fields=["password"])
    for credential in (Authenticator, SocialAccount):
        credential.objects.filter(user=user).delete()
    _revoke_keys(actor, user)
    ledger.append(Action.USER_RESET, actor=actor, user=user.pk)


_KEY_NAME = "Issued with the password"


@dataclass(frozen=True)
class Credentials:
    user: User
    password: str
    api_key: str


@transaction.atomic
def issue_credentials(*, username: str, role: Role) -> Credentials:
    """Create the user if need be. Their earlier password and key stop working."""
    password = secrets.token_urlsafe(12)
    user = User.objects.filter(username=username).first() or User(username=username)
    user.role = role
    user.set_password(password)
    try:
        user.full_clean()
    except ValidationError as error:
        raise InputError(" ".join(error.messages)) from None
    user.save()
    for earlier in ApiKey.objects.filter(user=user, name=_KEY_NAME):
        api_keys.revoke(actor=None, key=earlier)
    _, api_key = api_keys.issue(actor=None, owner=user, name=_KEY_NAME, scopes=scopes_of(role))
    ledger.append(Action.CREDENTIALS_ISSUED, user=user.pk, role=role.value)
    return Credentials(user, password, api_key)
