"""`vestige user`, `key`, `host`, `site` and `connect`: give access without a browser."""

import os
import sys
from argparse import Namespace

from vestige import terminal
from vestige.accounts.models import CALLS_A_MINUTE, USUAL_FOR_A_SYSTEM, ApiKey, Role, User
from vestige.connectors.forms import FORMS, NamedForm
from vestige.core.errors import InputError
from vestige.organisation.forms import NewSiteForm, PlacementForm
from vestige.organisation.models import Site
from vestige.outbound import hosts
from vestige.outbound.models import AllowedHost
from vestige.registry.services import recogniser_named
from vestige.workflow.access import allowed_hosts, api_keys, sites, systems, team

SECRET = "VESTIGE_CONNECTOR_SECRET"


def issue_key(arguments: Namespace) -> None:
    """Only the key goes to standard output, so that a script can take it."""
    name = NamedForm({"name": arguments.name}).checked()["name"]
    scopes = [scope for given in arguments.scope for scope in given.replace(",", " ").split()]
    rate = CALLS_A_MINUTE if arguments.calls_a_minute is None else arguments.calls_a_minute
    limits = {"days": arguments.days, "calls_a_minute": rate}
    if arguments.user is None:
        key, secret = systems.issue_system_key(
            actor=None,
            system=name,
            site=arguments.site,
            scopes=scopes or USUAL_FOR_A_SYSTEM,
            **limits,
        )
    elif arguments.site:
        raise InputError("Only a connected system's key can be limited to a site.")
    elif owner := User.staff().filter(username=arguments.user).first():
        key, secret = api_keys.issue(actor=None, owner=owner, name=name, scopes=scopes, **limits)
    else:
        raise InputError(f"There is no user {arguments.user!r}.")
    print(secret)
    said = f"Key {key.pk} has the scopes {', '.join(key.scopes)}, and reaches {key.reach}."
    print(terminal.printable(said), file=sys.stderr)


def list_keys(arguments: Namespace) -> None:
    for key in ApiKey.objects.usable().select_related("user").order_by("pk"):
        line = f"{key.pk}  ...{key.ending}  {key.user}  {key.name}  {','.join(key.scopes)}"
        print(terminal.printable(f"{line}  {key.reach}"))


def revoke_key(arguments: Namespace) -> None:
    if (key := ApiKey.objects.filter(pk=arguments.number).first()) is None:
        raise InputError("There is no key with that number. See 'vestige key list'.")
    api_keys.revoke(actor=None, key=key)
    print(f"Key {key.pk} is revoked.")


def issue_user(arguments: Namespace) -> None:
    issued = team.issue_credentials(username=arguments.name, role=Role(arguments.role))
    print(f"Password: {issued.password}\nAPI key:  {issued.api_key}")


def allow_host(arguments: Namespace) -> None:
    print(f"{allowed_hosts.allow(actor=None, address=arguments.address)} may be called.")


def list_hosts(arguments: Namespace) -> None:
    for host in AllowedHost.objects.order_by("origin"):
        print(host)


def remove_host(arguments: Namespace) -> None:
    origin = hosts.origin_as_written(arguments.address)
    if (host := AllowedHost.objects.filter(origin=origin).first()) is None:
        raise InputError(f"{origin} is not on the list. See 'vestige host list'.")
    allowed_hosts.remove(actor=None, host=host)
    print(f"{origin} will not be called.")


def connect(arguments: Namespace) -> None:
    if not (secret := os.environ.get(SECRET)):
        raise InputError(f"Give the system's key or secret in {SECRET}.")
    way = arguments.kind.replace("-", "_")
    model = arguments.model and recogniser_named(arguments.model).id
    given = FORMS[way]({**vars(arguments), "secret": secret, "model": model}).checked()
    system = systems.connect(actor=None, way=way, **given)
    print(terminal.printable(f"{system} answered, and is connected."))
    if system.warning:
        terminal.warn(system.warning)


def add_site(arguments: Namespace) -> None:
    site = sites.add(actor=None, **NewSiteForm(vars(arguments)).checked())
    print(terminal.printable(f"{site} is a site."))


def list_sites(arguments: Namespace) -> None:
    for site in Site.objects.order_by("name"):
        print(terminal.printable(site.name))


def place(arguments: Namespace) -> None:
    sites.place(actor=None, **PlacementForm(vars(arguments)).checked())
    print("It belongs to that site." if arguments.site else "It serves every site.")
