"""Read a delimited text table the way people and spreadsheets save one."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from unlearning.errors import InputError
from unlearning.files import MEGABYTE, read_input

MAX_BYTES = 64 * MEGABYTE
_HEADER_WITHIN_ROWS = 30
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]


def read_table(
    path: Path, *, columns: Mapping[str, Collection[str]], required: Collection[str]
) -> list[Row]:
    """Return the rows under the header. `columns` maps each name to its other spellings."""
    text = decode_text(read_input(path, what="table", limit=MAX_BYTES), path)
    names = {
        _plain(spelling): name for name, others in columns.items() for spelling in (name, *others)
    }
    for separator in _SEPARATORS:
        try:
            rows = _read_rows(text, separator, names, required)
        except (csv.Error, InputError) as error:
            raise InputError(f"{path}: {error}") from None
        if rows is not None:
            return rows
    raise InputError(f"{path} has no header row with the columns {' and '.join(required)}.")


def _read_rows(
    text: str, separator: str, names: Mapping[str, str], required: Collection[str]
) -> list[Row] | None:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        header = [names.get(_plain(cell)) for cell in cells]
        if set(required) <= set(header):
            break
        if reader.line_num > _HEADER_WITHIN_ROWS:
            return None
    else:
        return None
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"line {reader.line_num} names the column {name} twice.")

    rows = []
    for raw in reader:
        cells = [clean_cell(cell) for cell in raw]
        if not any(cells) or [names.get(_plain(cell)) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {reader.line_num} has more cells than the header. "
                f"Put quotes around a value that holds {separator!r}."
            )
        cells += [""] * (len(header) - len(cells))
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        rows.append(Row(reader.line_num, named))
    return rows


def clean_cell(cell: str) -> str:
    """Drop what nobody can see: padding, zero-width marks, and how accents were composed."""
    return unicodedata.normalize("NFC", re.sub("[\u200b\u2060\ufeff]", "", cell)).strip()


def clean_identifier(identifier: str) -> str:
    """A no-break or doubled space must not make one person into two."""
    return " ".join(clean_cell(identifier).split())


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def decode_text(content: bytes, path: Path) -> str:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save it as CSV.")
    # Old Windows programs end a text file with Ctrl-Z.
    content = content.removesuffix(b"\x1a")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content:
        guess = from_bytes(content, cp_isolation=["utf_16", "utf_16_le", "utf_16_be"]).best()
        if guess and "\0" not in str(guess):
            return str(guess)
    else:
        for encoding in ("utf-8-sig", "cp1252"):
            try:
                return content.decode(encoding)
            except UnicodeDecodeError:
                continue
    raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
