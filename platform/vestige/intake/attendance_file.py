"""A table of the days on which people left, or were last seen."""

from datetime import date, timedelta
from pathlib import Path

from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field

from unlearning.face import manifest
from unlearning.readers.tables import Layout
from vestige.core.errors import InputError
from vestige.gallery.identifiers import MAX_LENGTH, checked_identifier
from vestige.intake.dates import DateColumn

_DATES = {
    "left_on": ("left", "leaving date", "date left", "end date"),
    "last_visit": ("last seen", "last access", "last entry"),
}
_LAYOUT = Layout({"person": manifest.LAYOUT.columns["person"], **_DATES}, required=("person",))
_YEARS = range(1990, 2200)


class Dates(BaseModel):
    """A date that is left out stays as it was."""

    model_config = ConfigDict(extra="forbid")

    identifier: str = Field(min_length=1, max_length=MAX_LENGTH)
    left_on: date | None = Field(default=None, description="Null says that they have not left.")
    last_visit: date | None = None

    def check(self) -> None:
        if any(day and day.year not in _YEARS for day in (self.left_on, self.last_visit)):
            raise InputError(f"A date lies between {_YEARS[0]} and {_YEARS[-1]}.")
        if self.last_visit and self.last_visit > timezone.localdate() + timedelta(days=1):
            raise InputError("A last visit cannot lie in the future.")


def read_reports(
    content: bytes, path: Path, encoding: str | None = None, date_order: str | None = None
) -> list[Dates]:
    """One bad row may mean that the others were misread, so it refuses them all."""
    rows = _LAYOUT.parse(content, path, encoding)
    if not (cells := [cell for row in rows for name in _DATES if (cell := row.cells.get(name))]):
        raise InputError(f"{path} has no date in a column 'left on' or 'last visit'.")
    dates, reports = DateColumn(cells, order=date_order, zone=timezone.get_current_timezone()), []
    for row in rows:
        try:
            given = {name: row.cells[name] for name in _DATES if name in row.cells}
            days = {name: dates.read(cell) if cell else None for name, cell in given.items()}
            reports.append(Dates(identifier=checked_identifier(row.identifier("person")), **days))
            reports[-1].check()
        except InputError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
    return reports
