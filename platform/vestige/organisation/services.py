from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import salted_hmac

from vestige.accounts.models import Duty, Role, User
from vestige.core.errors import ConflictError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation


def has_administrator() -> bool:
    return User.objects.filter(role=Role.ADMIN).exists()


def welcome_token() -> str:
    """Only whoever starts the server sees it, so no passer-by can claim an empty installation."""
    return salted_hmac("welcome", "", algorithm="sha256").hexdigest()[:32]


def welcome_link() -> str:
    return f"{settings.PUBLIC_URL}{reverse('welcome', args=[welcome_token()])}"


@transaction.atomic
def found(*, organisation: str, name: str, username: str, email: str, password: str) -> User:
    Organisation.objects.update_or_create(pk=1, defaults={"name": organisation})
    if has_administrator():
        raise ConflictError("This installation already has an administrator.")
    if User.objects.filter(username__iexact=username).exists():
        raise ConflictError("A colleague already has that username.")
    user = User.objects.create_user(username, email, password, name=name, role=Role.ADMIN)
    ledger.append(Action.ORGANISATION_FOUNDED, actor=user)
    return user


@transaction.atomic
def change(*, actor: User | None, **fields: str | int | bool | None) -> None:
    if actor:
        actor.require(Duty.ADMINISTER)
    saved, _ = Organisation.objects.update_or_create(pk=1, defaults=fields)
    ledger.append(
        Action.ORGANISATION_CHANGED,
        actor=actor,
        details_days=saved.details_days,
        requires_second_factor=saved.requires_second_factor,
        keeps_no_imports=saved.keeps_no_imports,
        days_after_leaving=saved.days_after_leaving,
        days_after_last_visit=saved.days_after_last_visit,
    )
