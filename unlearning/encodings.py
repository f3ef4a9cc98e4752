"""Text, in whichever encoding it was saved."""

import codecs
import re
from pathlib import Path

from charset_normalizer import from_bytes

from unlearning.errors import InputError

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# What would be nonsense in Windows' Western code page.
_NOT_WESTERN = re.compile(
    rb"""[\x81\x8d\x8f\x90\x9d]  # no character at all
    | [\xc3-\xc5][\x80-\xbf]  # UTF-8, in a file that is not wholly so
    | [\x80-\xff]{4}  # a word in another script
    | [a-z][\x8e\xc0-\xde](?![A-Z])  # a capital that ends or splits a small word
    # A sign that follows a letter, or starts a word.
    | [A-Za-z]
      [\x82-\x84\x86-\x89\x8b\x98\x9b\x9f\xa1-\xa8\xaf\xb1-\xb3\xb5\xb6\xb8\xb9\xbc-\xbf\xf7]
    | (?<![\w\x80-\xff])[\x80\x83\x86\xa3\xa5\xaf][a-z]{2}
    """,
    re.VERBOSE,
)
_ADVICE = "Save it as CSV UTF-8, or name its encoding."


def decode_text(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Unless it is named: Unicode, or else Windows' Western code page if that makes sense."""
    # Old Windows programs end a text file with Ctrl-Z.
    content = content.removesuffix(b"\x1a")
    if encoding:
        try:
            return content.decode(encoding)
        except LookupError:
            raise InputError(f"{encoding!r} is no encoding. Try cp1250 or mac_roman.") from None
        except ValueError:
            raise InputError(f"{path} is not text in the encoding {encoding}.") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content:
        guess = from_bytes(content, cp_isolation=_WIDE).best()
        if guess and "\0" not in str(guess):
            return str(guess)
        raise InputError(f"{path} is not text in a known encoding. {_ADVICE}")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        odd = _NOT_WESTERN.search(content)
    if odd:
        line = len(re.split(rb"\r\n?|\n", content[: odd.start()]))
        raise InputError(f"{path}: line {line} is not text in a known encoding. {_ADVICE}")
    return content.decode("cp1252")
