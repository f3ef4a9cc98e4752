"""Read a table the way people and spreadsheets save one: as delimited text, or as XLSX."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from unlearning.errors import InputError
from unlearning.files import MEGABYTE, read_input
from unlearning.readers.encodings import decode_leniently, encoding_of, is_decoded, undecodable

MAX_BYTES = 64 * MEGABYTE
MAX_ROWS = 1_000_000
_HEADER_WITHIN_ROWS = 30
# A spreadsheet has no more columns. The longest row has room for a template in each.
_MOST_COLUMNS, _LONGEST_ROW = 16_384, 2_000_000
_SEPARATORS = ",;\t|"
_END = "\uffff"
# What a spreadsheet leaves of an id: a rounded number, a date, or a formula's error.
_MANGLED = re.compile(r"\d[.,]?\d*E\+\d+|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d|#(N/A|[A-Z/0]+[!?])")
# A float holds fifteen digits for certain.
_EXACT_DIGITS = 15
_SCIENTIFIC = re.compile(r"\d[.,]?(\d*)e\+(\d{1,3})")
_LONG_FLOAT = re.compile(rf"[1-9]\d{{{_EXACT_DIGITS},}}[.,]0+")
# Two ways to keep a spreadsheet from dropping leading zeros.
_GUARDED = re.compile(r"=\"(.*)\"|'(\d+)")
# None of the checks on an identifier can object to such a one, or change it.
_PLAINLY_A_NAME = re.compile(r"[A-Za-z][!-~]*|[\w-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_UNSEEN = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_ASCII_MARKS = bytes(code for code in range(128) if not chr(code).isalnum())

_Lines = Iterator[tuple[int, list[str]]]


@dataclass(slots=True)
class Row:
    line: int
    cells: Mapping[str, str]

    def identifier(self, column: str) -> str:
        if _PLAINLY_A_NAME.fullmatch(written := self.cells.get(column, "")):
            return written
        if guarded := _GUARDED.fullmatch(written):
            return clean_identifier(guarded[1] or guarded[2] or "")
        if _MANGLED.fullmatch(written) or _is_rounded(written):
            raise InputError(
                f"A script or a spreadsheet has turned the {column} into {written!r}. "
                "Format the column as text, and enter it again."
            )
        if _CONTROL.search(identifier := clean_identifier(written)):
            raise InputError(f"The {column} {written!r} holds a control character.")
        return identifier


@dataclass(frozen=True)
class Layout:
    """`columns` maps each column's name to its other spellings."""

    columns: Mapping[str, Collection[str]]
    required: Collection[str]

    def read(self, path: Path, encoding: str | None = None) -> list[Row]:
        return self.parse(read_input(path, what="table", limit=MAX_BYTES), path, encoding)

    def parse(self, content: bytes, path: Path, encoding: str | None = None) -> list[Row]:
        return list(self.rows(content, path, encoding))

    def rows(self, content: bytes, path: Path, encoding: str | None = None) -> Iterator[Row]:
        """Those under the header. Titles and other columns may be in any code page."""
        if content.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{path} is an old or locked workbook. Save it as XLSX or CSV.")
        is_workbook = content.startswith(b"PK\x03\x04")
        text = "" if is_workbook else decode_leniently(content, path, encoding)
        if re.match(r"\s*<(!doctype|html|table|\?xml)", text, re.IGNORECASE):
            raise InputError(f"{path} is a web page or XML. Save it as XLSX or CSV.")
        misfit = "" if is_decoded(text) else encoding_of(content, encoding)
        try:
            rows = self._of_sheet(content) if is_workbook else self._of_text(text)
            for row in rows or ():
                if misfit:
                    _check_ascii(row, misfit)
                yield row
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if rows is None and misfit:
            raise undecodable(path, misfit)
        if rows is None:
            wanted = " and ".join(self.required)
            raise InputError(f"{path} has no header row with the columns {wanted}.")

    def _of_text(self, text: str) -> Iterator[Row] | None:
        if max(text.count("\n"), text.count("\r")) > MAX_ROWS + _HEADER_WITHIN_ROWS:
            raise _too_long()
        text = text.replace("\0", "")  # Exports of fixed width pad with them.
        for separator in _SEPARATORS:
            lines = _split(text, separator)
            if header := self._header(lines):
                return self._rows(lines, header, separator)
        return None

    def _of_sheet(self, content: bytes) -> Iterator[Row] | None:
        # openpyxl is slow to import, and the web process needs only `clean_identifier`.
        from unlearning.readers.workbooks import visible_sheets

        tables = {
            name: self._rows(lines, header)
            for name, lines in visible_sheets(content).items()
            if (header := self._header(lines))
        }
        return _of_the_filled(tables) if tables else None

    def _header(self, lines: _Lines) -> list[str | None] | None:
        for line, cells in islice(lines, _HEADER_WITHIN_ROWS):
            header = [self._name_of(cell) for cell in cells[:_MOST_COLUMNS]]
            if set(self.required) <= set(header):
                for name in filter(None, header):
                    if header.count(name) > 1:
                        raise InputError(f"line {line} names the column {name} twice.")
                return header
        return None

    def _name_of(self, heading: str) -> str | None:
        return self._names.get(_plain(heading)) if heading else None

    @cached_property
    def _names(self) -> dict[str, str]:
        return {_plain(s): name for name, others in self.columns.items() for s in (name, *others)}

    def _rows(self, lines: _Lines, header: list[str | None], separator: str = "") -> Iterator[Row]:
        count, columns = 0, {name: at for at, name in enumerate(header) if name}
        for line, raw in lines:
            named, is_header = {}, True
            for name, at in columns.items():
                named[name] = cell = clean_cell(raw[at]) if at < len(raw) else ""
                is_header = is_header and self._name_of(cell) == name
            if is_header or (not any(named.values()) and _is_blank(raw)):
                continue
            if separator and len(raw) > len(header) and not _is_blank(raw[len(header) :]):
                raise InputError(
                    f"line {line} has more cells than the header. "
                    f"Put quotes around a value that holds {separator!r}."
                )
            if (count := count + 1) > MAX_ROWS:
                raise _too_long()
            yield Row(line, named)


def _of_the_filled(sheets: Mapping[str, Iterator[Row]]) -> Iterator[Row]:
    filled = None
    for name, rows in sheets.items():
        for row in rows:
            if filled not in (None, name):
                raise InputError(f"the sheets {filled!r} and {name!r} both hold rows. Keep one.")
            filled = name
            yield row


def _check_ascii(row: Row, encoding: str) -> None:
    """In a file of another encoding, nothing else is certain: some bytes fit by chance."""
    for column, cell in row.cells.items():
        if not cell.isascii():
            raise undecodable(f"the {column} on line {row.line}", encoding)


def _is_rounded(written: str) -> bool:
    """Whether it is a float that may have lost digits, so that nobody can say whom it meant."""
    if found := _SCIENTIFIC.fullmatch(written):
        return int(found[2]) > min(len(found[1]), _EXACT_DIGITS - 1)
    return bool(_LONG_FLOAT.fullmatch(written))


def _is_blank(cells: list[str]) -> bool:
    return not (any(cells) and clean_cell("".join(cells)))


def _split(text: str, separator: str) -> _Lines:
    line, length = 1, 0

    def written() -> Iterator[str]:
        nonlocal length
        for found in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text):
            if (length := length + len(piece := found[0])) > _LONGEST_ROW:
                raise InputError(
                    f"line {line} has more than {_LONGEST_ROW:,} characters, the limit."
                )
            yield piece

    # A quote that is never closed swallows the rows below it in silence, and this mark with them.
    reader = csv.reader(chain(written(), [_END]), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and _END in cells[-1]:
                if cells != [_END]:
                    raise InputError(f"line {line} opens a quote that is never closed.")
                return
            yield line, cells
            line, length = reader.line_num + 1, 0
    except csv.Error:
        raise InputError(f"line {line} has a cell without end. Is a quote never closed?") from None


def _too_long() -> InputError:
    return InputError(f"it has more than {MAX_ROWS:,} rows, the limit.")


def clean_cell(cell: str) -> str:
    """Drop what nobody can see: padding, zero-width marks, and how accents were composed."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", _UNSEEN.sub("", cell)).strip()


def clean_identifier(identifier: str) -> str:
    """A no-break or doubled space must not make one person into two."""
    return " ".join(clean_cell(identifier).split())


def _plain(heading: str) -> str:
    """Without case, accents, punctuation, or a hint in brackets."""
    # Every row is tried, since a header may be repeated.
    if heading.isascii() and "(" not in heading and "[" not in heading:
        return ascii_letters_and_digits(heading).lower()
    bare = re.sub(r"(?<=.)[(\[].*", "", unicodedata.normalize("NFKD", heading), flags=re.DOTALL)
    return re.sub(r"[\W_]", "", bare).casefold()


def ascii_letters_and_digits(text: str) -> str:
    """Of a text that is all ASCII."""
    return text.encode().translate(None, _ASCII_MARKS).decode()
