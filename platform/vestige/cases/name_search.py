"""Find a request by the start of any word of its name, though the name itself is encrypted."""

import re
import unicodedata

from django.db import transaction
from django.db.models import Q

from vestige.cases.models import Case, NameWord
from vestige.gallery.identifiers import keyed
from vestige.gallery.spellings import plain_forms

# Letters whose stroke or ligature is no accent to Unicode.
_PLAIN = str.maketrans(dict(zip("łøđðħıæœþ", [*"loddhi", "ae", "oe", "th"], strict=True)))
_BETWEEN_WORDS = re.compile(r"[\s,./()\-\u2010-\u2015]+")
_APOSTROPHES = re.compile("['\u2019]")
# As German writes them without the dots.
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
# Chinese, Japanese and Korean names have no spaces, so each of their characters is a word.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]")
_KEY_DIGITS, _MOST_WORDS, _SHORTEST_START, _LONGEST_START = 32, 20, 3, 12


def _words(text: str) -> list[set[str]]:
    """Each in all its plain spellings."""
    spaced = _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text).casefold())
    words = filter(None, _BETWEEN_WORDS.split(spaced.translate(_PLAIN)))
    return [{min(plain_forms(x)) for x in (word, word.translate(_SPELT_OUT))} for word in words]


def _key(word: str) -> str:
    return keyed(f"\0word {word}")[:_KEY_DIGITS]


def add_words(case: Case, name: str) -> None:
    """O'Brien is found as obrien and as brien."""
    words = set[str]().union(*_words(name), *_words(_APOSTROPHES.sub(" ", name)))
    words |= {word[:end] for word in words for end in range(_SHORTEST_START, _LONGEST_START + 1)}
    NameWord.objects.bulk_create(NameWord(case=case, key=_key(word)) for word in words)


def with_every_word(text: str) -> Q:
    if not 0 < len(words := _words(text)) <= _MOST_WORDS:
        return Q(pk__in=[])
    having = (NameWord.objects.filter(key__in=list(map(_key, word))) for word in words)
    return Q(*(Q(id__in=rows.values("case")) for rows in having))


def catch_up() -> None:
    """For requests that an earlier release filed."""
    lacking = Case.objects.filter(name_words=None).exclude(name_key="")
    for case_id in list(lacking.values_list("id", flat=True)):
        with transaction.atomic():
            case = Case.objects.locked(case_id)
            if case.name_key and not case.name_words.exists():
                add_words(case, case.file.details().name)
