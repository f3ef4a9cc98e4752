"""What VESTIGE_PRODUCTION refuses, and what it adds."""

from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from vestige.core.errors import InputError
from vestige.core.home import Home

_SHORTEST_SECRET = 16
_PLACEHOLDERS = ("change", "example", "password", "secret", "vestige", "postgres", "guest")
_YEAR = 365 * 24 * 60 * 60

SETTINGS: dict[str, Any] = {
    "SECURE_SSL_REDIRECT": True,
    "SECURE_HSTS_SECONDS": _YEAR,
    "SECURE_HSTS_INCLUDE_SUBDOMAINS": True,
    "SECURE_HSTS_PRELOAD": True,
}


def check(
    *,
    home: Home,
    public: SplitResult,
    database: str,
    broker: SplitResult | None,
    metrics_token: str,
) -> None:
    """It names every fault at once."""
    needs = {
        "VESTIGE_PUBLIC_URL must start with https://.": public.scheme == "https",
        "VESTIGE_DATABASE_URL must name a PostgreSQL database.": database,
        "VESTIGE_BROKER_URL must name a Redis or RabbitMQ server.": broker,
        "VESTIGE_KEY_FOLDER must lie outside the home.": not home.keys.is_relative_to(home.root),
    }
    # A database may know its caller by a socket or a certificate. A broker needs a password.
    secrets = {
        "VESTIGE_DATABASE_URL": urlsplit(database).password,
        "VESTIGE_BROKER_URL": (broker.password or "") if broker else None,
        "VESTIGE_BUCKET_SECRET": home.bucket.bucket.secret if home.bucket else None,
        "VESTIGE_METRICS_TOKEN": metrics_token or None,
    }
    faults = [fault for fault, is_met in needs.items() if not is_met]
    faults += [
        f"{name} needs a random secret of at least {_SHORTEST_SECRET} characters."
        for name, secret in secrets.items()
        if secret is not None and _is_guessable(unquote(secret))
    ]
    if faults:
        raise InputError("VESTIGE_PRODUCTION is set, so:\n" + "\n".join(f"- {f}" for f in faults))


def _is_guessable(secret: str) -> bool:
    is_placeholder = any(word in secret.lower() for word in _PLACEHOLDERS)
    return is_placeholder or len(secret) < _SHORTEST_SECRET or len(set(secret)) < 5
