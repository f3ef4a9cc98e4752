"""The cells of an XLSX workbook, as text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

from defusedxml import ElementTree
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import ARC_STYLE

from unlearning.errors import InputError
from unlearning.files import MEGABYTE

MAX_UNPACKED_BYTES = 512 * MEGABYTE
_MOST_COLUMNS = 256
# A spreadsheet keeps fifteen digits of a number, and turns the rest into zeros.
_EXACT_BELOW = 10**15
# A sheet that was formatted down to its end has a million such rows, which openpyxl is slow over.
# A row without a number counts towards those below it, so only long runs of them go.
_EMPTY_ROWS = re.compile(
    rb'(?:<row r="[^>]*(?:(?<=/)>|>(?:<c [^>]*(?:(?<=/)>|></c>))*+</row>))++|(?:<row ?/>){100,}+'
)
_MOST_EMPTY_BYTES, _MOST_EMPTY_CELLS = 150 * MEGABYTE, 300_000

Lines = Iterator[tuple[int, list[str]]]


def visible_sheets(content: bytes) -> dict[str, Lines]:
    """Each sheet's numbered rows, read as they are asked for."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names, size = archive.namelist(), sum(part.file_size for part in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"it unpacks to more than {MAX_UNPACKED_BYTES // MEGABYTE} MB, the limit."
            )
        if "[Content_Types].xml" not in names:
            raise InputError(
                "it is an archive or another kind of workbook. Save it as XLSX or CSV."
            )
        with warnings.catch_warnings(action="ignore"):
            reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
            reader.archive = _Unformatted(io.BytesIO(content))
            reader.read()
            book = reader.wb
    except InputError:
        raise
    except Exception as error:
        raise _damaged(error) from None
    if not book.worksheets:
        raise InputError("it has no ordinary sheet, as in Strict Open XML. Save it as XLSX or CSV.")
    return {s.title: _lines(s) for s in book.worksheets if s.sheet_state == "visible"}


class _Unformatted(zipfile.ZipFile):
    """A workbook without its looks. openpyxl refuses many styles that spreadsheets accept."""

    def open(self, name: Any, *given: Any, **named: Any) -> IO[bytes]:
        file = super().open(name, *given, **named)
        if name == ARC_STYLE:
            return io.BytesIO(_number_formats(file))
        return io.BufferedReader(_FilledRows(file)) if "worksheets/" in str(name) else file


def _number_formats(file: IO[bytes]) -> bytes:
    with file:
        styles = ElementTree.parse(file).getroot()
    styles[:] = [part for part in styles if part.tag.endswith(("}numFmts", "}cellXfs"))]
    for style in styles.iterfind("{*}cellXfs/{*}xf"):
        style.attrib, style[:] = {"numFmtId": style.get("numFmtId", "0")}, []
    written: bytes = ElementTree.tostring(styles)
    return written


class _FilledRows(io.RawIOBase):
    """A row that a piece's end cuts in two stays, which does no harm."""

    def __init__(self, sheet: IO[bytes]) -> None:
        self._sheet, self._piece, self._dropped = sheet, io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._piece.readinto(buffer)) and (raw := self._sheet.read(MEGABYTE)):
            self._piece = io.BytesIO(filled := _EMPTY_ROWS.sub(b"", raw))
            self._dropped += len(raw) - len(filled)
            if self._dropped > _MOST_EMPTY_BYTES:
                raise _too_empty()
        return count


def _too_empty() -> InputError:
    return InputError("it has too many empty rows. Delete them, or save it as CSV.")


def _lines(sheet: Any) -> Lines:
    # Some programs state a size that leaves rows out.
    sheet.reset_dimensions()
    empty = 0
    try:
        for number, row in enumerate(sheet.iter_rows(), start=1):
            if row and any(cell.value is not None for cell in row[:_MOST_COLUMNS]):
                yield number, [_text(c.value, c.number_format) for c in row[:_MOST_COLUMNS]]
            elif (empty := empty + min(len(row), _MOST_COLUMNS)) > _MOST_EMPTY_CELLS:
                raise _too_empty()
    except InputError:
        raise
    except Exception as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> InputError:
    """Whichever parser meets the damage raises an error of its own."""
    return InputError(f"the workbook is damaged or truncated ({type(error).__name__}).")


def _text(value: object, shown_as: str | None) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) >= _EXACT_BELOW:
            return f"{value:E}"
        if value == int(value):
            # An id's leading zeros may lie in the cell's format alone.
            width = len(shown_as) if shown_as and re.fullmatch("0+", shown_as) else 0
            return str(int(value)).zfill(width)
    return "" if value is None else str(value)
