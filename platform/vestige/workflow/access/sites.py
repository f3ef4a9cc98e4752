"""Add, rename and remove sites, and say which systems, keys and deployments belong to each."""

from django.db import transaction
from django.db.models import Model

from vestige.accounts.models import ApiKey, Duty, User
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.models import Attendance, SiteMember
from vestige.gallery.sites import checked_site, present_names
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import FILE_STORES, OutsideSystem, Site
from vestige.registry.models import Deployment
from vestige.workflow.access import system_accounts


@transaction.atomic
def add(*, actor: User | None, name: str) -> Site:
    if actor:
        actor.require(Duty.ADMINISTER)
    if not Site.objects.filter(name=name).exists():
        _check_is_free(name)
    site, is_new = Site.objects.get_or_create(name=name)
    if is_new:
        ledger.append(Action.SITE_ADDED, actor=actor, site=name)
    return site


@transaction.atomic
def rename(*, actor: User, site: str, name: str) -> None:
    """Programs that name the site must use the new name from now on."""
    actor.require(Duty.ADMINISTER)
    if name == checked_site(site):
        raise InputError("Nothing has been changed.")
    _check_is_free(name, but_for=site)
    Site.objects.filter(name=site).update(name=name)
    move_rows(site, name)
    ledger.append(Action.SITE_RENAMED, actor=actor, site=site, to=name)


def move_rows(site: str, name: str) -> None:
    tables: list[type[Model]] = [SiteMember, Attendance, OutsideSystem, Deployment, User]
    for table in tables:
        table._base_manager.filter(site=site).update(site=name)


@transaction.atomic
def remove(*, actor: User, site: str) -> None:
    """Whoever was only there may now be anywhere, so every system hears of their erasure."""
    actor.require(Duty.ADMINISTER)
    keys = ApiKey.objects.usable().filter(user__site=checked_site(site)).select_related("user")
    rows = (OutsideSystem.objects, Deployment.objects.filter(retired_at=None))
    names = {row.name for each in rows for row in each.filter(site=site)}
    if names := names | {key.user.name for key in keys}:
        raise ConflictError(f"Move or remove these first: {', '.join(sorted(names))}.")
    Site.objects.filter(name=site).delete()
    forget_members(site)
    ledger.append(Action.SITE_REMOVED, actor=actor, site=site)


def forget_members(site: str) -> None:
    SiteMember.objects.filter(site=site).delete()


def _check_is_free(name: str, *, but_for: str = "") -> None:
    for other in Site.objects.exclude(name=but_for).values_list("name", flat=True):
        if other.casefold() == name.casefold():
            raise ConflictError(f"There is already a site {other}.")
    if (present := present_names([name])[0]) not in (name, but_for):
        raise ConflictError(f"That was once the name of {present}, and the ledger still uses it.")


@transaction.atomic
def place(*, actor: User | None, system: str, site: str) -> None:
    """Tasks that it already has stay. Without a site, it serves them all."""
    if actor:
        actor.require(Duty.ADMINISTER)
    systems = OutsideSystem.objects.filter(name=system).exclude(way__in=FILE_STORES)
    deployments = Deployment.objects.filter(name=system)
    placed = systems.update(site=checked_site(site)) + deployments.update(site=site)
    if not (placed or ApiKey.objects.of_system(system)):
        raise InputError("No outside system, deployment or system's key has that name.")
    system_accounts.move(system, site)
    ledger.append(Action.SITE_CHANGED, actor=actor, system=system, site=site)
