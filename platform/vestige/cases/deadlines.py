"""By when a request must be answered. Nothing here needs an installation."""

import os
import re
import unicodedata
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cache
from itertools import count, islice

from dateutil.relativedelta import relativedelta

from vestige.core.errors import InputError

GDPR_APPLIES_FROM = date(2018, 5, 25)
RETENTION_SCHEDULE = "the retention schedule"
LANGUAGES = (
    *("en", "bg", "cs", "da", "de", "el", "es", "et", "fi", "fr", "ga", "hr", "hu", "is"),
    *("it", "lt", "lv", "mt", "nb", "nl", "pl", "pt", "ro", "sk", "sl", "sv"),
)
_CCPA_DAYS = 45
_CCPA_ACKNOWLEDGEMENT_DAYS = 10
_FRIDAY = 4
# The Union's own code for Greece, and what most people write for Britain.
_OTHER_CODES = {"EL": "GR", "UK": "GB"}


class Regime(StrEnum):
    GDPR = "gdpr"
    UK_GDPR = "uk-gdpr"
    CCPA = "ccpa"

    @property
    def right(self) -> str:
        return {
            Regime.GDPR: "GDPR Article 17",
            Regime.UK_GDPR: "UK GDPR Article 17",
            Regime.CCPA: "CCPA section 1798.105",
        }[self]


@dataclass(frozen=True)
class Deadline:
    """`unrolled` is where the period ends, before a weekend or a holiday moves that."""

    unrolled: date
    due: date


def deadline(
    received: date, regime: Regime = Regime.GDPR, country: str = "", *, extended: bool = False
) -> Deadline:
    """A month is counted as in Regulation 1182/71. Without a country, only weekends move it."""
    if regime is Regime.CCPA:
        end = received + timedelta(days=_CCPA_DAYS * (2 if extended else 1))
        return Deadline(end, end)
    # Slow to import, and most pages never need it.
    import holidays

    due = end = received + relativedelta(months=3 if extended else 1)
    code, _, region = (country or ("GB" if regime is Regime.UK_GDPR else "")).partition("-")
    region = region or ("ENG" if code == "GB" else "")
    days_off = holidays.country_holidays(code, region or None) if code else ()
    while due.weekday() > _FRIDAY or due in days_off:
        due += timedelta(days=1)
    return Deadline(end, due)


def holidays_under(regime: str, usual: str) -> str:
    """The country of a request that names none. `usual` is the installation's."""
    is_british = usual.partition("-")[0] == "GB"
    return usual if regime == Regime.GDPR or (regime == Regime.UK_GDPR and is_british) else ""


def acknowledge_by(received: date, regime: Regime) -> date | None:
    """Only the CCPA sets a date. Holidays are not counted out, so it is never late."""
    if regime is not Regime.CCPA:
        return None
    days = (received + timedelta(days=n) for n in count(1))
    working = (day for day in days if day.weekday() <= _FRIDAY)
    return next(islice(working, _CCPA_ACKNOWLEDGEMENT_DAYS - 1, None))


def worded(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def check_received(received: date, today: date) -> None:
    if not GDPR_APPLIES_FROM <= received <= today:
        raise InputError("The date of receipt must lie between 25 May 2018 and today.")


def regime_named(written: str) -> Regime:
    plain = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", written)).casefold()
    names = dict.fromkeys(("", "gdpr", "eugdpr", "dsgvo", "rgpd", "avg", "rodo"), Regime.GDPR)
    names |= {"ukgdpr": Regime.UK_GDPR, "gdpruk": Regime.UK_GDPR}
    names |= {"ccpa": Regime.CCPA, "cpra": Regime.CCPA}
    if plain not in names:
        raise InputError(f"The regime {written!r} is unknown. Write gdpr, uk-gdpr or ccpa.")
    return names[plain]


def country_named(written: str) -> str:
    """An ISO 3166 code such as DE or DE-BY, from a code or a name in a European language."""
    if not (written := written.strip()):
        return ""
    codes = _country_codes()
    if code := codes.get(written.casefold()):
        return code
    from holidays import list_supported_countries

    start, _, region = written.upper().partition("-")
    if (code := codes.get(start.casefold())) and region in list_supported_countries()[code]:
        return f"{code}-{region}"
    raise InputError(f"The country {written!r} is unknown. Write a code such as DE or DE-BY.")


@cache
def _country_codes() -> dict[str, str]:
    from babel import Locale
    from holidays.registry import COUNTRIES

    codes = {alias: entry[1] for entry in COUNTRIES.values() for alias in entry[1:3]} | _OTHER_CODES
    names = {
        name: code
        for language in reversed(LANGUAGES)
        for code, name in Locale(language).territories.items()
        if code in codes
    }
    return {written.casefold(): code for written, code in (names | codes).items()}


REGIMES = {regime.value: regime.right for regime in Regime}


def usual_country() -> str:
    try:
        return country_named(os.environ.get("VESTIGE_COUNTRY", ""))
    except InputError as error:
        raise InputError(f"VESTIGE_COUNTRY: {error}") from None
