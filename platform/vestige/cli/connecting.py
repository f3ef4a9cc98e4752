"""`vestige key`, `vestige host` and `vestige connect`: set up other systems without a browser."""

import os
import sys
from argparse import Namespace

from unlearning.errors import InputError
from vestige import terminal
from vestige.core.exit_codes import Exit
from vestige.startup import start, start_existing

_SECRET = "VESTIGE_CONNECTOR_SECRET"


def issue_key(arguments: Namespace) -> Exit:
    """Only the key goes to standard output, so that a script can take it."""
    start()
    from vestige.accounts.models import CALLS_A_MINUTE, User
    from vestige.accounts.scopes import USUAL_FOR_A_SYSTEM
    from vestige.connectors.forms import NamedForm
    from vestige.workflow.access import api_keys
    from vestige.workflow.access.systems import issue_system_key

    name = NamedForm({"name": arguments.name}).checked()["name"]
    scopes = [scope for given in arguments.scope for scope in given.replace(",", " ").split()]
    rate = CALLS_A_MINUTE if arguments.calls_a_minute is None else arguments.calls_a_minute
    limits = {"days": arguments.days, "calls_a_minute": rate}
    if arguments.user is None:
        key, secret = issue_system_key(
            actor=None, system=name, scopes=scopes or USUAL_FOR_A_SYSTEM, **limits
        )
    elif owner := User.staff().filter(username=arguments.user).first():
        key, secret = api_keys.issue(actor=None, owner=owner, name=name, scopes=scopes, **limits)
    else:
        raise InputError(f"There is no user {arguments.user!r}.")
    print(secret)
    print(f"Key {key.pk} has the scopes {', '.join(key.scopes)}.", file=sys.stderr)
    return Exit.DONE


def list_keys(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.accounts.models import ApiKey

    for key in ApiKey.objects.usable().select_related("user").order_by("pk"):
        line = f"{key.pk}  ...{key.ending}  {key.user}  {key.name}  {','.join(key.scopes)}"
        print(terminal.printable(line))
    return Exit.DONE


def revoke_key(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.accounts.models import ApiKey
    from vestige.workflow.access import api_keys

    if (key := ApiKey.objects.filter(pk=arguments.number).first()) is None:
        raise InputError("There is no key with that number. See 'vestige key list'.")
    api_keys.revoke(actor=None, key=key)
    print(f"Key {key.pk} is revoked.")
    return Exit.DONE


def allow_host(arguments: Namespace) -> Exit:
    start()
    from vestige.workflow.access import allowed_hosts

    print(f"{allowed_hosts.allow(actor=None, address=arguments.address)} may be called.")
    return Exit.DONE


def list_hosts(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.outbound.models import AllowedHost

    for host in AllowedHost.objects.order_by("origin"):
        print(host)
    return Exit.DONE


def remove_host(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.outbound import hosts
    from vestige.outbound.models import AllowedHost
    from vestige.workflow.access import allowed_hosts

    origin = hosts.origin_as_written(arguments.address)
    if (host := AllowedHost.objects.filter(origin=origin).first()) is None:
        raise InputError(f"{origin} is not on the list. See 'vestige host list'.")
    allowed_hosts.remove(actor=None, host=host)
    print(f"{origin} will not be called.")
    return Exit.DONE


def connect(arguments: Namespace) -> Exit:
    if not (secret := os.environ.get(_SECRET)):
        raise InputError(f"Give the system's key or secret in {_SECRET}.")
    start()
    from vestige.connectors.forms import FORMS
    from vestige.workflow.access import systems

    way = arguments.kind.replace("-", "_")
    given = FORMS[way]({**vars(arguments), "secret": secret}).checked()
    system = systems.connect(actor=None, way=way, **given)
    print(terminal.printable(f"{system} answered, and is connected."))
    return Exit.DONE
