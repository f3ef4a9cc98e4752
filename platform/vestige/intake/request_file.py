"""Read a table of requests. Nothing here needs an installation."""

import re
from dataclasses import dataclass
from datetime import date, tzinfo
from pathlib import Path

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from unlearning.files import read_input
from unlearning.readers.tables import MAX_BYTES, Layout, Row
from vestige.cases.deadlines import Regime, country_named, deadline, holidays_under, regime_named
from vestige.core.errors import InputError
from vestige.gallery.identifiers import checked_identifier
from vestige.intake.dates import DateColumn
from vestige.intake.outcome import Remark, Remarks

MAX_REQUESTS = 100_000
_LONGEST_DETAIL = 320
_LAST_YEAR = 2099
_LAYOUT = Layout(
    columns={
        "subject": (
            *("subject id", "subject identifier", "data subject", "data subject id"),
            *("person", "person id", "identifier", "subject identity"),
        ),
        "received": (
            *("date", "date received", "received date", "received on", "received at"),
            *("date of receipt", "request date", "eingang", "eingangsdatum", "date de réception"),
            "time received",
        ),
        "type": ("request type", "type of request"),
        "status": ("request status",),
        "regime": ("regulation", "law"),
        "country": ("country code", "land", "pays"),
        "name": ("full name", "nom"),
        "email": ("email address", "mail"),
    },
    required=("subject", "received"),
)
_ERASURE = re.compile("eras|delet|forg[eo]t|remov|lösch|effac|suppr|17")
_OTHER_RIGHT = re.compile(
    "access|accès|auskunft|sar$|know|cop(y|ie)|export|portab|rectif|correct|bericht|restrict"
    "|object|widerspruch|consent|opt.?out|sell"
)
_ENDED = re.compile(
    "den(y|ied)|reject|refus|declin|withdr|cancel|abgelehnt|"
    r"(completed?|closed|done|fulfilled|resolved|erledigt|abgeschlossen|terminée?|traitée?)\b"
)


@dataclass(frozen=True)
class Request:
    line: int
    subject: str
    received: date
    due: date
    regime: Regime
    country: str
    name: str
    email: str


def read_requests(
    path: Path,
    remarks: Remarks,
    *,
    zone: tzinfo,
    country: str = "",
    date_order: str | None = None,
    encoding: str | None = None,
    content: bytes | None = None,
    most: int = MAX_REQUESTS,
) -> list[Request]:
    """The rows that can be read. `country` is the installation's.

    With `content`, the path is only the file's name.
    """
    content = read_input(path, what="table", limit=MAX_BYTES) if content is None else content
    rows = _LAYOUT.parse(content, path, encoding)
    if len(rows) > most:
        raise InputError(f"{path} has more than {most:,} requests, the limit.")
    if not rows:
        remarks.warnings.append(Remark(f"{path} has no row under its header."))
    reasons = {row.line: why for row in rows if (why := _why_not_filed(row))}
    remarks.warnings += [Remark(f"Passed over: {why}.", line) for line, why in reasons.items()]
    rows = [row for row in rows if row.line not in reasons]
    dates = DateColumn([row.cells["received"] for row in rows], order=date_order, zone=zone)
    requests = []
    for row in rows:
        try:
            requests.append(_request(row, dates, country))
        except InputError as error:
            remarks.errors.append(Remark(str(error), row.line))
    if dates.inferred:
        order = " and ".join(sorted(dates.inferred))
        remarks.warnings.append(
            Remark(f"Dates were read in the order {order}, the only one that fits every row.")
        )
    return requests


def _is_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return True


def _why_not_filed(row: Row) -> str:
    """A register of requests also lists those under other rights, and those that have ended."""
    kind, status = (row.cells.get(column, "") for column in ("type", "status"))
    if _OTHER_RIGHT.search(kind.casefold()) and not _ERASURE.search(kind.casefold()):
        return f"its type is {kind!r}, and not an erasure"
    return f"its status is {status!r}" if _ENDED.match(status.casefold()) else ""


def _request(row: Row, dates: DateColumn, usual_country: str) -> Request:
    subject, cells = row.identifier("subject"), row.cells
    if not cells["received"]:
        raise InputError("The date of receipt is missing.")
    name, email = " ".join(cells.get("name", "").split()), cells.get("email", "")
    if max(len(name), len(email)) > _LONGEST_DETAIL:
        raise InputError(f"A name or an email address has at most {_LONGEST_DETAIL} characters.")
    if email and not _is_address(email):
        raise InputError(
            f"{email!r} is not an email address. Leave the cell empty if there is none."
        )
    received, regime = dates.read(cells["received"]), regime_named(cells.get("regime", ""))
    if received.year > _LAST_YEAR:
        raise InputError(f"The year {received.year} cannot be right.")
    country = country_named(cells.get("country", "")) or holidays_under(regime, usual_country)
    due = deadline(received, regime, country).due
    return Request(
        row.line,
        subject and checked_identifier(subject),
        received,
        due,
        regime,
        country,
        name,
        email,
    )
