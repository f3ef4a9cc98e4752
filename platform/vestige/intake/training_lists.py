"""A training list as somebody hands it in, and whom its rows mean."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import TextChoices

from unlearning.face import manifest
from unlearning.face.people import Use
from unlearning.readers.tables import Layout
from vestige.cases import exclusions
from vestige.core.errors import ErasedError, InputError, NearMissError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.provenance.near_misses import others_like

_LAYOUT = Layout(
    columns={name: manifest.LAYOUT.columns[name] for name in ("person", "use")},
    required=("person",),
)
_LINES_SHOWN = 10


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
    if not (rows := _LAYOUT.parse(content, path, encoding)):
        raise InputError(f"{path} lists nobody.")
    for row in rows:
        person, use = manifest.person_and_use(row, path)
        if use.may_be_trained:
            trained.setdefault(person, row.line)
        elif use is not Use.HOLDOUT:
            untrained.add(person)
    return HandedList(trained, untrained - set(trained))


class Matching:
    """Whom the trained rows of a list mean, among those who are enrolled or were erased."""

    def __init__(self, handed: HandedList) -> None:
        self.handed, self._barred = handed, exclusions.barred()
        enrolled = set(Person.objects.values_list("pseudonym", flat=True))
        known = enrolled | self._barred
        self.meant = {row: {pseudonym_of(row)} & known for row in handed.trained}
        self.undecided: dict[str, set[str]] = {}
        for row, others in others_like(handed.trained).items():
            # Somebody who came back under a new spelling may be trained on under that.
            if not self.meant[row] - self._barred:
                self.meant[row] |= others.same & known
            # A row that is somebody's exact identifier is theirs, unless it could hide the erased.
            if alike := others.undecided & (self._barred if self.meant[row] else known):
                self.undecided[row] = alike
                if handed.near_misses == NearMisses.SAME:
                    self.meant[row] |= alike

    @property
    def barred(self) -> list[str]:
        return [row for row, meant in self.meant.items() if not meant.isdisjoint(self._barred)]

    @property
    def nearly_barred(self) -> list[str]:
        alike = (row for row, others in self.undecided.items() if others & self._barred)
        return sorted(row for row in alike if self.meant[row].isdisjoint(self._barred))

    @property
    def rows(self) -> dict[str, bool]:
        """As the record keeps them. A row also stands under whomever it was ruled to mean."""
        trained = {*map(pseudonym_of, self.meant), *(p for m in self.meant.values() for p in m)}
        untrained = map(pseudonym_of, self.handed.untrained)
        return dict.fromkeys(untrained, False) | dict.fromkeys(trained, True)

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
        several = [row for row in self.undecided if len(self.meant[row]) > 1]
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
