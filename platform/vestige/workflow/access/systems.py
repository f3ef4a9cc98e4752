"""Add and remove outside systems, and give one a key of its own."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction

from vestige.accounts.models import ApiKey, Duty, Scope, User
from vestige.cases.models import Task
from vestige.connectors.kinds import CONNECTORS
from vestige.core import stored_secrets
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.sites import checked_site
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import FILE_STORES, SECRET, OutsideSystem, Way
from vestige.outbound.calls import CallError
from vestige.outbound.hosts import check_allowed
from vestige.registry.models import Deployment
from vestige.workflow.access import api_keys, system_accounts


@transaction.atomic
def add(*, actor: User, name: str, instructions: str = "", site: str = "") -> OutsideSystem:
    """One from which staff erase people by hand."""
    actor.require(Duty.WORD_NOTICES)
    if OutsideSystem.objects.filter(name__iexact=name).exists():
        raise ConflictError("A system already has that name. Change its instructions in the list.")
    return _save(actor, name, instructions=instructions, site=checked_site(site))


@transaction.atomic
def instruct(*, actor: User, system: OutsideSystem, instructions: str) -> None:
    actor.require(Duty.WORD_NOTICES)
    OutsideSystem.objects.filter(pk=system.pk).update(instructions=instructions)
    ledger.append(Action.SYSTEM_INSTRUCTIONS_CHANGED, actor=actor, system=system.pk)


def waits_for_key(key: ApiKey) -> bool:
    """Whether erasures wait for something that only this key lets its system confirm."""
    others = ApiKey.objects.usable().filter(user__in=system_accounts.named(key.user.name))
    others = others.exclude(pk=key.pk)
    lost = set(key.scopes).difference(*(other.scopes for other in others))
    waited_for = {
        Scope.TASKS: OutsideSystem.objects.filter(name=key.user.name, way=Way.ITSELF),
        Scope.RELEASE: Deployment.objects.filter(name=key.user.name, retired_at=None),
    }
    return key.user.is_system and any(s in lost and rows.exists() for s, rows in waited_for.items())


def connect(
    *,
    actor: User | None,
    name: str,
    way: str,
    address: str,
    secret: str,
    details: Mapping[str, object] | None = None,
    site: str = "",
) -> OutsideSystem:
    """It must answer a search for nobody first. The same name again changes its settings."""
    if actor:
        actor.require(Duty.ADMINISTER)
    check_allowed(address, is_database=way == Way.SQL_TABLE)
    fields = {
        "way": way,
        "site": checked_site(site),
        "address": address,
        "details": dict(details or {}),
        "sealed_secret": stored_secrets.seal(SECRET, secret),
    }
    try:
        if warning := CONNECTORS[way](OutsideSystem(**fields)).check():
            fields["details"] = {**(details or {}), "warning": warning}
    except CallError as error:
        raise InputError(f"The system was not connected. {error}") from None
    with transaction.atomic():
        Task.objects.try_soon(name)
        return _save(actor, name, **fields)


@transaction.atomic
def remove(*, actor: User, system: OutsideSystem) -> None:
    """Its keys end with it. Tasks that it has already given rise to stay, to be done by hand."""
    actor.require(Duty.WORD_NOTICES if system.way == Way.STAFF else Duty.ADMINISTER)
    _check_is_no_set(system.name)
    for key in ApiKey.objects.of_system(system.name):
        api_keys.revoke(actor=None, key=key)
    ledger.append(Action.SYSTEM_REMOVED, actor=actor, system=system.pk)
    system.delete()


@transaction.atomic
def issue_system_key(
    *, actor: User | None, system: str, scopes: Collection[str], site: str = "", **limits: Any
) -> tuple[ApiKey, str]:
    """All keys of one name share an account, and so a site. Its tasks are those of that name."""
    if actor:
        actor.require(Duty.ADMINISTER)
    _check_is_no_set(system)
    account = system_accounts.account_of(system, system_accounts.site_for_key(system, site))
    is_reached = OutsideSystem.objects.filter(name=system, way__in=CONNECTORS).exists()
    if Scope.TASKS in scopes and not is_reached:
        _save(actor, system, way=Way.ITSELF, site=account.site)
    return api_keys.issue(actor=actor, owner=account, name=system, scopes=scopes, **limits)


def _check_is_no_set(name: str) -> None:
    if OutsideSystem.objects.filter(name=name, way__in=FILE_STORES).exists():
        raise ConflictError("That is the name of a training set, or of a folder of checkpoints.")


def _save(actor: User | None, name: str, **fields: object) -> OutsideSystem:
    _check_is_no_set(name)
    system, _ = OutsideSystem.objects.update_or_create(name=name, defaults=fields)
    system_accounts.move(name, system.site)
    ledger.append(Action.SYSTEM_ADDED, actor=actor, system=system.pk, way=system.way)
    return system
