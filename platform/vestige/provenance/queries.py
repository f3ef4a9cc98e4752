"""Load the record, or as much of it as speaks of one person."""

import json
from collections.abc import Iterable

from django.db.models import Q, QuerySet

from vestige.gallery.identifiers import pseudonym_of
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
from vestige.provenance.near_misses import keys_of, others_like
from vestige.provenance.record import Claim, Making, Record, Relation

SLIP_CORRECTED = "slip.corrected"
_IN_ORDER = ("sequence", "at", "id")


def record_of(*pseudonyms: str) -> Record:
    """It answers for these people alone."""
    theirs = set(pseudonyms)
    while True:
        about = Ruling.objects.filter(Q(one__in=theirs) | Q(other__in=theirs))
        rulings = list(about.order_by(*_IN_ORDER))
        tied = {
            each for r in rulings if r.relation != Relation.DIFFERENT for each in (r.one, r.other)
        }
        if tied <= theirs:
            break
        theirs |= tied
    keys = Spelling.objects.filter(pseudonym__in=theirs).exclude(key="").values("key")
    spellings = list(Spelling.objects.filter(key__in=keys))
    rows = Listed.objects.filter(pseudonym__in=theirs | {each.pseudonym for each in spellings})
    return _assembled(
        rulings,
        spellings,
        rows,
        Erasure.objects.filter(strand__in=theirs | {ruling.id.hex for ruling in rulings}),
        Return.objects.filter(pseudonym__in=theirs),
    )


def record_under(*identifiers: str) -> Record:
    """The same, for identifiers that need not be on record themselves."""
    alike = {other for others in others_like(identifiers).values() for other in others.all}
    record = record_of(*map(pseudonym_of, identifiers), *alike)
    for identifier in identifiers:
        for key in keys_of(identifier):
            record.add_spelling(pseudonym_of(identifier), key)
    return record


def whole_record() -> Record:
    return _assembled(
        Ruling.objects.order_by(*_IN_ORDER),
        Spelling.objects.exclude(key=""),
        Listed.objects.all(),
        Erasure.objects.all(),
        Return.objects.all(),
    )


def _retracted() -> list[int]:
    """The ledger entries whose lists came from a training set that was registered by mistake."""
    corrections = Entry.objects.filter(action=SLIP_CORRECTED).values_list("details", flat=True)
    return [n for each in corrections for n in json.loads(json.loads(each).get("lists", "[]"))]


def _assembled(
    rulings: Iterable[Ruling],
    spellings: Iterable[Spelling],
    rows: QuerySet[Listed],
    erasures: QuerySet[Erasure],
    returns: QuerySet[Return],
) -> Record:
    record = Record()
    descents = Descent.objects.order_by("at", "sequence", "id")
    for weights, parent, making, at in descents.values_list("weights", "parent", "making", "at"):
        record.add_descent(weights, parent, Making(making), at)
    fields = ("weights", "source", "at", "is_complete", "is_own_run")
    if retracted := _retracted():
        rows = rows.exclude(training_list__sequence__in=retracted)
    for claim in TrainingList.objects.filter(is_complete=True).order_by("at").values_list(*fields):
        record.add_claim(Claim(*claim))
    of_list = [f"training_list__{field}" for field in fields]
    in_order = rows.order_by("training_list__at")
    for pseudonym, is_trained, *rest in in_order.values_list("pseudonym", "is_trained", *of_list):
        record.add_row(Claim(*rest), pseudonym, is_trained)
    for erasure in erasures.values_list("strand", "before", "after", "reference"):
        record.add_erasure(*erasure)
    for r in rulings:
        record.add_ruling(r.id.hex, r.one, r.other, Relation(r.relation), r.at)
    for spelling in spellings:
        record.add_spelling(spelling.pseudonym, spelling.key)
    for pseudonym, at in returns.values_list("pseudonym", "at"):
        record.add_return(pseudonym, at)
    return record
