"""Which characters a certificate can print. The server has no fonts, so this asks none."""

import unicodedata

from fontTools.unicodedata import script, script_name

from vestige.core.errors import InputError

_LAST_EVERYDAY = "\uffff"
# Of the signs that belong to no script: punctuation, currencies, arrows and mathematics.
_SIGNS = (
    *(range(0x20, 0x7F), range(0xA0, 0x370), range(0x600, 0x700), range(0x964, 0x966)),
    *(range(0x2000, 0x2028), range(0x202F, 0x2060), range(0x2070, 0x2300), range(0x3000, 0x3100)),
    range(0xFF01, 0xFFA0),
)


def font_for(character: str) -> str | None:
    """What to install for a letter. None for a sign, or a letter too rare for the usual fonts."""
    code = script(character)
    if code.startswith("Z") or character > _LAST_EVERYDAY:
        return None
    if code in ("Hani", "Hang", "Hira", "Kana", "Bopo"):
        return "the font Noto Sans CJK (on Debian, fonts-noto-cjk)"
    family = "" if code in ("Latn", "Grek", "Cyrl") else f" {script_name(code)}"
    return f"the font Noto Sans{family} (on Debian, fonts-noto-core)"


def code_of(character: str) -> str:
    return f"U+{ord(character):04X}"


def check_printable(text: str, what: str) -> None:
    for place, character in enumerate(text, 1):
        is_sign = character in "\t\r\n" or any(ord(character) in signs for signs in _SIGNS)
        if unicodedata.category(character) == "Cn" or not (is_sign or font_for(character)):
            raise InputError(
                f"{what} holds a character that a certificate cannot print: "
                f"{code_of(character)}, at place {place}. Use plain words instead."
            )
