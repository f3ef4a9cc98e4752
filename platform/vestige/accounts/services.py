import hashlib
import secrets
from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest

from unlearning.errors import InputError
from vestige.accounts.duties import Duty, Role
from vestige.accounts.models import ApiKey, User
from vestige.errors import NotAllowedError
from vestige.ledger import services as ledger


@dataclass(frozen=True)
class Credentials:
    user: User
    password: str
    api_key: str


@transaction.atomic
def issue_credentials(*, username: str, role: Role) -> Credentials:
    """Create the user if need be. Their earlier password and key stop working."""
    password, api_key = secrets.token_urlsafe(12), f"vst_{secrets.token_urlsafe(32)}"
    user = User.objects.filter(username=username).first() or User(username=username)
    user.role = role
    user.set_password(password)
    try:
        user.full_clean()
    except ValidationError as error:
        raise InputError(" ".join(error.messages)) from None
    user.save()
    ApiKey.objects.update_or_create(user=user, defaults={"sha256": _hash(api_key)})
    ledger.append("credentials.issued", user=user.pk, role=role.value)
    return Credentials(user, password, api_key)


def user_for_key(api_key: str) -> User | None:
    return User.objects.filter(apikey__sha256=_hash(api_key), is_active=True).first()


def signed_in(request: HttpRequest, duty: Duty | None = None) -> User:
    if not isinstance(request.user, User):
        raise NotAllowedError("Sign in first.")
    if duty:
        request.user.require(duty)
    return request.user


def _hash(api_key: str) -> str:
    return hashlib.sha256(api_key.encode()).hexdigest()
