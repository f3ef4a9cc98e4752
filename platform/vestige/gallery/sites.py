"""Which sites a record belongs to, and so which systems may hear of it."""

import json
from collections.abc import Collection, Iterable
from uuid import UUID

from django.db.models import QuerySet

from vestige.accounts.models import User
from vestige.core.errors import InputError, NotAllowedError
from vestige.gallery.models import Person, SiteMember
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.models import Site

ANYWHERE = ""


def checked_site(name: str) -> str:
    if name and not Site.objects.filter(name=name).exists():
        raise InputError("There is no site of that name. An administrator can add it.")
    return name


def present_names(names: Iterable[str]) -> list[str]:
    """Plans and the ledger keep the name that a site had. No other site is ever given that."""
    found = list(names)
    for details in Entry.objects.filter(action=Action.SITE_RENAMED).values_list(
        "details", flat=True
    ):
        said = json.loads(details)
        found = [said["to"] if name == said["site"] else name for name in found]
    return found


def site_of(user: User | None) -> str:
    return user.site if user else ANYWHERE


def site_for(user: User | None, named: str) -> str:
    """The site that somebody means, if they may speak for it."""
    if (own := site_of(user)) and named not in (own, ANYWHERE):
        raise NotAllowedError("A site's system speaks only for its own site.")
    return own or checked_site(named)


def sites_of(people: Collection[UUID]) -> list[str] | None:
    """None if any of them may be anywhere."""
    rows = list(SiteMember.objects.filter(person__in=people).values_list("person", "site"))
    sites = {site for _, site in rows}
    is_known = people and {person for person, _ in rows} == set(people) and ANYWHERE not in sites
    return sorted(sites) if is_known else None


def seen_by(user: User, people: QuerySet[Person]) -> QuerySet[Person]:
    return people.filter(sites__site=site) if (site := site_of(user)) else people


def may_vouch_for(user: User, person: Person) -> bool:
    """A site's system cannot speak for somebody who is known to be only at other sites."""
    return not user.site or user.site in (sites_of([person.id]) or [user.site])


def is_only_at(person: Person, site: str) -> bool:
    return sites_of([person.id]) == [site]


def join(person: Person, site: str, *, is_new: bool) -> bool:
    """Says whether that changed anything. Whoever could be anywhere before still can."""
    if not site:
        return False
    if not (is_new or person.sites.exists()):
        person.sites.create(site=ANYWHERE)
    return person.sites.get_or_create(site=site)[1]


def limit(person: Person) -> bool:
    """To the sites that are named for them, if any are. Says whether that changed anything."""
    is_named = person.sites.exclude(site=ANYWHERE).exists()
    return is_named and bool(person.sites.filter(site=ANYWHERE).delete()[0])
