"""Add to the record, in the transaction of the ledger entry that tells of it.

The journal takes each entry along with that one, so no restore can lose it.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import ceil
from typing import Any
from uuid import UUID, uuid4

from django.db import connection, transaction

from unlearning.progress import Progress
from vestige.core.inserts import insert_columns
from vestige.gallery.identifiers import pseudonym_of
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.hashes import Hashes, order_of, unpacked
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
from vestige.provenance.near_misses import Hashed, spelling_keys_of
from vestige.provenance.record import Making, Relation

_BATCH = 2000
# Every other writer waits while so many rows are stored.
_ROWS_A_PART = 10_000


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
    _add_rows(entry, list_id := uuid4(), list(rows), list(rows.values()))
    said = {"source": source, "is_complete": is_complete, "is_own_run": is_own_run}
    _put_in_force(entry, list_id, weights, **said)


def store_ahead(weights: str, rows: Hashes, hashed: Hashed, progress: Progress) -> None:
    """Outside any transaction, so that `add_hashed_list` finds little left to write.

    Each part has its own ledger entry, with which the journal takes it. None is in force yet.
    """
    if len(rows) <= _ROWS_A_PART:
        return
    list_id = _id_for(weights, rows)
    for done, listed, spellings in _missing_parts(list_id, rows, hashed):
        progress("Storing the list", done)
        with transaction.atomic():
            entry = ledger.append(Action.LIST_PART_STORED, sha256=weights, people=len(listed))
            _add_part(entry, list_id, listed, spellings)


def add_hashed_list(
    entry: Entry, weights: str, rows: Hashes, hashed: Hashed, *, source: str, is_complete: bool
) -> None:
    """With its spellings, and whatever part of it was not stored ahead."""
    list_id = _id_for(weights, rows)
    for _, listed, spellings in _missing_parts(list_id, rows, hashed):
        _add_part(entry, list_id, listed, spellings)
    _put_in_force(entry, list_id, weights, source=source, is_complete=is_complete)


def _id_for(weights: str, rows: Hashes) -> UUID:
    """It follows from the rows, so a second try finds the first one's, and no other list does."""
    digest = hashlib.sha256(weights.encode())
    digest.update(rows.data)
    while TrainingList.objects.filter(id=(list_id := UUID(bytes=digest.digest()[:16]))).exists():
        digest.update(b"again")
    return list_id


def _missing_parts(
    list_id: UUID, rows: Hashes, hashed: Hashed
) -> Iterator[tuple[float, Hashes, Hashes]]:
    """How far along each is, its rows and its spellings. They are stored in order, each whole."""
    if (stored := Listed.objects.filter(training_list_id=list_id).count()) == len(rows):
        return
    order, parts = order_of(rows["pseudonym"]), ceil(len(rows) / _ROWS_A_PART)
    for part, spellings in islice(enumerate(hashed.spellings(parts)), stored // _ROWS_A_PART, None):
        yield part / parts, rows[order[part * _ROWS_A_PART :][:_ROWS_A_PART]], spellings


def _add_part(entry: Entry, list_id: UUID, listed: Hashes, spellings: Hashes) -> None:
    _add_rows(entry, list_id, unpacked(listed["pseudonym"]), listed["is_trained"].tolist())
    _add_keys(entry, unpacked(spellings["key"]), unpacked(spellings["pseudonym"]))


def _add_rows(
    entry: Entry, list_id: UUID, pseudonyms: Sequence[str], are_trained: Sequence[bool]
) -> None:
    insert_columns(
        Listed,
        pseudonym=pseudonyms,
        is_trained=are_trained,
        training_list_id=[list_id.hex] * len(pseudonyms),
        sequence=[_made_with(entry)["sequence"]] * len(pseudonyms),
    )


def _put_in_force(entry: Entry, list_id: UUID, weights: str, **said: object) -> None:
    TrainingList.objects.create(
        id=list_id, weights=weights, declared_by_id=entry.actor_id, **said, **_made_with(entry)
    )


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
    spelt = [(key, pseudonym_of(each)) for each in identifiers for key in spelling_keys_of(each)]
    _add_keys(entry, [key for key, _ in spelt], [pseudonym for _, pseudonym in spelt])


def _add_keys(entry: Entry, keys: Sequence[str], pseudonyms: Sequence[str]) -> None:
    insert_columns(Spelling, key=keys, pseudonym=pseudonyms, sequence=[entry.sequence] * len(keys))


def _made_with(entry: Entry) -> dict[str, Any]:
    assert connection.in_atomic_block, "The journal could take the ledger's entry without this."
    return {"sequence": entry.sequence, "at": entry.at}
