"""Load the record, or as much of it as speaks of one person."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from django.db.models import Model, QuerySet

from vestige.core.batches import batches
from vestige.gallery.identifiers import pseudonym_of
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.models import (
    Descent,
    Erasure,
    Listed,
    Return,
    Ruling,
    Spelling,
    TrainingList,
)
from vestige.provenance.near_misses import others_like, spelling_keys_of
from vestige.provenance.record import Claim, Making, Record, Relation

_CLAIM = ("weights", "source", "at", "is_complete", "is_own_run")
_MANY = 1000
_Row = TypeVar("_Row", bound=Model)


def record_of(*pseudonyms: str) -> Record:
    """It answers for these people alone."""
    record, theirs, new, rulings = _without_people(), set[str](), set(pseudonyms), set[Ruling]()
    while new:
        theirs |= new
        for side in ("one", "other"):
            rulings.update(*_among(Ruling.objects.all(), side, new))
        tied = (r for r in rulings if r.relation != Relation.DIFFERENT)
        new = {each for r in tied for each in (r.one, r.other)} - theirs
    for r in sorted(rulings, key=lambda r: (r.sequence, r.at, r.id)):
        record.add_ruling(r.id.hex, r.one, r.other, Relation(r.relation), r.at)
    alike = set(theirs)
    for own in _among(Spelling.objects.exclude(key=""), "pseudonym", theirs):
        sharing = Spelling.objects.filter(key__in=own.values("key"))
        for pseudonym, key in sharing.values_list("pseudonym", "key"):
            record.add_spelling(pseudonym, key)
            alike.add(pseudonym)
    of_list = [f"training_list__{field}" for field in _CLAIM]
    for rows in _among(_in_force().order_by("training_list__at"), "pseudonym", alike):
        for pseudonym, is_trained, *rest in rows.values_list("pseudonym", "is_trained", *of_list):
            record.add_row(Claim(*rest), pseudonym, is_trained)
    for erasures in _among(Erasure.objects.all(), "strand", theirs | {r.id.hex for r in rulings}):
        for erasure in erasures.values_list("strand", "before", "after", "reference"):
            record.add_erasure(*erasure)
    for returns in _among(Return.objects.all(), "pseudonym", theirs):
        for pseudonym, at in returns.values_list("pseudonym", "at"):
            record.add_return(pseudonym, at)
    return record


def record_under(*identifiers: str) -> Record:
    """The same, for identifiers that need not be on record themselves."""
    alike = {other for others in others_like(identifiers).values() for other in others.all}
    record = record_of(*map(pseudonym_of, identifiers), *alike)
    for identifier in identifiers:
        for key in spelling_keys_of(identifier):
            record.add_spelling(pseudonym_of(identifier), key)
    return record


def may_hold_anybody(weights: str, people: Iterable[str]) -> bool:
    """Of these people, and of all who are on any list."""
    lineage, rows = _without_people(), _in_force()
    # If they are cleared of a stranger, only the lists of what went into them can say otherwise.
    if not lineage.membership(weights, "").may_hold:
        upstream = set(lineage.ancestry(weights))
        listed = set(TrainingList.objects.values_list("weights", flat=True))
        rows = rows.filter(
            training_list__weights__in=[w for w in listed if lineage.root(w) in upstream]
        )
    ruled = chain.from_iterable(Ruling.objects.values_list("one", "other"))
    erased = Erasure.objects.values_list("strand", flat=True)
    theirs, found = set(people), rows.values_list("pseudonym", "training_list__weights")
    on_lists = (pseudonym for pseudonym, _ in found.iterator())
    for batch in batches(chain(theirs, ruled, erased, on_lists)):
        # With those who are spelt like them.
        asked = record_of(*batch).listed() | theirs.intersection(batch)
        record = record_of(*asked)
        if any(record.membership(weights, pseudonym).may_hold for pseudonym in asked):
            return True
    return False


def _among(rows: QuerySet[_Row], column: str, values: set[str]) -> Iterator[QuerySet[_Row]]:
    # Most tables speak of few people, so reading one is quicker than naming everybody to it.
    if len(values) > _MANY and not rows.order_by()[len(values) :].exists():
        values = values.intersection(rows.values_list(column, flat=True))
    return (rows.filter(**{f"{column}__in": batch}) for batch in batches(values))


def _in_force() -> QuerySet[Listed]:
    """A long list's rows are stored before it, and say nothing until it is made."""
    made = Listed.objects.filter(training_list__at__isnull=False)
    return made.exclude(training_list__sequence__in=_retracted())


def _retracted() -> list[int]:
    """The ledger entries whose lists came from a training set that was registered by mistake."""
    corrections = Entry.objects.filter(action=Action.SLIP_CORRECTED).values_list(
        "details", flat=True
    )
    return [n for each in corrections for n in json.loads(json.loads(each).get("lists", "[]"))]


def _without_people() -> Record:
    record = Record()
    descents = Descent.objects.order_by("at", "sequence", "id")
    for weights, parent, making, at in descents.values_list("weights", "parent", "making", "at"):
        record.add_descent(weights, parent, Making(making), at)
    for claim in TrainingList.objects.filter(is_complete=True).order_by("at").values_list(*_CLAIM):
        record.add_claim(Claim(*claim))
    return record
