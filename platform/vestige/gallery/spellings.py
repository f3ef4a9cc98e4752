"""Tell when two identifiers may be one, typed in two ways. Only a person may say that they are."""

import re
import unicodedata
from decimal import Decimal

from unlearning.face.images import SUFFIXES
from unlearning.readers.tables import ascii_letters_and_digits

_FILE_SUFFIX = re.compile(rf"(?<=.)({'|'.join(map(re.escape, sorted(SUFFIXES)))})$", re.I)
# It begins with the zero, since that is far quicker to search for.
_LEADING_ZEROS = re.compile(r"0(?<![0-9]0)0*(?=[0-9])")
_ACCENTS, _DIGIT = re.compile("[\u0300-\u036f]"), re.compile(r"\d")
# Without these, it is no file, no float and no printed object.
_DRESS = re.compile(r"""[.,+'"(\[]""")
_LONGEST_NUMBER = 15
_MARKS = ("", " ", "_", "-", ".")
_FLOAT_ENDS = (".0", ",0", ".00", ",00")
_NO_FRACTION = re.compile(r"(?<=[0-9])[.,]0*$")
_SCIENTIFIC = re.compile(r"[0-9]([.,][0-9]+e\+?|e\+)[0-9]{1,3}", re.I)
# As in b'ann', [21.0], np.int64(21) and tensor(21.).
_PRINTED = re.compile(
    r"""b['"](.+)['"]|(?:np\.\w+|tensor|array|decimal)?[(\['"]+(.+?),?['")\]]+""", re.I
)


def plain_forms(identifier: str) -> set[str]:
    """Without case, accents, width, separators, leading zeros, a photo's suffix or a float's dress.

    There can be several, since a zero may lead a group of digits only because of a separator, and
    21.0 may be 21 or 21-0. Their hashes are stored, so a form may be added but never changed.
    """
    folded, forms = _folded(identifier), set[str]()
    bare = _bare(folded)
    for each in {bare, _as_typed(bare)}:
        forms.add(_joined(_LEADING_ZEROS.sub("", each)) or folded)
        forms.add(_LEADING_ZEROS.sub("", _joined(each)) or folded)
    return forms


def float_form(identifier: str) -> str:
    """A plain form that every release has given to all of `as_floats`. Empty if there are none."""
    if not (typed := _as_typed(identifier))[-1:].isdecimal():
        return ""
    # Its end is a digit, so neither it nor a float of it has a suffix to lose.
    return _joined(_LEADING_ZEROS.sub("", _bare(_folded(typed)))) + "0"


def _folded(identifier: str) -> str:
    if identifier.isascii():
        return identifier.lower()
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", identifier).casefold())


def _bare(folded: str) -> str:
    bare = _FILE_SUFFIX.sub("", folded.strip()) if "." in folded else folded.strip()
    if bare.isascii():
        return bare
    # Only the accents of Latin, Greek and Cyrillic go. In other scripts a mark can be a vowel.
    return _DIGIT.sub(lambda digit: str(int(digit[0])), _ACCENTS.sub("", bare))


def are_alike(one: str, other: str) -> bool:
    return not plain_forms(one).isdisjoint(plain_forms(other))


def respellings(identifier: str) -> set[str]:
    """The likeliest other ways to type it, for when the other is known only by its hash."""
    bare = _FILE_SUFFIX.sub("", unicodedata.normalize("NFKC", identifier))
    typed = _as_typed(bare)
    parted = {re.sub(r"[\s_.-]+", mark, each) for mark in _MARKS for each in (bare, typed)}
    changes = (str, str.lower, str.upper, str.title)
    cased = {change(each) for each in (bare, typed, *parted) for change in changes}
    return cased | _padded(bare) | _padded(typed)


def as_floats(identifier: str) -> set[str]:
    """How a dataframe or a spreadsheet most often writes it, if it ends in a number."""
    if not (typed := _as_typed(identifier))[-1:].isdecimal():
        return set()
    return {each + end for each in (typed, _LEADING_ZEROS.sub("", typed)) for end in _FLOAT_ENDS}


def _as_typed(written: str) -> str:
    """What it was before a program printed it as a float, or as the object that held it."""
    if not _DRESS.search(written):
        return written
    if held := _PRINTED.fullmatch(written):
        written = held[1] or held[2]
    if _SCIENTIFIC.fullmatch(written):
        written = f"{Decimal(written.replace(',', '.')):f}"
    return _NO_FRACTION.sub("", written)


def _padded(identifier: str) -> set[str]:
    head = identifier.rstrip("0123456789")
    number = identifier.removeprefix(head)
    widths = range(1, _LONGEST_NUMBER + 1) if number else ()
    return {head + number.lstrip("0").zfill(width) for width in widths}


def _joined(text: str) -> str:
    if text.isascii():
        return ascii_letters_and_digits(text)
    return "".join(character for character in text if unicodedata.category(character)[0] in "LMN")
