"""The cells of an XLSX workbook, as text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date
from typing import Any

import openpyxl

from unlearning.errors import InputError
from unlearning.files import MEGABYTE

MAX_UNPACKED_BYTES = 512 * MEGABYTE
_MOST_COLUMNS = 256
# A spreadsheet keeps fifteen digits of a number, and turns the rest into zeros.
_EXACT_BELOW = 10**15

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
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:
        raise _damaged(error) from None
    if not book.worksheets:
        raise InputError("it has no ordinary sheet, as in Strict Open XML. Save it as XLSX or CSV.")
    return {s.title: _lines(s) for s in book.worksheets if s.sheet_state == "visible"}


def _lines(sheet: Any) -> Lines:
    # Some programs state a size that leaves rows out.
    sheet.reset_dimensions()
    try:
        for number, row in enumerate(sheet.iter_rows(), start=1):
            yield number, [_text(cell.value, cell.number_format) for cell in row[:_MOST_COLUMNS]]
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
