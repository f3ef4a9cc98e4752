"""Invite colleagues, and change what they may do."""

import secrets
from dataclasses import dataclass

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.urls import reverse

from vestige.accounts.models import ApiKey, Duty, Role, User, scopes_of
from vestige.core import mail
from vestige.core.errors import ConflictError, InputError
from vestige.ledger import services as ledger
from vestige.workflow.access import api_keys


@transaction.atomic
def invite(*, actor: User, name: str, username: str, email: str, role: str) -> User:
    actor.require(Duty.ADMINISTER)
    if User.objects.filter(Q(username__iexact=username) | Q(email__iexact=email)).exists():
        raise ConflictError("A colleague already has that username or email address.")
    user = User.objects.create_user(username, email, name=name, role=role)
    ledger.append("user.invited", actor=actor, user=user.pk, role=role)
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
def change(*, actor: User, user_id: int, role: str, is_active: bool) -> None:
    actor.require(Duty.ADMINISTER)
    administrators = User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True)
    if [user.pk for user in administrators] == [user_id] and not (role == Role.ADMIN and is_active):
        raise ConflictError("This is the only administrator. Appoint another one first.")
    User.objects.filter(pk=user_id).update(role=role, is_active=is_active)
    ledger.append("user.changed", actor=actor, user=user_id, role=role, is_active=is_active)


@transaction.atomic
def reset_sign_in(*, actor: User, user: User) -> None:
    """For a lost password or phone. It also ends their sessions."""
    actor.require(Duty.ADMINISTER)
    user.set_unusable_password()
    user.save(update_fields=["password"])
    for credential in (Authenticator, SocialAccount):
        credential.objects.filter(user=user).delete()
    for key in ApiKey.objects.filter(user=user):
        api_keys.revoke(actor=actor, key=key)
    ledger.append("user.reset", actor=actor, user=user.pk)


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
    ledger.append("credentials.issued", user=user.pk, role=role.value)
    return Credentials(user, password, api_key)
