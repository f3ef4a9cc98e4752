"""The certificate as a PDF/A-3 file."""

import contextlib
import io
import logging
import re
import threading
from collections.abc import Mapping
from types import ModuleType

import qrcode
import rfc8785
from django.template.loader import render_to_string
from django.utils.html import format_html_join
from PIL import ImageFile

from vestige.certificates.characters import code_of, font_for
from vestige.certificates.outcome import Outcome
from vestige.certificates.statement import ATTACHMENT_NAME, Statement
from vestige.core.errors import InputError

_of_this_thread = threading.local()


def load_weasyprint() -> ModuleType:
    try:
        # Without Pango it prints a long notice before it raises.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            import weasyprint
    except OSError:
        raise InputError(
            "Pango is missing. Install it: 'apt-get install libpango-1.0-0 libpangoft2-1.0-0 "
            "libharfbuzz-subset0 fonts-dejavu-core' on Debian or Ubuntu, 'brew install pango' on "
            "macOS."
        ) from None
    # WeasyPrint turns this on for the whole process, and half a photo would then be enrolled.
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    module: ModuleType = weasyprint
    return module


def render_pdf(statement: Statement) -> bytes:
    weasyprint = load_weasyprint()
    rows = statement.rows
    page = render_to_string(
        "certificate.html",
        {
            "statement": statement,
            "outcome": Outcome(statement, statement.grade, is_to_the_person=True),
            "findings": rows,
            "look_up": statement.verify_url.removesuffix(f"{statement.request_id}/"),
            "qr": _qr(statement.verify_url),
            "is_trained_anew": any(erasure.is_trained_anew for erasure in statement.erasures),
            "is_exported": any(review.exported_to for review in statement.reviews),
        },
    )

    def write(page: str) -> tuple[bytes, set[str]]:
        attachment = weasyprint.Attachment(
            file_obj=io.BytesIO(rfc8785.dumps(statement.model_dump(mode="json"))),
            name=ATTACHMENT_NAME,
            description="The same statement, for programs",
            created=statement.issued_at,
            modified=statement.issued_at,
            relationship="Data",
        )
        return _written(page, pdf_variant="pdf/a-3b", attachments=[attachment])

    pdf, missing = write(page)
    _check_has_letters(missing, "the certificate")
    if missing:
        # No font would help, and few names can be changed. The attachment keeps the exact text.
        pdf, missing = write(page.translate({ord(c): f"[{code_of(c)}]" for c in missing}))
    if missing:
        raise InputError(f"The character {code_of(min(missing))} would print as a box.")
    return pdf


def check_fonts(texts: str | Mapping[str, str]) -> None:
    """Each text may come under words that say what it is."""
    named = {"the text": texts} if isinstance(texts, str) else texts
    paragraph = '<p style="font-family: Noto Sans, sans-serif; overflow-wrap: anywhere">{}</p>'
    _, missing = _written(format_html_join("", paragraph, zip(named.values())))
    for what, text in named.items():
        _check_has_letters(missing & set(text), what)
    _check_has_letters(missing, "the text")


def _check_has_letters(missing: set[str], what: str) -> None:
    for character in sorted(missing):
        if font := font_for(character):
            raise InputError(
                f"No installed font has the character {code_of(character)} in {what}, so it "
                f"would print as a box. Install {font}, restart the worker, and try again."
            )


def _written(page: str, **options: object) -> tuple[bytes, set[str]]:
    """Also returns the characters that no font has."""
    weasyprint = load_weasyprint()
    fetch_nothing = weasyprint.URLFetcher(allowed_protocols=())
    document = weasyprint.HTML(string=page, url_fetcher=fetch_nothing)
    logger, missing = logging.getLogger("weasyprint"), _MissingGlyphs()
    logger.addFilter(missing)
    try:
        return document.write_pdf(font_config=_fonts(), **options), missing.characters
    finally:
        logger.removeFilter(missing)


def _fonts() -> object:
    """They take long to load, and Pango's may be used by one thread alone."""
    if not hasattr(_of_this_thread, "fonts"):
        _of_this_thread.fonts = load_weasyprint().text.fonts.FontConfiguration()
    return _of_this_thread.fonts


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
        self.characters: set[str] = set()
        self._thread = threading.get_ident()

    def filter(self, record: logging.LogRecord) -> bool:
        found = re.match(r"\.notdef glyph.*U\+([0-9A-F]+)\)$", record.getMessage(), re.DOTALL)
        if found and record.thread == self._thread:
            self.characters.add(chr(int(found[1], 16)))
            return False
        return True
