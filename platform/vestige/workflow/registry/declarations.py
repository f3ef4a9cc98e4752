"""Record who weights were trained on, and show beforehand what that would change."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from unlearning.progress import Progress, silent
from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core.errors import InputError
from vestige.gallery import vectors
from vestige.gallery.identifiers import identifier_of, pseudonym_of
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList, Matching, NearMisses, checked_citation
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.provenance.hashes import found_in
from vestige.provenance.near_misses import spelling_keys_of
from vestige.provenance.queries import record_of
from vestige.provenance.record import Claim, Making, Record, Relation, Status
from vestige.registry.models import ModelVersion
from vestige.training_sets.index import Index
from vestige.workflow import provenance

RELATIONS = {
    NearMisses.SAME.value: Relation.SPELLING,
    NearMisses.DIFFERENT.value: Relation.DIFFERENT,
}

_ROWS_SOUGHT = 500


def store_ahead(weights: str, handed: HandedList, progress: Progress = silent) -> None:
    """Call it before the transaction that declares a list, or a long one holds up all writers."""
    checked_citation(handed.source)
    (matching := Matching(handed)).check_decided()
    provenance.store_ahead(weights, matching.rows, matching.hashed, progress)


@transaction.atomic
def declare(weights: str, handed: HandedList, actor: User | None = None) -> None:
    """Every row is kept, whether or not they are enrolled, and even if they were erased."""
    source, matching = checked_citation(handed.source), Matching(handed)
    matching.check_decided()
    rows = matching.rows
    entry = ledger.append(Action.MEMBERSHIP_DECLARED, actor=actor, sha256=weights, people=len(rows))
    provenance.add_hashed_list(
        entry, weights, rows, matching.hashed, source=source, is_complete=handed.is_complete
    )
    if ruled := matching.ruled:
        provenance.add_rulings(entry, ruled, RELATIONS[handed.near_misses])
    Case.objects.rescan_soon()


def declare_for(version: ModelVersion, handed: HandedList, actor: User | None = None) -> None:
    check_meets_anybody(handed)
    store_ahead(version.sha256, handed)
    declare(version.sha256, handed, actor)


def check_meets_anybody(handed: HandedList) -> None:
    """A complete list in another scheme of identifiers would clear everybody."""
    if handed.is_complete and handed.trained and Person.objects.exists():
        matching = Matching(handed)
        if not (matching.meant or matching.undecided or _meets_a_set(handed)):
            raise InputError(
                "Nobody on that list is enrolled, or in a training set. Check its identifiers."
            )


def _meets_a_set(handed: HandedList) -> bool:
    first = list(map(pseudonym_of, islice(handed.trained, _ROWS_SOUGHT)))
    with vectors.open_store() as store:
        return any(index.files_of(first) for index in Index.all(store))


# Naming somebody reads their file.
MOST_NAMED = 10_000


class ListRow(BaseModel):
    line: int
    identifier: str

    def __str__(self) -> str:
        return f"Line {self.line}: {self.identifier}"


class NearMiss(ListRow):
    like: list[str] = Field(description="An identifier, or the request that erased its person.")

    def __str__(self) -> str:
        return f"{super().__str__()} is like {' and '.join(self.like)}."


class Change(BaseModel):
    before: Status
    after: Status
    count: int
    people: list[str] = Field(description=f"The first {MOST_NAMED:,}, named as in `like`.")

    @property
    def wording(self) -> str:
        return f"From {self.before.wording} to {self.after.wording}"


class ListPreview(BaseModel):
    """It counts people whom the list names as trained on, however many rows each has.

    A job gives only the first 10,000 of each kind of row.
    """

    listed: int
    matched: int = Field(description="Those who are enrolled, or were erased.")
    unmatched: list[ListRow] = Field(description="They stay on record, should they ever enrol.")
    unmatched_count: int
    near_misses: list[NearMiss] = Field(description="A person must rule on these.")
    near_miss_count: int
    barred: list[ListRow] = Field(description="Those who are erased or restricted.")
    barred_count: int
    changes: list[Change] = Field(description="In the membership of everybody who is on record.")
    doubted: list[str] = Field(description="Requests whose person the weights may then hold.")


@dataclass(frozen=True)
class Target:
    """The weights that a list is for, where their training began, and what they would replace."""

    weights: str
    began_from: str = ""
    replacing: str = ""


def preview(handed: HandedList, target: Target | None, most_rows: int | None = None) -> ListPreview:
    """A generator's list has no `target`, since it clears nobody who may yet ask."""
    matching, names = Matching(handed), _Names()
    cases = exclusions.erased_from(None) if target else []
    erased_at = {case.pseudonym: case.closed_at for case in cases}
    erased_at |= dict.fromkeys(names.enrolled if target else ())
    target = target or Target("")
    record = record_of(*erased_at, *(row for row, _ in matching.ruled))

    def memberships(weights: str) -> dict[str, Status]:
        return {
            p: record.membership(weights, p, erased_at=at).status for p, at in erased_at.items()
        }

    before = memberships(target.replacing or target.weights)
    _suppose(record, matching, target, erased_at)
    after = memberships(target.weights)
    moves = {p: (before[p], after[p]) for p in erased_at if before[p] != after[p]}

    def row(identifier: str) -> ListRow:
        return ListRow(line=handed.trained[identifier], identifier=identifier)

    meant, undecided, barred = matching.meant, matching.undecided, matching.barred
    unmatched = (each for each in handed.trained if each not in meant and each not in undecided)
    return ListPreview(
        listed=len(handed.trained),
        matched=len(meant),
        unmatched=list(map(row, islice(unmatched, most_rows))),
        unmatched_count=len(handed.trained) - len(meant.keys() | undecided.keys()),
        near_misses=[
            NearMiss(**dict(row(each)), like=names.of(undecided[each]))
            for each in sorted(undecided, key=handed.trained.__getitem__)[:most_rows]
        ],
        near_miss_count=len(undecided),
        barred=list(map(row, barred[:most_rows])),
        barred_count=len(barred),
        changes=[
            Change(
                before=move[0],
                after=move[1],
                count=count,
                people=names.of([p for p in moves if moves[p] == move][:MOST_NAMED]),
            )
            for move, count in sorted(Counter(moves.values()).items())
        ],
        doubted=[
            case.reference
            for case in cases
            if case.closed_at
            and record.membership(target.weights, case.pseudonym, erased_at=case.closed_at).may_hold
        ],
    )


def _suppose(record: Record, matching: Matching, target: Target, people: Iterable[str]) -> None:
    """Add as much of the list as speaks of these people."""
    handed, now = matching.handed, timezone.now()
    if target.began_from and not record.knows(target.began_from):
        record.add_claim(Claim(target.began_from, "", now, is_complete=True))
    if target.began_from or not record.knows(target.weights):
        record.add_descent(target.weights, target.began_from, Making.TRAINING, now)
    record.add_claim(claim := Claim(target.weights, handed.source, now, handed.is_complete))
    for one, other in matching.ruled:
        record.add_ruling("", one, other, RELATIONS[handed.near_misses], now)
    for identifier in matching.hashed.with_keys(record.spelling_keys()):
        pseudonym = pseudonym_of(identifier)
        for key in spelling_keys_of(identifier):
            record.add_spelling(pseudonym, key)
    rows = matching.rows
    for position, pseudonym in found_in(rows["pseudonym"], record.named().union(people)).items():
        record.add_row(claim, pseudonym, bool(rows["is_trained"][position]))


class _Names:
    """Of somebody who was erased, only the request is left to name."""

    def __init__(self) -> None:
        self.enrolled: dict[str, UUID] = dict(
            Person.objects.filter(state__in=Person.SEARCHABLE).values_list("pseudonym", "id")
        )

    def of(self, pseudonyms: Collection[str]) -> list[str]:
        enrolled = filter(self.enrolled.__contains__, pseudonyms)
        names = {pseudonym: identifier_of(self.enrolled[pseudonym]) for pseudonym in enrolled}
        unnamed = [pseudonym for pseudonym in pseudonyms if not names.get(pseudonym)]
        cases = Case.objects.approved().filter(pseudonym__in=unnamed).order_by("-id")
        for case in cases.only("pseudonym", "joined_to", "duplicate_of"):
            names[case.pseudonym] = f"the person of {case.dealt_with_under}"
        return sorted(names.get(pseudonym) or "somebody being enrolled" for pseudonym in pseudonyms)
