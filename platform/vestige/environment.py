"""Settings that are checked as they are read. They need neither Django nor an installation."""

import os
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from unlearning.errors import InputError
from vestige.cases.deadlines import country_named


def time_zone() -> ZoneInfo:
    try:
        return ZoneInfo(os.environ.get("VESTIGE_TIME_ZONE") or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError("VESTIGE_TIME_ZONE must name a zone, such as Europe/Berlin.") from None


def country() -> str:
    try:
        return country_named(os.environ.get("VESTIGE_COUNTRY", ""))
    except InputError as error:
        raise InputError(f"VESTIGE_COUNTRY: {error}") from None


def snapshot_days() -> int | None:
    """None if the operator has not said."""
    if not (written := os.environ.get("VESTIGE_SNAPSHOT_DAYS", "").strip()):
        return None
    if not (written.isdecimal() and len(written) < 5):
        raise InputError("VESTIGE_SNAPSHOT_DAYS must be a whole number of days, below 10,000.")
    return int(written)
