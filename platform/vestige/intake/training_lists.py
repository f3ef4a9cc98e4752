"""A training list as somebody hands it in, and whom its rows mean."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from django.db.models import TextChoices

from unlearning.face import manifest
from unlearning.face.people import Use
from unlearning.readers.tables import Layout
from vestige.cases import exclusions
from vestige.core.errors import ErasedError, InputError, NearMissError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.provenance.hashes import LISTED, Hashes, found_in, packed
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.provenance.near_misses import Hashed, others_like, pseudonyms_of

_LAYOUT = Layout(
    columns={name: manifest.LAYOUT.columns[name] for name in ("person", "use")},
    required=("person",),
)
_LINES_SHOWN = 10
# To look a row up takes about as long as to load the spellings of so many people.
_LOOK_UP_COSTS = 10


class NearMisses(TextChoices):
    """The declarer's ruling on rows that are spelt almost like somebody's identifier."""

    SAME = "same", "They are those people"
    DIFFERENT = "different", "They are other people"


@dataclass(frozen=True)
class HandedList:
    """`trained` has each identifier's first line. `untrained` are those whom the list rules out."""

    trained: Mapping[str, int] = field(default_factory=dict)
    untrained: Collection[str] = ()
    is_complete: bool = False
    source: str = ""
    near_misses: str = ""
    # Hashing a long list takes seconds, so copies share this. A copy must keep the same rows.
    _hashed: list[tuple[Hashed, Hashes]] = field(default_factory=list, repr=False, compare=False)

    @property
    def hashed(self) -> tuple[Hashed, Hashes]:
        """The trained, and the pseudonyms of the untrained."""
        if not self._hashed:
            self._hashed.append((Hashed(self.trained), pseudonyms_of(self.untrained)))
        return self._hashed[0]

    def trained_among(self, pseudonyms: Iterable[str]) -> set[str]:
        return set(found_in(self.hashed[0].pseudonyms, set(pseudonyms)).values())


def checked_citation(declared_in: str) -> str:
    if not 0 < len(declared_in := declared_in.strip()) <= MAX_SOURCE_LENGTH:
        raise InputError(
            "Cite the manifest or declaration that says who was trained on, "
            f"in at most {MAX_SOURCE_LENGTH} characters."
        )
    return declared_in


def read_list(content: bytes, path: Path, encoding: str | None = None) -> HandedList:
    """Whoever it does not rule out of training was trained on."""
    trained, untrained = dict[str, int](), set[str]()
    is_empty = True
    for row in _LAYOUT.rows(content, path, encoding):
        is_empty = False
        person, use = manifest.person_and_use(row, path)
        if use.may_be_trained:
            trained.setdefault(person, row.line)
        elif use is not Use.HOLDOUT:
            untrained.add(person)
    if is_empty:
        raise InputError(f"{path} lists nobody.")
    return HandedList(trained, sorted(each for each in untrained if each not in trained))


class Matching:
    """Whom the trained rows of a list mean, among those who are enrolled or were erased."""

    def __init__(self, handed: HandedList) -> None:
        self.handed, self._barred = handed, exclusions.barred()
        enrolled = set(Person.objects.values_list("pseudonym", flat=True))
        known = enrolled | self._barred
        self.hashed, self._untrained = handed.hashed
        rows, exact = self.hashed.identifiers, found_in(self.hashed.pseudonyms, known)
        # Only those that mean somebody.
        self.meant = {rows[position]: {pseudonym} for position, pseudonym in exact.items()}
        self.undecided: dict[str, set[str]] = {}
        is_short = len(rows) * _LOOK_UP_COSTS < len(known)
        suspects = rows if is_short else self.hashed.perhaps_like(known)
        for row, others in others_like(suspects).items():
            meant = self.meant.get(row, set())
            # Somebody who came back under a new spelling may be trained on under that.
            if not meant - self._barred:
                meant |= others.same & known
            # A row that is somebody's exact identifier is theirs, unless it could hide the erased.
            if alike := others.undecided & (self._barred if meant else known):
                self.undecided[row] = alike
                if handed.near_misses == NearMisses.SAME:
                    meant |= alike
            if meant:
                self.meant[row] = meant

    @property
    def barred(self) -> list[str]:
        found = (row for row, meant in self.meant.items() if not meant.isdisjoint(self._barred))
        return sorted(found, key=self.handed.trained.__getitem__)

    @property
    def nearly_barred(self) -> list[str]:
        alike = (row for row, others in self.undecided.items() if others & self._barred)
        return sorted(row for row in alike if self._barred.isdisjoint(self.meant.get(row, ())))

    @property
    def rows(self) -> Hashes:
        """As the record keeps them. A row also stands under whomever it was ruled to mean."""
        meant, own = set[str]().union(*self.meant.values()), self.hashed.pseudonyms
        others = packed(sorted(meant.difference(found_in(own, meant).values())))
        untrained = np.delete(self._untrained, list(found_in(self._untrained, meant)))
        rows = np.ones(len(own) + len(others) + len(untrained), LISTED)
        np.concatenate([own, others, untrained], out=rows["pseudonym"])
        rows["is_trained"][len(own) + len(others) :] = False
        return rows

    @property
    def ruled(self) -> list[tuple[str, str]]:
        pairs = self.undecided.items() if self.handed.near_misses else ()
        return [(pseudonym_of(row), other) for row, others in pairs for other in sorted(others)]

    def check_decided(self) -> None:
        """The errors give lines and no names, since a job's error is kept."""
        if self.undecided and not self.handed.near_misses:
            raise NearMissError(
                f"The list has identifiers ({len(self.undecided)}) that differ from somebody's "
                "only in case, accents, separators, a file suffix or the way a number is written, "
                f"first on line {self.lines(self.undecided)}. Correct them, or say whether these "
                "near misses are the same people or different ones."
            )
        several = [row for row in self.undecided if len(self.meant.get(row, ())) > 1]
        if several and self.handed.near_misses == NearMisses.SAME:
            raise NearMissError(
                f"Line {self.lines(several)} could mean more than one person. Spell it exactly."
            )

    def check_trainable(self) -> None:
        if barred := self.barred:
            raise ErasedError(
                f"The training manifest lists people who are erased or restricted ({len(barred)}), "
                f"first on line {self.lines(barred)}. A model must be trained without them."
            )
        self.check_decided()

    def lines(self, rows: Collection[str]) -> str:
        return ", ".join(map(str, sorted(self.handed.trained[row] for row in rows)[:_LINES_SHOWN]))
