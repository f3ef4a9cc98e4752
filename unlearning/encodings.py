"""Bytes to text."""

import codecs
from collections.abc import Callable, Sequence

import chardet

from unlearning.errors import InputError

Warn = Callable[[str], object]
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def unheard(warning: str) -> None:
    """For a caller who has nobody to tell."""


def encoding_of(content: bytes, among: Sequence[str]) -> str:
    """The last of them, if none fits."""
    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=among, no_match_encoding=among[-1]
    )
    return found["encoding"] or among[-1]


def decode_text(
    content: bytes, what: object, encoding: str | None = None, warn: Warn = unheard
) -> str:
    """Unless its encoding is named, it is Unicode or Windows' Western code page."""
    # Old Windows programs end a text file with Ctrl-Z.
    content = content.removesuffix(b"\x1a")
    used = canonical(encoding or encoding_of(content, _USUAL))
    try:
        text = content.decode(used)
    except (ValueError, LookupError):
        raise InputError(
            f"{what} is not text in the encoding {used}. Save it as UTF-8, or name its encoding."
        ) from None
    if not (used.startswith("utf") or text.isascii()):
        warn(
            f"{what} is not Unicode, and was read as {used}. "
            "If accents look wrong, save it as UTF-8, or name its encoding."
        )
    return text


def canonical(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"{encoding!r} is no encoding. Try cp1250 or mac_roman.") from None
