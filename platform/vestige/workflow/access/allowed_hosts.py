"""Allow and forbid calls to a host."""

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.outbound.hosts import origin_as_written
from vestige.outbound.models import AllowedHost


@transaction.atomic
def allow(*, actor: User | None, address: str) -> AllowedHost:
    """A bare name means HTTPS. The actor is None for a command."""
    if actor:
        actor.require(Duty.ADMINISTER)
    host, _ = AllowedHost.objects.get_or_create(origin=origin_as_written(address))
    _note(Action.HOST_ALLOWED, actor, host)
    return host


@transaction.atomic
def remove(*, actor: User | None, host: AllowedHost) -> None:
    if actor:
        actor.require(Duty.ADMINISTER)
    _note(Action.HOST_REMOVED, actor, host)
    host.delete()


def _note(action: Action, actor: User | None, host: AllowedHost) -> None:
    ledger.append(action, actor=actor, origin=host.origin)
