"""Record who weights were trained on, and show beforehand what that would change."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core.errors import InputError
from vestige.gallery import vectors
from vestige.gallery.identifiers import identifier_of, pseudonym_of
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList, Matching, NearMisses, checked_citation
from vestige.ledger import services as ledger
from vestige.provenance.near_misses import keys_of
from vestige.provenance.queries import whole_record
from vestige.provenance.record import Claim, Making, Record, Relation, Status
from vestige.registry.models import ModelVersion
from vestige.training_sets.index import Index
from vestige.workflow import provenance

RELATIONS = {
    NearMisses.SAME.value: Relation.SPELLING,
    NearMisses.DIFFERENT.value: Relation.DIFFERENT,
}

_ROWS_SOUGHT = 500


@transaction.atomic
def declare(weights: str, handed: HandedList, actor: User | None = None) -> None:
    """Every row is kept, whether or not they are enrolled, and even if they were erased."""
    source, matching = checked_citation(handed.source), Matching(handed)
    matching.check_decided()
    rows = matching.rows
    entry = ledger.append("membership.declared", actor=actor, sha256=weights, people=len(rows))
    provenance.add_list(entry, weights, rows, source=source, is_complete=handed.is_complete)
    provenance.add_spellings(entry, handed.trained)
    if ruled := matching.ruled:
        provenance.add_rulings(entry, ruled, RELATIONS[handed.near_misses])
    Case.objects.rescan_soon()


def declare_for(version: ModelVersion, handed: HandedList, actor: User | None = None) -> None:
    """A complete list in another scheme of identifiers would clear everybody."""
    if handed.is_complete and handed.trained and Person.objects.exists():
        matching = Matching(handed)
        if not (any(matching.meant.values()) or matching.undecided or _meets_a_set(handed)):
            raise InputError(
                "Nobody on that list is enrolled, or in a training set. Check its identifiers."
            )
    declare(version.sha256, handed, actor)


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
    """It counts people whom the list names as trained on, however many rows each has."""

    listed: int
    matched: int = Field(description="Those who are enrolled, or were erased.")
    unmatched: list[ListRow] = Field(description="They stay on record, should they ever enrol.")
    near_misses: list[NearMiss] = Field(description="A person must rule on these.")
    barred: list[ListRow] = Field(description="Those who are erased or restricted.")
    changes: list[Change] = Field(description="In the membership of everybody who is on record.")
    doubted: list[str] = Field(description="Requests whose person the weights may then hold.")


@dataclass(frozen=True)
class Target:
    """The weights that a list is for, where their training began, and what they would replace."""

    weights: str
    began_from: str = ""
    replacing: str = ""


def preview(handed: HandedList, target: Target | None) -> ListPreview:
    """A generator's list has no `target`, since it clears nobody who may yet ask."""
    matching, record, names = Matching(handed), whole_record(), _Names()
    cases = exclusions.erased_from(None) if target else []
    erased_at = {case.pseudonym: case.closed_at for case in cases}
    erased_at |= dict.fromkeys(names.enrolled if target else ())
    target = target or Target("")

    def memberships(weights: str) -> dict[str, Status]:
        return {
            p: record.membership(weights, p, erased_at=at).status for p, at in erased_at.items()
        }

    before = memberships(target.replacing or target.weights)
    _suppose(record, matching, target)
    after = memberships(target.weights)
    moves = {p: (before[p], after[p]) for p in erased_at if before[p] != after[p]}

    def row(identifier: str) -> ListRow:
        return ListRow(line=handed.trained[identifier], identifier=identifier)

    unmatched = [each for each, meant in matching.meant.items() if not meant]
    return ListPreview(
        listed=len(handed.trained),
        matched=len(handed.trained) - len(unmatched),
        unmatched=[row(each) for each in unmatched if each not in matching.undecided],
        near_misses=[
            NearMiss(**dict(row(each)), like=sorted(map(names, others)))
            for each, others in sorted(
                matching.undecided.items(), key=lambda m: handed.trained[m[0]]
            )
        ],
        barred=list(map(row, matching.barred)),
        changes=[
            Change(
                before=move[0],
                after=move[1],
                count=count,
                people=sorted(map(names, [p for p in moves if moves[p] == move][:MOST_NAMED])),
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


def _suppose(record: Record, matching: Matching, target: Target) -> None:
    handed, now = matching.handed, timezone.now()
    if target.began_from and not record.knows(target.began_from):
        record.add_claim(Claim(target.began_from, "", now, is_complete=True))
    if target.began_from or not record.knows(target.weights):
        record.add_descent(target.weights, target.began_from, Making.TRAINING, now)
    record.add_claim(claim := Claim(target.weights, handed.source, now, handed.is_complete))
    for pseudonym, is_trained in matching.rows.items():
        record.add_row(claim, pseudonym, is_trained)
    for identifier in handed.trained:
        for key in keys_of(identifier):
            record.add_spelling(pseudonym_of(identifier), key)
    for one, other in matching.ruled:
        record.add_ruling("", one, other, RELATIONS[handed.near_misses], now)


class _Names:
    """Of somebody who was erased, only the request is left to name."""

    def __init__(self) -> None:
        self.enrolled: dict[str, UUID] = dict(
            Person.objects.filter(state__in=Person.SEARCHABLE).values_list("pseudonym", "id")
        )

    def __call__(self, pseudonym: str) -> str:
        if pseudonym in self.enrolled and (identifier := identifier_of(self.enrolled[pseudonym])):
            return identifier
        case = Case.objects.approved().filter(pseudonym=pseudonym).first()
        return f"the person of {case.dealt_with_under}" if case else "somebody being enrolled"
