"""The account that a system's keys share. It holds their site, which nothing can lift.

Tasks go by a system's name. So whatever has that name must stay at the site of its keys.
"""

import uuid

from django.db.models import QuerySet

from vestige.accounts.models import ApiKey, Role, User
from vestige.core.errors import ConflictError
from vestige.gallery.sites import ANYWHERE, checked_site
from vestige.organisation.models import OutsideSystem
from vestige.registry.models import Deployment


def named(name: str) -> QuerySet[User]:
    """The last is the present one. The others are from when it was at other sites."""
    return User.objects.filter(role=Role.SYSTEM, name=name).order_by("pk")


def account_of(name: str, site: str | None = None) -> User:
    """Another site gets a new one, and so nothing that was filed or set up for the last."""
    if (present := named(name).last()) and site in (None, present.site):
        return present
    username = f"system-{uuid.uuid4().hex}"
    return User.objects.create_user(username, name=name, role=Role.SYSTEM, site=site or ANYWHERE)


def site_for_key(name: str, site: str) -> str:
    """Unless a site is given, it is where that system is, or was last."""
    holders = Deployment.objects.filter(holds_templates=True, retired_at=None)
    sites = [
        row.site for rows in (OutsideSystem.objects, holders) for row in rows.filter(name=name)
    ]
    sites += [key.user.site for key in ApiKey.objects.of_system(name)]
    if not sites:
        last = named(name).last()
        return checked_site(site) or (last.site if last else ANYWHERE)
    if checked_site(site) and site != sites[0]:
        where = f"is at {sites[0]}" if sites[0] else "serves every site"
        raise ConflictError(
            f"{name} {where}, and all its keys reach the same people. Put it at {site} first, or "
            "give this key another name."
        )
    return sites[0]


def check_keys_allow(name: str, site: str) -> None:
    """Before anything of that name is put at that site, or at none."""
    for key in ApiKey.objects.of_system(name):
        if key.user.site not in (ANYWHERE, site):
            raise ConflictError(
                f"The API keys of {name} reach {key.reach}, so nothing of that name may serve "
                "another site. Revoke them first, or use another name."
            )


def move(name: str, site: str) -> None:
    """Keys that reached every site are limited to this one. No other key ever changes its site."""
    check_keys_allow(name, site)
    named(name).filter(site=ANYWHERE).update(site=site)
    if named(name).exists():
        account_of(name, site)
