"""Keep the person's name out of text that outlives their data."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vestige.core.errors import InputError

# A shorter identifier, such as "7", turns up in honest sentences, and so does a year.
_SHORTEST_IDENTIFIER = 4
_SHORTEST_NUMBER = 5

# Beside a name, these say nothing of whose it is.
_SILENT = re.compile("mr|mrs|ms|mx|miss|dr|prof|sir|jr|sr|the|of|and|for|ltd|llp|llc|inc|gmbh")
_MAILBOXES = re.compile("info|mail|email|contact|hello|office|admin|privacy|legal|me|my|test|user")
# Names that are also everyday words. Only a capital letter makes them a name, and for the
# first kind not even that at the start of a sentence.
_OPENERS = re.compile("an|as|at|be|by|can|do|go|he|her|in|is|it|may|no|on|or|she|so|to|we|will")
_EVERYDAY = re.compile(
    "base|best|black|brown|case|close|data|day|even|face|fair|few|field|free|good|green|hall|hand"
    "|hard|high|hope|key|large|law|link|little|long|low|man|mark|model|more|near|new|page|person"
    "|power|price|read|real|rich|rose|sharp|short|small|still|strong|white|young"
    "|van|von|der|den|de|del|di|da|la|el|bin"
)

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# In these scripts no space marks where a name ends. In the first two, a character is a syllable.
_SYLLABLES = "\u3005\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED = f"{_SYLLABLES}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff"
_TITLES = "先生|女士|小姐|太太|氏|さん|様|씨|님"
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[{_UNSPACED}]+|[^\s\d.,!?:{_UNSPACED}]+")


@dataclass(frozen=True)
class _Word:
    written: str
    opens_sentence: bool

    @property
    def plain(self) -> str:
        return _plain(self.written)

    @property
    def forms(self) -> set[str]:
        """Müller is also written Muller and Mueller."""
        return {self.plain, _plain(self.written.lower().translate(_SPELT_OUT))}

    @property
    def may_be_a_name(self) -> bool:
        if _OPENERS.fullmatch(self.plain):
            return not (self.written.islower() or self.opens_sentence)
        return not (_EVERYDAY.fullmatch(self.plain) and self.written.islower())


def check_is_silent_on(
    identifiers: Iterable[str], text: str, what: str, *, names: Iterable[str] = ()
) -> None:
    """An address counts as an identifier. The refusal gives a place, and repeats no name."""
    wholes, parts = [], []
    for name in names:
        wholes.append(name)
        parts += _words(name)
    for identifier in identifiers:
        wholes.append(identifier)
        parts += _telling_words(identifier)
    words = _words(text)
    positions = [
        *(position for whole in wholes for position in _positions_of_whole(_words(whole), words)),
        *(
            position
            for part in parts
            for position, word in enumerate(words)
            if _repeats(word, part)
        ),
    ]
    if positions:
        raise InputError(
            f"{what} outlives the person's data, so it must not name them. "
            f"Reword it at about word {min(positions) + 1}."
        )


def _telling_words(identifier: str) -> list[_Word]:
    """Of "staff-20417" only the number tells, since everybody's starts alike."""
    mailbox, at, _ = identifier.partition("@")
    words = _words(mailbox)
    if at or not any(word.plain[0].isdecimal() for word in words):
        return [word for word in words if not _MAILBOXES.fullmatch(word.plain)]
    return [word for word in words if word.plain[0].isdecimal()]


def _positions_of_whole(whole: list[_Word], words: list[_Word]) -> Iterator[int]:
    """Where it stands entire, with any separators or none."""
    sought, plain = _joined([word.plain for word in whole]), [word.plain for word in words]
    if sum(len(word.plain) for word in whole) < _SHORTEST_IDENTIFIER:
        return
    for start, first in enumerate(words):
        for end in range(start + 1, min(start + len(whole) + 2, len(words)) + 1):
            is_everyday = end == start + 1 and not first.may_be_a_name
            if _joined(plain[start:end]) == sought and not is_everyday:
                yield start


def _joined(words: list[str]) -> str:
    return "".join([*words[:1], *(word.lstrip("0") for word in words[1:])])


def _repeats(word: _Word, part: _Word) -> bool:
    if part.plain[0].isdecimal():
        return len(part.plain) >= _SHORTEST_NUMBER and word.plain == part.plain
    if re.match(f"[{_UNSPACED}]", part.plain):
        return _repeats_unspaced(word.plain, part.plain)
    if len(part.plain) == 1 or _SILENT.fullmatch(part.plain) or not word.may_be_a_name:
        return False
    # A longer name also with the s of a plural or a genitive, or run together with another.
    endings = ("", "s") if len(part.plain) >= _SHORTEST_IDENTIFIER else ("",)
    sought = {form + ending for form in part.forms for ending in endings}
    pieces = re.split("(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", word.written)
    return not sought.isdisjoint({*word.forms, *map(_plain, pieces)})


def _repeats_unspaced(run: str, part: str) -> bool:
    """One character is an everyday word too, so it tells only alone or before a title."""
    if not re.match(f"[{_SYLLABLES}]", part):
        return len(part) > 1 and part in run
    pairs = (part[start : start + 2] for start in range(len(part) - 1))
    surname = re.escape(part[0])
    return any(pair in run for pair in pairs) or bool(
        re.search(f"^{surname}$|{surname}(?:{_TITLES})", run)
    )


def _words(text: str) -> list[_Word]:
    text = "".join(map(_kept, unicodedata.normalize("NFKC", text)))
    return [
        _Word(found[0], text[: found.start()].rstrip()[-1:] in ".!?:")
        for found in _WORD.finditer(text)
        if _plain(found[0])
    ]


def _kept(character: str) -> str:
    """What is invisible goes, and any other sign parts two words."""
    category = unicodedata.category(character)
    if category[0] in "LMN" or character in ".,!?:":
        return character
    return "" if category == "Cf" else " "


def _plain(word: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)
