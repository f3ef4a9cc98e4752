"""Settings that are checked as they are read. They need neither Django nor an installation."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from vestige.core.buckets import Bucket, Object
from vestige.core.errors import InputError

_MAIL_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}


def time_zone() -> ZoneInfo:
    try:
        return ZoneInfo(os.environ.get("VESTIGE_TIME_ZONE") or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError("VESTIGE_TIME_ZONE must name a zone, such as Europe/Berlin.") from None


def days(variable: str, *, least: int = 0) -> int | None:
    """None if the operator has not said."""
    if not (written := os.environ.get(variable, "").strip()):
        return None
    if not (written.isdecimal() and len(written) < 5 and int(written) >= least):
        raise InputError(f"{variable} must be a whole number of days, from {least} to 9,999.")
    return int(written)


def hosted_database_days() -> int | None:
    declared = days("VESTIGE_HOSTED_DATABASE_DAYS", least=1)
    if declared and not os.environ.get("VESTIGE_DATABASE_URL"):
        raise InputError("VESTIGE_HOSTED_DATABASE_DAYS is set, but VESTIGE_DATABASE_URL is not.")
    return declared


def number(variable: str, *, usual: float, most: float) -> float:
    try:
        value = float(os.environ.get(variable) or usual)
    except ValueError:
        value = 0
    if not 0 < value <= most:
        raise InputError(f"{variable} must be a number above 0, up to {most:,g}.")
    return value


def choice(variable: str, *choices: str) -> str:
    """The first is the default."""
    if (written := os.environ.get(variable, "").strip().lower() or choices[0]) not in choices:
        raise InputError(f"{variable} must be {' or '.join(choices)}.")
    return written


def folders(variable: str) -> list[Path]:
    paths = [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]
    if not all(path.is_absolute() for path in paths):
        raise InputError(f"{variable} must name whole paths, with {os.pathsep} between them.")
    return [path.resolve() for path in paths]


def broker() -> SplitResult | None:
    url = address("VESTIGE_BROKER_URL", ("redis", "rediss", "amqp", "amqps"))
    if url and url.scheme.startswith("redis") and not find_spec("redis"):
        raise InputError("A Redis broker needs the extra [redis].")
    return url


def public_url() -> SplitResult:
    url = address("VESTIGE_PUBLIC_URL") or urlsplit("http://127.0.0.1:8000")
    if url.path.strip("/") or url.query:
        raise InputError("VESTIGE_PUBLIC_URL must have no path, as in https://privacy.example.org.")
    return url._replace(path="", fragment="")


def mail_server() -> dict[str, Any]:
    """Django's mail settings. Empty if no server is named."""
    if (url := address("VESTIGE_MAIL_URL", tuple(_MAIL_PORTS))) is None:
        return {}
    if "@" not in (sender := os.environ.get("VESTIGE_MAIL_FROM", "")):
        raise InputError("VESTIGE_MAIL_URL needs VESTIGE_MAIL_FROM, the sender's address.")
    return {
        "DEFAULT_FROM_EMAIL": sender,
        "EMAIL_HOST": url.hostname,
        "EMAIL_PORT": url.port or _MAIL_PORTS[url.scheme],
        "EMAIL_HOST_USER": unquote(url.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(url.password or ""),
        "EMAIL_USE_TLS": url.scheme == "smtp+starttls",
        "EMAIL_USE_SSL": url.scheme == "smtps",
    }


def sign_on_providers() -> dict[str, Any]:
    """In django-allauth's form. Empty if no provider is named."""
    if (issuer := address("VESTIGE_OIDC_ISSUER")) is None:
        return {}
    client, secret = (os.environ.get(f"VESTIGE_OIDC_{name}") for name in ("CLIENT_ID", "SECRET"))
    if not (client and secret):
        raise InputError(
            "VESTIGE_OIDC_ISSUER needs VESTIGE_OIDC_CLIENT_ID and VESTIGE_OIDC_SECRET."
        )
    provider = {
        "provider_id": "oidc",
        "name": "single sign-on",
        "client_id": client,
        "secret": secret,
        "settings": {"server_url": issuer.geturl().rstrip("/"), "oauth_pkce_enabled": True},
    }
    return {"openid_connect": {"APPS": [provider]}}


def address(variable: str, schemes: tuple[str, ...] = ("https", "http")) -> SplitResult | None:
    if not (written := os.environ.get(variable, "").strip()):
        return None
    try:
        url = urlsplit(written)
        if url.scheme in schemes and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    raise InputError(f"{variable} must be an address that starts with {starts}.")


def bucket() -> Object | None:
    if (url := address("VESTIGE_BUCKET_URL")) is None:
        return None
    name, _, folder = url.path.strip("/").partition("/")
    if not name or url.username:
        raise InputError("VESTIGE_BUCKET_URL must be like https://s3.example.org/bucket.")
    key_id, secret = (os.environ.get(f"VESTIGE_BUCKET_{part}") for part in ("KEY_ID", "SECRET"))
    if not (key_id and secret):
        raise InputError(
            "VESTIGE_BUCKET_URL needs VESTIGE_BUCKET_KEY_ID and VESTIGE_BUCKET_SECRET."
        )
    region = os.environ.get("VESTIGE_BUCKET_REGION") or "us-east-1"
    return Object(Bucket(f"{url.scheme}://{url.netloc}", name, region, key_id, secret), folder)
