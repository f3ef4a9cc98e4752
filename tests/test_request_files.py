"""Requests, deadlines and dates, with no installation."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unlearning.errors import InputError
from vestige.cases.deadlines import Regime, country_named, deadline
from vestige.cli.main import main
from vestige.intake.dates import ORDERS, DateColumn

CLEAN = "subject,received,country\n007,2026-03-05,DE\nZoë,2026-01-31,DE\n"
EXPECTED = [("007", "2026-03-05", "2026-04-07"), ("Zoë", "2026-01-31", "2026-03-02")]
DAYS = st.dates(date(2018, 5, 25), date(2060, 12, 31))
PATTERNS = {"dmy": "{d}{s}{m}{s}{y}", "mdy": "{m}{s}{d}{s}{y}", "ymd": "{y}{s}{m}{s}{d}"}


@pytest.fixture
def dry_run(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("VESTIGE_HOME", str(tmp_path / "home"))

    def dry_run(content, *flags):
        if isinstance(content, openpyxl.Workbook):
            content.save(tmp_path / "r")
        else:
            (tmp_path / "r").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        status = main(["import", "requests", str(tmp_path / "r"), "--dry-run", "--json", *flags])
        said = json.loads(capsys.readouterr().out)
        assert (status, (tmp_path / "home").exists()) == (2 * bool(said["errors"]), False)
        return said["errors"] or [(r["subject"], r["received"], r["due"]) for r in said["requests"]]

    return dry_run


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read(*cells, order=None, zone=UTC):
    column = DateColumn(cells, order=order, zone=zone)
    return [column.read(cell) for cell in cells]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Requests, first quarter\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("subject,received", "Data Subject ID,Date received (ISO)*"),
        CLEAN.replace("2026-03-05", "05.03.2026").replace("2026-01-31", "31.01.2026"),
        CLEAN.replace("2026-03-05", "3/5/26").replace("2026-01-31", "1/31/26"),
        CLEAN.replace("2026-03-05", "5. März 2026").replace("2026-01-31", '"Jan 31st, 2026"'),
        CLEAN.replace("2026-03-05", "46086").replace("2026-01-31", "2026-01-31 17:05:00"),
        CLEAN.replace("007", '="007"').replace("DE\nZ", "Deutschland\nZ"),
    ],
)
def test_however_it_was_saved_the_requests_are_the_same(dry_run, content):
    assert dry_run(content) == EXPECTED


def test_a_workbook_gives_the_same_with_its_zeros_in_a_format_and_its_table_on_a_later_sheet(
    dry_run,
):
    book = workbook(
        ["Requests"],
        [],
        [None, "Subject", "Received", "Country"],
        [None, 7, datetime(2026, 3, 5), "DE"],  # noqa: DTZ001
        [None, "Zoë", date(2026, 1, 31), "de"],
    )
    book.active["B4"].number_format = "000"
    book.create_sheet("Notes", 0).append(["Read me"])
    assert dry_run(book) == EXPECTED
    book.copy_worksheet(book["Sheet"])
    assert "both hold rows" in dry_run(book)[0]["message"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("8,03/04/2026,DE", "could be 4 March 2026 or 3 April 2026"),
        ("8,2026-02-30,DE", "is not a date"),
        ("8,,DE", "date of receipt is missing"),
        ("8,2017-01-01,DE", "between 25 May 2018 and today"),
        ("8,2026-01-01,Atlantis", "country 'Atlantis' is unknown"),
        ("1.23457E+11,2026-01-01,DE", "spreadsheet has turned"),
        ("8,5 listopada 2025,PL", "is not a date"),
    ],
)
def test_a_fault_names_its_row_and_cause(dry_run, row, cause):
    (error,) = dry_run(f"{CLEAN}\n{row}\n")
    assert (error["line"], cause in error["message"]) == (5, True)


def test_what_would_lose_or_garble_rows_is_refused(dry_run):
    polish = CLEAN.replace("Zoë", "Michał Wałęsa").encode("cp1250")
    assert dry_run(polish, "--encoding", "cp1250")[1][0] == "Michał Wałęsa"
    assert "line 2 opens a quote" in dry_run(CLEAN.replace("DE\nZ", '"DE\nZ'))[0]["message"]
    assert "1,000,000 rows" in dry_run(CLEAN + "\n" * 1_000_100)[0]["message"]
    for mangled in (10**17, date(2026, 1, 2)):
        book = workbook(["subject", "received"], [mangled, "2026-01-01"])
        assert "spreadsheet has turned" in dry_run(book)[0]["message"]


def test_rows_that_disagree_on_the_order_settle_nothing_but_the_flag_does(dry_run):
    mixed = "subject,received\n1,13/01/2026\n2,01/14/2026\n3,02/03/2026\n"
    assert [error["line"] for error in dry_run(mixed)] == [4]
    assert [error["line"] for error in dry_run(mixed, "--date-order", "dmy")] == [3]


@pytest.mark.parametrize(
    ("received", "regime", "country", "due"),
    [
        ("2026-08-31", "gdpr", "DE", "2026-09-30"),
        ("2026-01-31", "gdpr", "", "2026-03-02"),
        ("2027-02-01", "gdpr", "DE", "2027-03-01"),
        ("2026-03-05", "gdpr", "", "2026-04-06"),
        ("2025-12-06", "gdpr", "de-by", "2026-01-07"),
        ("2025-12-06", "gdpr", "Germany", "2026-01-06"),
        ("2026-07-31", "uk-gdpr", "", "2026-09-01"),
        ("2026-01-14", "ccpa", "US", "2026-02-28"),
    ],
)
def test_deadlines(received, regime, country, due):
    found = deadline(date.fromisoformat(received), Regime(regime), country_named(country))
    assert found.due.isoformat() == due


def test_a_time_with_an_offset_falls_on_the_controllers_day():
    cells = ("2026-03-04T23:30:00Z", "2026-03-05 00:30 UTC+01:00", "March 5, 2026 at 11:30 PM")
    assert read(*cells, zone=ZoneInfo("Europe/Berlin")) == [date(2026, 3, 5)] * 3


@given(
    st.lists(DAYS, min_size=1, max_size=4),
    st.sampled_from(ORDERS),
    st.sampled_from("/.-"),
    st.booleans(),
)
def test_a_column_is_read_rightly_or_refused_and_the_flag_always_settles_it(
    days, order, separator, is_short
):
    cells = [
        PATTERNS[order].format(
            d=f"{day:%d}", m=f"{day:%m}", y=f"{day:%y}" if is_short else day.year, s=separator
        )
        for day in days
    ]
    assert read(*cells, order=order) == days
    could_be_another = is_short or all(day.day <= 12 for day in days)
    with suppress(*[InputError] * could_be_another):
        assert read(*cells) == days


@given(DAYS, st.sampled_from(["%Y%m%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%a, %d %b %Y 09:00"]))
def test_a_date_that_can_be_read_one_way_only_is_read(day, pattern):
    assert read(day.strftime(pattern)) == [day]


@given(st.text("0123456789/.-:+ TZMar", max_size=26) | st.text(max_size=12))
def test_any_text_is_a_date_or_a_clear_refusal(cell):
    try:
        assert isinstance(read(cell)[0], date)
    except InputError as error:
        assert repr(cell) in str(error)  # noqa: PT017


@given(DAYS, st.sampled_from(["", "DE", "FR", "GR"]))
def test_a_deadline_is_the_first_working_day_from_a_month_on(day, country):
    found = deadline(day, Regime.GDPR, country)
    assert (found.unrolled.month - day.month) % 12 == 1
    assert found.unrolled.day == day.day or (found.unrolled + timedelta(1)).day == 1
    assert found.due.weekday() < 5
    assert 0 <= (found.due - found.unrolled).days <= (6 if country else 2)
