"""A column of dates, as people write them. One that could be read two ways is never guessed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cache

from babel import Locale
from dateutil import parser

from vestige.cases.deadlines import GDPR_APPLIES_FROM, LANGUAGES
from vestige.core.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(
    r"(?:[\s,]+(?:at\s+|um\s+)?|(?<=\d)T)"
    r"(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?\s*(?:[+-]\d\d:?(?:\d\d)?)?)$",
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"(\d{1,4}) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{1,4})\.?")
# Spreadsheets count days from one of two starts.
_EPOCHS = (date(1899, 12, 30), date(1904, 1, 1))
_FILLERS = frozenset(("st", "nd", "rd", "th", "er", "of", "de", "the"))


@dataclass(frozen=True)
class _Written:
    """`readings` gives the date for each order that makes one. `form` says how it is laid out."""

    form: object
    readings: dict[str, date]
    clock: time | None = None


class DateColumn:
    """A row settles the order for others only if they all have its form and none contradicts it."""

    def __init__(self, cells: Sequence[str], *, order: str | None, zone: tzinfo) -> None:
        self._order, self._zone = order, zone
        self._orders: dict[object, set[str]] = {}
        self.inferred: set[str] = set()
        for cell in set(cells):
            with suppress(InputError):
                written = _written(cell, zone)
                self._orders.setdefault(written.form, set(ORDERS)).intersection_update(
                    written.readings
                )

    def read(self, cell: str) -> date:
        """The day, in `zone` if the cell names a time and its offset."""
        written = _written(cell, self._zone)
        days = set(written.readings.values())
        if self._order and written.form:
            days = _among(written, [self._order])
            if not days:
                raise InputError(f"{cell!r} is no date in the order {self._order}.")
        elif len(days) > 1 and len(settled := _among(written, self._orders[written.form])) == 1:
            days = settled
            self.inferred |= self._orders[written.form]
        if len(days) > 1:
            either = " or ".join(f"{day.day} {day:%B %Y}" for day in sorted(days))
            advice = ", or give the order of the dates" if written.form else ""
            raise InputError(f"{cell!r} could be {either}. Write it as YYYY-MM-DD{advice}.")
        (day,) = days
        if written.clock and written.clock.tzinfo:
            return datetime.combine(day, written.clock).astimezone(self._zone).date()
        return day


def _among(written: _Written, orders: Collection[str]) -> set[date]:
    return {day for order, day in written.readings.items() if order in orders}


def _written(cell: str, zone: tzinfo) -> _Written:
    text, clock = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", cell).lstrip("'").split()), None
    form: object = None
    readings: dict[str, date] = {}
    with suppress(ValueError, OverflowError):
        if found := _TIME.search(text):
            # dateutil would read "UTC+02:00" the POSIX way, as two hours behind.
            clock = parser.parse(re.sub(r"(?i)(UTC|GMT)(?=\s*[+-])", "", found[1]).upper()).timetz()
            text = text[: found.start()]
        if re.fullmatch(r"20\d{6}", text):
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            readings = _counted(int(text[:5]), datetime.now(zone).date())
        elif found := _NUMBERS.fullmatch(text):
            form, readings = _numbered(found[1], found[3], found[4], separator=found[2])
        else:
            form, readings = _worded(text)
    if not readings:
        raise InputError(f"{cell!r} is not a date. Write it as YYYY-MM-DD.")
    return _Written(form, readings, clock)


def _counted(days: int, today: date) -> dict[str, date]:
    """The later start puts a recent day four years on, which rules it out."""
    usual, later = (epoch + timedelta(days) for epoch in _EPOCHS)
    return {"1900": usual} | ({"1904": later} if later <= today else {})


def _numbered(*parts: str, separator: str) -> tuple[object, dict[str, date]]:
    readings = {}
    for order in ORDERS:
        named = dict(zip(order, parts, strict=True))
        if day := _date(named["y"], int(named["m"]), named["d"]):
            readings[order] = day
    return None if len(parts[0]) == 4 else (separator, len(parts[2]) == 4), readings


def _worded(text: str) -> tuple[object, dict[str, date]]:
    months, weekdays = _names()
    numbers, words = re.findall(r"\d+", text), re.findall(r"[^\W\d_]+", text.casefold())
    words = [word for word in words if word not in _FILLERS]
    if len(words) == 2 and words[0] in weekdays:
        del words[0]
    if len(numbers) != 2 or len(words) != 1 or len(meant := months.get(words[0], set())) != 1:
        return None, {}
    (month,) = meant
    # A spreadsheet's "05-Mar-26". Nobody puts a short year before the month's name.
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    found = _date(year, month, day)
    return None, {"named": found} if found else {}


def _date(year: str, month: int, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    try:
        found = date(int(year) + 2000 * (len(year) == 2), month, int(day))
    except ValueError:
        return None
    return found if len(year) == 4 or found.year >= GDPR_APPLIES_FROM.year else None


@cache
def _names() -> tuple[dict[str, set[int]], set[str]]:
    """Which months each name means, which can differ between languages; and the weekdays."""
    months: dict[str, set[int]] = {"sept": {9}, "mrz": {3}, "jänner": {1}}
    weekdays: set[str] = set()
    for locale in map(Locale, LANGUAGES):
        for use in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                weekdays |= {
                    name.casefold().rstrip(".") for name in locale.days[use][width].values()
                }
                for number, name in locale.months[use][width].items():
                    months.setdefault(name.casefold().rstrip("."), set()).add(number)
    return months, weekdays
