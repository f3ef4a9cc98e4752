"""Bytes to text. It is Unicode unless its encoding is named, and no code page is ever guessed."""

import codecs
import json
import re

from unlearning.errors import InputError

_WITH_A_MARK = ("utf-8-sig", "utf-16", "utf-32")
_UNDECODED = re.compile("[\udc80-\udcff]")


def encoding_of(content: bytes, named: str | None = None) -> str:
    """A byte-order mark outranks what is named."""
    unicode = json.detect_encoding(content)
    return canonical(named) if named and unicode not in _WITH_A_MARK else unicode


def decode_text(content: bytes, what: object, encoding: str | None = None) -> str:
    text = decode_leniently(content, what, encoding)
    if found := _UNDECODED.search(text):
        line = len(text[: found.end()].splitlines())
        raise undecodable(f"{what}: line {line}", encoding_of(content, encoding))
    return text


def decode_leniently(content: bytes, what: object, encoding: str | None = None) -> str:
    """Bytes that do not fit are kept, for a caller that may not need them. See `is_decoded`."""
    used = encoding_of(content, encoding)
    try:
        text = content.decode(used, "surrogateescape")
    except ValueError:
        raise undecodable(what, used) from None
    # Each of these would pass for text in the named code page, and give other identifiers.
    if not (used.startswith("utf") or content.isascii()) and _is_utf8(content):
        raise InputError(
            f"{what} seems to be UTF-8, but its encoding is given as {used}. Give utf-8 instead. "
            f"If it really is {used}, save the file as UTF-8 first."
        )
    if re.search(r"[a-z]\0[a-z]\0[a-z]", text):
        raise InputError(f"{what} may be UTF-16. Save it as UTF-8, or give the encoding utf-16-le.")
    # Old Windows programs end a text file with Ctrl-Z.
    return text.removesuffix("\x1a")


def is_decoded(text: str) -> bool:
    return not _UNDECODED.search(text)


def undecodable(what: object, encoding: str) -> InputError:
    return InputError(
        f"{what} is not {encoding.removesuffix('-sig').upper()} text. Save the file as UTF-8, or "
        "give its encoding, such as cp1252 (Western Europe) or cp1250 (Central Europe)."
    )


def canonical(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Some codecs, such as base64, are not for text.
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is no encoding. Try cp1252 or cp1250.") from None


def _is_utf8(content: bytes) -> bool:
    return is_decoded(content.decode("utf-8", "surrogateescape"))
