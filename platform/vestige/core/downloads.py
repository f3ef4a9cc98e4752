"""Files that are sent as they are made."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


def download(pieces: Iterable[bytes], name: str, media_type: str) -> StreamingHttpResponse:
    disposition = content_disposition_header(True, name) or ""
    return StreamingHttpResponse(
        pieces, content_type=media_type, headers={"Content-Disposition": disposition}
    )


def csv_download(rows: Iterable[Sequence[object]], name: str) -> StreamingHttpResponse:
    def lines() -> Iterator[bytes]:
        yield "\ufeff".encode()  # Without it, Excel takes the file for its own code page.
        for row in rows:
            # Quoted throughout, since some spreadsheets split at semicolons.
            csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(map(_as_text, row))
            yield line.getvalue().encode()

    return download(lines(), name, "text/csv; charset=utf-8")


def _as_text(value: object) -> object:
    """A spreadsheet would run what starts like a formula, and drop an identifier's zeros."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))
    is_number = value.isdecimal() and (value.startswith("0") or len(value) > 15)
    return f"'{value}" if is_formula or is_number else value
