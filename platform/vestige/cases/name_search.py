"""Find a request by any word of its name, though the name itself is encrypted."""

import re

from django.db import transaction
from django.db.models import Q

from vestige.cases.models import Case, NameWord
from vestige.gallery.identifiers import keyed
from vestige.gallery.spellings import plain_forms

# Letters whose stroke or ligature is no accent to Unicode.
_PLAIN = str.maketrans(dict(zip("łøđðħıæœþ", [*"loddhi", "ae", "oe", "th"], strict=True)))
_BETWEEN_WORDS = re.compile(r"[\s,./()\-\u2010-\u2015]+")
_APOSTROPHES = re.compile("['\u2019]")
_KEY_DIGITS, _MOST_WORDS = 32, 20


def _keys(text: str) -> set[str]:
    words = filter(None, _BETWEEN_WORDS.split(text.casefold().translate(_PLAIN)))
    return {keyed(f"\0word {min(plain_forms(word))}")[:_KEY_DIGITS] for word in words}


def add_words(case: Case, name: str) -> None:
    """O'Brien is found as obrien and as brien."""
    keys = _keys(name) | _keys(_APOSTROPHES.sub(" ", name))
    NameWord.objects.bulk_create(NameWord(case=case, key=key) for key in keys)


def with_every_word(text: str) -> Q:
    if not 0 < len(keys := _keys(text)) <= _MOST_WORDS:
        return Q(pk__in=[])
    return Q(*(Q(id__in=NameWord.objects.filter(key=key).values("case")) for key in keys))


def catch_up() -> None:
    """For requests that release 0.1.0 filed."""
    lacking = Case.objects.filter(name_words=None).exclude(name_key="")
    for case_id in list(lacking.values_list("id", flat=True)):
        with transaction.atomic():
            case = Case.objects.locked(case_id)
            if case.name_key and not case.name_words.exists():
                add_words(case, case.file.details().name)
