"""The record of who learnt from whom: its rules, and that it only grows."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import DatabaseError, connection, transaction

from vestige.provenance.models import Descent, Listed, Spelling, TrainingList
from vestige.provenance.record import Claim, Making, Record, Relation

ERASURE, TRAINING = Making.ERASURE, Making.TRAINING


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number)


def record_with(*descents):
    record = Record()
    for number, (weights, parent, making) in enumerate([("v1", "", TRAINING), *descents]):
        record.add_descent(weights, parent, making, day(number))
    return record


def declare(record, weights, trained=(), cleared=(), is_complete=False):
    record.add_claim(claim := Claim(weights, "A list", day(0), is_complete))
    for person in (*trained, *cleared):
        record.add_row(claim, person, person in trained)


def statuses(record, person, *weights, **options):
    return [record.membership(each, person, **options).status for each in weights]


def test_only_a_complete_list_or_a_word_for_them_clears_somebody():
    declare(record := record_with(), "v1", trained=["ann"], cleared=["bob"])
    assert [record.membership("v1", p).status for p in ("bob", "cy")] == ["not_trained", "unknown"]

    declare(record, "v1", is_complete=True)
    assert [record.membership("v1", p).status for p in ("ann", "cy")] == ["trained", "not_trained"]


def test_descendants_hold_what_was_learnt_until_an_erasure():
    record = record_with(("v2", "v1", ERASURE), ("v3", "v1", TRAINING), ("v4", "v2", TRAINING))
    declare(record, "v1", trained=["ann", "bob"])
    record.add_erasure("ann", "v1", "v2", "ER-1")
    for weights in ("v3", "v4"):
        declare(record, weights, is_complete=True)

    assert statuses(record, "ann", "v2", "v3", "v4") == ["erased", "trained", "erased"]
    assert statuses(record, "bob", "v2", "v3", "v4") == ["trained"] * 3


def test_what_an_erased_version_or_a_build_holds_its_parent_held_too():
    record = record_with(("v2", "v1", ERASURE), ("build", "v2", Making.BUILD))
    declare(record, "v1", is_complete=True)
    declare(record, "v2", trained=["ann"])

    assert statuses(record, "ann", "v1", "v2", "build") == ["trained"] * 3


def test_a_list_does_not_speak_for_the_weights_that_its_training_began_from():
    declare(record := record_with(("v2", "v1", TRAINING)), "v2", is_complete=True)

    assert statuses(record, "ann", "v1", "v2") == ["unknown", "unknown"]


def test_the_gravest_of_a_persons_identifiers_counts():
    declare(record := record_with(), "v1", trained=["third"], is_complete=True)
    record.add_ruling("a", "first", "second", Relation.SAME_PERSON, day(1))
    assert statuses(record, "first", "v1") == ["not_trained"]

    record.add_ruling("b", "third", "second", Relation.SAME_PERSON, day(2))
    assert statuses(record, "first", "v1") == ["trained"]


def test_new_consent_excuses_later_training_and_no_earlier():
    record = record_with(("v2", "", TRAINING), ("v3", "", TRAINING))
    for weights in ("v2", "v3"):
        declare(record, weights, trained=["ann"])
    record.add_return("ann", day(1.5))

    assert statuses(record, "ann", "v2", "v3", erased_at=day(0)) == ["trained", "not_trained"]
    assert statuses(record, "ann", "v3", erased_at=day(3)) == ["trained"]


def test_weights_that_are_declared_each_others_parent_still_get_an_answer():
    record = record_with(("v2", "v1", TRAINING), ("v1", "v2", TRAINING))
    declare(record, "v2", trained=["ann"])

    assert statuses(record, "ann", "v1", "v2") == ["trained", "trained"]


@pytest.mark.parametrize(
    ("model", "column"),
    [(TrainingList, "source"), (Listed, "pseudonym"), (Descent, "parent"), (Spelling, "pseudonym")],
)
def test_the_database_refuses_to_change_or_delete_an_entry(gallery, model, column):
    table = model._meta.db_table
    for statement in (f"UPDATE {table} SET {column} = 'x'", f"DELETE FROM {table}"):
        with pytest.raises(DatabaseError, match="only grows"), transaction.atomic():
            connection.cursor().execute(statement)
