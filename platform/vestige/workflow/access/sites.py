"""Add sites, and say which systems, keys and deployments belong to each."""

from django.db import transaction

from vestige.accounts.models import ApiKey, Duty, User
from vestige.core.errors import InputError
from vestige.gallery.sites import checked_site
from vestige.ledger import services as ledger
from vestige.organisation.models import FILE_STORES, OutsideSystem, Site
from vestige.recovery import journal
from vestige.registry.models import Deployment
from vestige.workflow.access import system_accounts


@transaction.atomic
def add(*, actor: User | None, name: str) -> Site:
    if actor:
        actor.require(Duty.ADMINISTER)
    site, is_new = Site.objects.get_or_create(name=name)
    if is_new:
        ledger.append("site.added", actor=actor, site=name)
        transaction.on_commit(journal.record_systems)
    return site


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
    ledger.append("site.changed", actor=actor, system=system, site=site)
    transaction.on_commit(journal.record_systems)
    if deployment := deployments.first():
        transaction.on_commit(lambda: journal.record_model(deployment.version.model_id))
