"""Find who else on record an identifier may mean. Nothing here decides that it does."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

from django.db.models import Q

from vestige.gallery.identifiers import keyed, pseudonym_of
from vestige.gallery.spellings import plain_forms, respellings
from vestige.provenance.models import Ruling, Spelling
from vestige.provenance.record import Relation

_AT_ONCE = 200


@dataclass
class Others:
    """The pseudonyms that are spelt almost like one identifier, but for those ruled different."""

    undecided: set[str] = field(default_factory=set)
    same: set[str] = field(default_factory=set)

    @property
    def all(self) -> set[str]:
        return self.undecided | self.same


def keys_of(identifier: str) -> set[str]:
    return {keyed(f"\0spelling {form}") for form in plain_forms(identifier)}


def others_like(identifiers: Collection[str]) -> dict[str, Others]:
    found, left = defaultdict[str, Others](Others), iter(identifiers)
    some_are_lost = Spelling.objects.filter(key="").exists()
    while batch := {each: pseudonym_of(each) for each in islice(left, _AT_ONCE)}:
        pairs = {*_sharing_a_key(batch), *(_guessed(batch) if some_are_lost else ())}
        if not (pairs := {(each, other) for each, other in pairs if other != batch[each]}):
            continue
        about = Ruling.objects.filter(Q(one__in=batch.values()) | Q(other__in=batch.values()))
        ruled = {
            frozenset((ruling.one, ruling.other)): ruling.relation
            for ruling in about.exclude(relation=Relation.MISFILED).order_by("sequence")
        }
        for identifier, other in pairs:
            if (relation := ruled.get(frozenset((batch[identifier], other)))) is None:
                found[identifier].undecided.add(other)
            elif relation != Relation.DIFFERENT:
                found[identifier].same.add(other)
    return found


def _sharing_a_key(identifiers: Collection[str]) -> Iterator[tuple[str, str]]:
    wanted = [(each, key) for each in identifiers for key in keys_of(each)]
    spelt = defaultdict[str, list[str]](list)
    for spelling in Spelling.objects.filter(key__in={key for _, key in wanted}):
        spelt[spelling.key].append(spelling.pseudonym)
    return ((each, other) for each, key in wanted for other in spelt[key])


def _guessed(identifiers: Collection[str]) -> Iterator[tuple[str, str]]:
    """Of somebody whom release 0.1.0 erased, only the hash of the exact identifier may be left."""
    guesses = [(each, keyed(guess)) for each in identifiers for guess in respellings(each)]
    lost = Spelling.objects.filter(key="", pseudonym__in={guess for _, guess in guesses})
    hits = set(lost.values_list("pseudonym", flat=True))
    return ((each, guess) for each, guess in guesses if guess in hits)
