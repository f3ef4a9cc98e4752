"""Who may not be trained on. They are known only by keyed hash, so a list must be put to us."""

from collections.abc import Iterable
from pathlib import Path

from unlearning.errors import InputError
from unlearning.face import manifest
from unlearning.tables import Layout
from vestige.cases.models import ErasureRequest
from vestige.errors import ErasedError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person

_LAYOUT = Layout(
    columns={name: manifest.LAYOUT.columns[name] for name in ("person", "use")},
    required=("person",),
)
_LINES_SHOWN = 10
_LONGEST_NUMBER = 15


def trained_in(content: bytes, path: Path, encoding: str | None = None) -> dict[str, int]:
    """Each person whom a manifest does not rule out of training, with their first line."""
    listed: dict[str, int] = {}
    rows = _LAYOUT.parse(content, path, encoding)
    if not rows:
        raise InputError(f"{path} lists nobody.")
    for row in rows:
        person, use = manifest.person_and_use(row, path)
        if use.may_be_trained:
            listed.setdefault(person, row.line)
    _check_zeros(listed, path)
    return listed


def _check_zeros(listed: dict[str, int], path: Path) -> None:
    """Read as 42, the person 0042 would be declared not trained on, or slip past the check."""
    known = set(Person.objects.values_list("pseudonym", flat=True))
    known |= set(ErasureRequest.objects.approved().values_list("pseudonym", flat=True))
    for person, line in listed.items():
        if person.isdecimal() and pseudonym_of(person) not in known:
            padded = map(person.zfill, range(len(person) + 1, _LONGEST_NUMBER + 1))
            if not known.isdisjoint(map(pseudonym_of, padded)):
                raise InputError(
                    f"{path}: line {line} is somebody's identifier without its leading zeros. "
                    "A spreadsheet may have dropped them."
                )


def excluded(identifiers: Iterable[str]) -> list[str]:
    """Those who are erased, being erased or restricted, and have not been enrolled anew."""
    people = Person.objects.values_list("pseudonym", flat=True)
    barred = set(ErasureRequest.objects.approved().values_list("pseudonym", flat=True))
    barred -= set(people.filter(state=Person.State.ENROLLED))
    barred |= set(people.filter(state=Person.State.RESTRICTED))
    return [identifier for identifier in identifiers if pseudonym_of(identifier) in barred]


def any_enrolled(identifiers: Iterable[str]) -> bool:
    held = set(Person.objects.values_list("pseudonym", flat=True))
    return any(pseudonym_of(identifier) in held for identifier in identifiers)


def check_manifest(trained: dict[str, int]) -> None:
    """The error gives lines and no names, since a job's error is kept."""
    if lines := sorted(trained[person] for person in excluded(trained)):
        shown = ", ".join(map(str, lines[:_LINES_SHOWN]))
        raise ErasedError(
            f"The training manifest lists people who are erased or restricted ({len(lines)}), "
            f"first on line {shown}. A model must be trained without them."
        )
