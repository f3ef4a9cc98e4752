"""The certificate as a PDF/A-3 file."""

import contextlib
import io
import logging
import re
import threading
from types import ModuleType

import qrcode
import rfc8785
from django.template.loader import render_to_string
from django.utils.html import format_html
from fontTools import unicodedata
from PIL import ImageFile

from unlearning.errors import InputError
from vestige.certificates.statement import ATTACHMENT_NAME, Statement
from vestige.reviews.presentation import statement_rows


def load_weasyprint() -> ModuleType:
    try:
        # Without Pango it prints a long notice before it raises.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            import weasyprint
    except OSError:
        raise InputError(
            "Pango is missing. Install it: 'apt-get install libpango-1.0-0 libpangoft2-1.0-0 "
            "fonts-dejavu-core' on Debian or Ubuntu, 'brew install pango' on macOS."
        ) from None
    # WeasyPrint turns this on for the whole process, and half a photo would then be enrolled.
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    module: ModuleType = weasyprint
    return module


def render_pdf(statement: Statement) -> bytes:
    weasyprint = load_weasyprint()
    rows = statement_rows(statement)
    page = render_to_string(
        "certificate.html",
        {
            "statement": statement,
            "findings": rows,
            "qr": _qr(statement.verify_url),
            "is_exported": any(review.exported_to for review in statement.reviews),
        },
    )
    attachment = weasyprint.Attachment(
        file_obj=io.BytesIO(rfc8785.dumps(statement.model_dump(mode="json"))),
        name=ATTACHMENT_NAME,
        description="The same statement, for programs",
        created=statement.issued_at,
        modified=statement.issued_at,
        relationship="Data",
    )
    return _written(page, pdf_variant="pdf/a-3b", attachments=[attachment])


def check_fonts(text: str) -> None:
    _written(format_html('<p style="font-family: Noto Sans, sans-serif">{}</p>', text))


def _written(page: str, **options: object) -> bytes:
    weasyprint = load_weasyprint()
    fetch_nothing = weasyprint.URLFetcher(allowed_protocols=())
    document = weasyprint.HTML(string=page, url_fetcher=fetch_nothing)
    logger, missing = logging.getLogger("weasyprint"), _MissingGlyphs()
    logger.addFilter(missing)
    try:
        pdf: bytes = document.write_pdf(**options)
    finally:
        logger.removeFilter(missing)
    if missing.code_points:
        first = min(missing.code_points)
        raise InputError(
            f"No installed font has the character U+{first:04X}, so it would print as a box. "
            f"Install {_font_for(chr(first))}, restart the worker, and try again."
        )
    return pdf


def _font_for(character: str) -> str:
    script = unicodedata.script(character)
    if script in ("Hani", "Hang", "Hira", "Kana", "Bopo"):
        return "the font Noto Sans CJK (on Debian, fonts-noto-cjk)"
    if script.startswith("Z"):
        return "a font that has it, or change the text that holds it"
    family = "" if script in ("Latn", "Grek", "Cyrl") else f" {unicodedata.script_name(script)}"
    return f"the font Noto Sans{family} (on Debian, fonts-noto-core)"


def _qr(address: str) -> dict[str, object]:
    """As one path, since the renderer may fetch no picture."""
    code = qrcode.QRCode(border=2)
    code.add_data(address)
    rows = code.get_matrix()
    dark = (
        f"M{run.start()} {y}H{run.end()}v1H{run.start()}z"
        for y, row in enumerate(rows)
        for run in re.finditer(b"\1+", bytes(row))
    )
    return {"side": len(rows), "path": "".join(dark)}


class _MissingGlyphs(logging.Filter):
    """WeasyPrint only logs a character that no font has."""

    def __init__(self) -> None:
        super().__init__()
        self.code_points: set[int] = set()
        self._thread = threading.get_ident()

    def filter(self, record: logging.LogRecord) -> bool:
        found = re.match(r"\.notdef glyph.*U\+([0-9A-F]+)\)$", record.getMessage(), re.DOTALL)
        if found and record.thread == self._thread:
            self.code_points.add(int(found[1], 16))
            return False
        return True
