"""Which hosts may be called. Addresses are read by the library that calls them."""

import re

import httpx

from vestige.core.errors import InputError
from vestige.outbound.models import AllowedHost

MAX_ADDRESS_LENGTH = 2000
_SCHEMES = ("https", "http", "postgresql")
_HOST = re.compile(rb"[a-z0-9_.:-]{1,253}")


def origin_of(address: str) -> str:
    try:
        url = httpx.URL(address)
        is_sound = url.scheme in _SCHEMES and _HOST.fullmatch(url.raw_host)
    except (httpx.InvalidURL, ValueError):
        is_sound = False
    if not is_sound or len(address) > MAX_ADDRESS_LENGTH or not 0 < (url.port or 1) < 1 << 16:
        raise InputError(
            "An address starts with https://, http:// or postgresql://, and names one host."
        )
    if url.userinfo or url.port == 0:
        raise InputError("An address must hold no username or password, and no port 0.")
    return f"{url.scheme}://{url.netloc.decode()}"


def check_allowed(address: str, *, is_database: bool = False) -> None:
    if origin_of(address).startswith("postgresql:") != is_database:
        raise InputError("A table's address starts with postgresql://, and no other does.")
    if not AllowedHost.objects.filter(origin=(origin := origin_of(address))).exists():
        raise InputError(f"No administrator has allowed calls to {origin}.")


def origin_as_written(address: str) -> str:
    address = address.strip()
    return origin_of(address if "://" in address else f"https://{address}")
