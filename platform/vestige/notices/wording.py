"""The notices' templates. They take `$name` and run nothing, so editing one is safe."""

import tomllib
from functools import cache
from string import Template

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.core.assets import TEMPLATE_FOLDER
from vestige.core.errors import InputError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.notices.models import Kind, Wording

_OPTIONAL = {"name", "organisation", "contact", "reference", "received", "due", "status_link"}
# A recipient is told nothing of the person.
_OPTIONAL_FOR_RECIPIENTS = {"organisation", "contact"}


@cache
def _shipped() -> dict[str, dict[str, str]]:
    return tomllib.loads((TEMPLATE_FOLDER / "notices.toml").read_text(encoding="utf-8"))


def default(kind: Kind) -> Wording:
    return Wording(kind=kind, **_shipped()[kind])


def current(kind: Kind) -> Wording:
    return Wording.objects.filter(kind=kind).first() or default(kind)


def required(kind: Kind) -> set[str]:
    """What the law or the truth needs this notice to say."""
    return set(Template(default(kind).body).get_identifiers()) - _OPTIONAL


def allowed(kind: Kind) -> set[str]:
    return required(kind) | (_OPTIONAL_FOR_RECIPIENTS if kind is Kind.NEW_MODEL else _OPTIONAL)


@transaction.atomic
def change(*, actor: User, kind: Kind, subject: str, body: str) -> None:
    actor.require(Duty.WORD_NOTICES)
    both = Template(f"{subject}\n{body}")
    if not both.is_valid():
        raise InputError("A $ must start a placeholder. Write $$ for the sign itself.")
    if unknown := set(both.get_identifiers()) - allowed(kind):
        raise InputError(f"This notice has no placeholder {as_written(unknown)}.")
    if missing := required(kind) - set(Template(body).get_identifiers()):
        raise InputError(f"The text must keep {as_written(missing)}.")
    Wording(kind=kind, subject=subject, body=body).save()
    ledger.append(Action.WORDING_CHANGED, actor=actor, kind=kind.value)


@transaction.atomic
def reset(*, actor: User, kind: Kind) -> None:
    actor.require(Duty.WORD_NOTICES)
    Wording.objects.filter(kind=kind).delete()
    ledger.append(Action.WORDING_RESET, actor=actor, kind=kind.value)


def as_written(names: set[str]) -> str:
    return ", ".join(f"${name}" for name in sorted(names))
