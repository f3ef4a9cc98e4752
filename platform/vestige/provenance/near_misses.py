"""Find who else on record an identifier may mean. Nothing here decides that it does."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field

import numpy as np
from django.db.models import Q, QuerySet
from numpy.typing import NDArray

from vestige.core.batches import batches
from vestige.gallery.identifiers import checked_identifier, digests_of, keyed, pseudonym_of
from vestige.gallery.spellings import as_floats, float_form, plain_forms, respellings
from vestige.provenance.hashes import (
    HASH,
    SPELLING,
    Hashes,
    beginning_like,
    found_in,
    starts_of,
    tiled,
    unpacked,
)
from vestige.provenance.models import Ruling, Spelling
from vestige.provenance.record import Relation

_AT_ONCE = 200
_KEY = "\0spelling "


@dataclass
class Others:
    """The pseudonyms that are spelt almost like one identifier, but for those ruled different."""

    undecided: set[str] = field(default_factory=set)
    same: set[str] = field(default_factory=set)

    @property
    def all(self) -> set[str]:
        return self.undecided | self.same


def spelling_keys_of(identifier: str) -> set[str]:
    return {keyed(_KEY + form) for form in plain_forms(identifier)}


def pseudonyms_of(identifiers: Collection[str]) -> Hashes:
    return np.fromiter(digests_of(map(checked_identifier, identifiers)), HASH, len(identifiers))


def _float_forms(identifier: str) -> list[str]:
    return [form] if (form := float_form(identifier)) else []


class Hashed:
    """Many identifiers, hashed once, to be set against the record as often as that changes."""

    def __init__(self, identifiers: Iterable[str]) -> None:
        self.identifiers = list(identifiers)
        self.pseudonyms = pseudonyms_of(self.identifiers)
        self._keys, self._whose_key = self._keys_by(plain_forms)
        floats, self._whose_float = self._keys_by(_float_forms)
        self._floats = starts_of(floats)
        self._like_the_lost = set[int]()
        if lost := set(Spelling.objects.filter(key="").values_list("pseudonym", flat=True)):
            self._like_the_lost = {
                position
                for position, each in enumerate(self.identifiers)
                if not lost.isdisjoint(map(keyed, respellings(each) | as_floats(each)))
            }

    def _keys_by(self, forms_of: Callable[[str], Iterable[str]]) -> tuple[Hashes, NDArray[np.intc]]:
        # There are at most four forms. Room that is never written to takes no memory.
        room, count = 4 * len(self.identifiers), 0
        keys, whose = np.empty(room, HASH), np.empty(room, np.intc)
        for batch in batches(enumerate(self.identifiers)):
            forms = [
                (position, form) for position, each in batch for form in sorted(forms_of(each))
            ]
            filled = slice(count, count := count + len(forms))
            keys[filled] = np.fromiter(digests_of([_KEY + form for _, form in forms]), HASH)
            whose[filled] = [position for position, _ in forms]
        return keys[:count], whose[:count]

    def spellings(self, parts: int) -> Iterator[Hashes]:
        for positions in tiled(self._keys, self.pseudonyms, self._whose_key, parts):
            part = np.empty(len(positions), SPELLING)
            part["key"] = self._keys[positions]
            part["pseudonym"] = self.pseudonyms[self._whose_key[positions]]
            yield part

    def with_keys(self, keys: Set[str]) -> list[str]:
        return [
            self.identifiers[self._whose_key[position]] for position in found_in(self._keys, keys)
        ]

    def perhaps_like(self, pseudonyms: Set[str]) -> list[str]:
        """All those in which `others_like` could find any of these, and few others."""
        spelt = defaultdict[str, set[str]](set)
        for batch in batches(pseudonyms):
            theirs = Spelling.objects.filter(pseudonym__in=batch).exclude(key="")
            for key, pseudonym in theirs.values_list("key", "pseudonym"):
                spelt[key].add(pseudonym)
        floats = self._whose_float[beginning_like(self._floats, spelt.keys())]
        found, shared = {*self._like_the_lost, *floats.tolist()}, found_in(self._keys, spelt.keys())
        positions = self._whose_key[list(shared)]
        theirs_too = zip(
            positions.tolist(), unpacked(self.pseudonyms[positions]), shared.values(), strict=True
        )
        found.update(position for position, own, key in theirs_too if spelt[key] != {own})
        return [self.identifiers[position] for position in sorted(found)]


def others_like(identifiers: Collection[str]) -> dict[str, Others]:
    found = defaultdict[str, Others](Others)
    some_are_lost = (lost := Spelling.objects.filter(key="")).exists()
    for some in batches(identifiers, _AT_ONCE):
        batch = {each: pseudonym_of(each) for each in some}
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
    wanted = [(each, key) for each in identifiers for key in spelling_keys_of(each)]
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
