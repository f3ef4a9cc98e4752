"""Tell when two identifiers may be one, typed in two ways. Only a person may say that they are."""

import re
import unicodedata

from unlearning.face.images import SUFFIXES

_FILE_SUFFIX = re.compile(rf"(?<=.)({'|'.join(map(re.escape, sorted(SUFFIXES)))})$", re.I)
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")
_LONGEST_NUMBER = 15


def plain_forms(identifier: str) -> set[str]:
    """Without case, accents, width, separators, leading zeros or a photo's suffix.

    There can be two, since a zero may lead a group of digits only because of a separator.
    """
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", identifier).casefold())
    # Only the accents of Latin, Greek and Cyrillic go. In other scripts a mark can be a vowel.
    bare = re.sub("[\u0300-\u036f]", "", _FILE_SUFFIX.sub("", folded.strip()))
    bare = re.sub(r"\d", lambda digit: str(int(digit[0])), bare)
    forms = _joined(_LEADING_ZEROS.sub("", bare)), _LEADING_ZEROS.sub("", _joined(bare))
    return {form or folded for form in forms}


def are_alike(one: str, other: str) -> bool:
    return not plain_forms(one).isdisjoint(plain_forms(other))


def respellings(identifier: str) -> set[str]:
    """The likeliest other ways to type it, for when the other is known only by its hash."""
    bare = _FILE_SUFFIX.sub("", unicodedata.normalize("NFKC", identifier))
    parted = {bare, *(re.sub(r"[\s_.-]+", mark, bare) for mark in ("", " ", "_", "-", "."))}
    cased = {change(each) for each in parted for change in (str, str.lower, str.upper, str.title)}
    head = bare.rstrip("0123456789")
    number = bare.removeprefix(head)
    widths = range(1, _LONGEST_NUMBER + 1) if number else ()
    return cased | {head + number.lstrip("0").zfill(width) for width in widths}


def _joined(text: str) -> str:
    return "".join(character for character in text if unicodedata.category(character)[0] in "LMN")
