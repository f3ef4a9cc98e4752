"""Find who else on record an identifier may mean. Nothing here decides that it does."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

from django.db.models import Q, QuerySet

from vestige.gallery.identifiers import keyed, pseudonym_of
from vestige.gallery.spellings import as_floats, plain_forms, respellings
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
    some_are_lost = (lost := Spelling.objects.filter(key="")).exists()
    while batch := {each: pseudonym_of(each) for each in islice(left, _AT_ONCE)}:
        pairs = {*_sharing_a_key(batch), *_guessed(batch, as_floats, Spelling.objects.all())}
        if some_are_lost:
            pairs.update(_guessed(batch, respellings, lost))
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


def _guessed(
    identifiers: Collection[str], ways: Callable[[str], set[str]], among: QuerySet[Spelling]
) -> Iterator[tuple[str, str]]:
    """By the hash of the exact identifier, where the keys on record do not serve.

    Somebody whom release 0.1.0 erased may have none, and 0.2.0 gave 21.0 no key that 21 has.
    """
    guesses = [(each, keyed(guess)) for each in identifiers for guess in ways(each)]
    found = among.filter(pseudonym__in={guess for _, guess in guesses})
    hits = set(found.values_list("pseudonym", flat=True))
    return ((each, guess) for each, guess in guesses if guess in hits)
