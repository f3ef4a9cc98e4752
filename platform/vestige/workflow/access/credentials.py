import secrets
from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.db import transaction

from unlearning.errors import InputError
from vestige.accounts.duties import Role
from vestige.accounts.models import ApiKey, User
from vestige.accounts.scopes import scopes_of
from vestige.ledger import services as ledger
from vestige.workflow.access import api_keys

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
