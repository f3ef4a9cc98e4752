"""Add to the record, in the transaction of the ledger entry that tells of it.

The journal takes each entry along with that one, so no restore can lose it.
"""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from django.db import connection, transaction

from vestige.gallery.identifiers import pseudonym_of
from vestige.ledger.models import Entry
from vestige.provenance.models import (
    Departure,
    Descent,
    Erasure,
    Listed,
    Return,
    Ruling,
    Sketch,
    Spelling,
    TrainingList,
)
from vestige.provenance.near_misses import keys_of
from vestige.provenance.record import Making, Relation
from vestige.recovery import journal

_BATCH = 2000


def add_list(
    entry: Entry,
    weights: str,
    rows: Mapping[str, bool],
    *,
    source: str,
    is_complete: bool = False,
    is_own_run: bool = False,
) -> None:
    """`rows` says of each pseudonym whether it was trained on."""
    made = TrainingList.objects.create(
        weights=weights,
        source=source,
        declared_by_id=entry.actor_id,
        is_complete=is_complete,
        is_own_run=is_own_run,
        **_made_with(entry),
    )
    listed = (
        Listed(pseudonym=p, training_list=made, is_trained=is_on) for p, is_on in rows.items()
    )
    Listed.objects.bulk_create(listed, _BATCH)


def add_descent(entry: Entry, weights: str, making: Making, parent: str = "") -> None:
    Descent.objects.create(weights=weights, parent=parent, making=making, **_made_with(entry))


def add_sketches(entry: Entry, sketches: Iterable[Sketch]) -> None:
    for sketch in sketches:
        vars(sketch).update(_made_with(entry))
        sketch.save(force_insert=True)


def add_erasure(entry: Entry, strand: str, before: str, after: str, reference: str) -> None:
    Erasure.objects.create(
        strand=strand, before=before, after=after, reference=reference, **_made_with(entry)
    )


def add_rulings(entry: Entry, pairs: Iterable[tuple[str, str]], relation: Relation) -> None:
    made = _made_with(entry)
    rulings = (Ruling(one=one, other=other, relation=relation, **made) for one, other in pairs)
    Ruling.objects.bulk_create(rulings, _BATCH)


def add_return(entry: Entry, pseudonym: str) -> None:
    Return.objects.create(pseudonym=pseudonym, **_made_with(entry))


def add_departure(entry: Entry, pseudonym: str, person_id: UUID) -> None:
    Departure.objects.create(pseudonym=pseudonym, person_id=person_id, **_made_with(entry))


def add_spellings(entry: Entry, identifiers: Iterable[str]) -> None:
    """They say nothing of any weights, so they wait for the journal's next turn."""
    spellings = (
        Spelling(key=key, pseudonym=pseudonym_of(identifier), sequence=entry.sequence)
        for identifier in identifiers
        for key in keys_of(identifier)
    )
    Spelling.objects.bulk_create(spellings, _BATCH, ignore_conflicts=True)


def _made_with(entry: Entry) -> dict[str, Any]:
    assert connection.in_atomic_block, "The journal could take the ledger's entry without this."
    transaction.on_commit(journal.record_ledger)
    return {"sequence": entry.sequence, "at": entry.at}
