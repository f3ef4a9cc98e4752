"""The entries hold hashes, sketches and citations alone. Triggers refuse any change to them."""

import uuid

from django.db import models

from vestige.accounts.models import User
from vestige.provenance.record import Making, Relation

MAX_SOURCE_LENGTH = 300
AS_BASE = "Declared when it was given as a base model"


class _Entry(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Of the ledger entry that it was made with. 0 if it was carried over from release 0.1.0.
    sequence = models.PositiveBigIntegerField(db_index=True)
    at = models.DateTimeField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{type(self).__name__} {self.id}"


class TrainingList(_Entry):
    weights = models.CharField(max_length=64)
    source = models.CharField(max_length=MAX_SOURCE_LENGTH)
    declared_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    is_complete = models.BooleanField(default=False, db_index=True)
    is_own_run = models.BooleanField(default=False)


class Listed(models.Model):
    """A row of a list. One that is not `is_trained` is the declarer's word for that person.

    A long list's rows are stored before it, and say nothing until it exists. So always read them
    through their list.
    """

    pk = models.CompositePrimaryKey("pseudonym", "training_list_id")
    pseudonym = models.CharField(max_length=64)
    training_list = models.ForeignKey(
        TrainingList, on_delete=models.PROTECT, related_name="rows", db_constraint=False
    )
    is_trained = models.BooleanField()
    sequence = models.PositiveBigIntegerField(db_index=True, default=0)

    def __str__(self) -> str:
        return f"A row of {self.training_list_id}"


class Descent(_Entry):
    weights = models.CharField(max_length=64)
    parent = models.CharField(max_length=64, blank=True)
    making = models.CharField(max_length=20, choices=[(m.value, m.value) for m in Making])


class Sketch(_Entry):
    """Enough of how weights differ from a `start` to know them again. It may be empty, for zero."""

    weights = models.CharField(max_length=64, db_index=True)
    start = models.CharField(max_length=64, blank=True)
    content = models.JSONField()


class Erasure(_Entry):
    """It is entered at the release, so that a rejected attempt clears nobody."""

    strand = models.CharField(max_length=64, db_index=True)
    before = models.CharField(max_length=64)
    after = models.CharField(max_length=64)
    reference = models.CharField(max_length=20)


class Ruling(_Entry):
    one = models.CharField(max_length=64, db_index=True)
    other = models.CharField(max_length=64, db_index=True)
    relation = models.CharField(max_length=20, choices=[(r.value, r.value) for r in Relation])


class Return(_Entry):
    """Somebody who was erased has consented anew."""

    pseudonym = models.CharField(max_length=64, db_index=True)


class Departure(_Entry):
    """A leaver's record was removed, and no model was changed."""

    pseudonym = models.CharField(max_length=64, db_index=True)
    person_id = models.UUIDField()


class Spelling(models.Model):
    """Identifiers that share a key are near misses. It is empty if the identifier was lost."""

    pk = models.CompositePrimaryKey("key", "pseudonym")
    key = models.CharField(max_length=64, blank=True)
    pseudonym = models.CharField(max_length=64, db_index=True)
    sequence = models.PositiveBigIntegerField(db_index=True)

    def __str__(self) -> str:
        return self.key


TABLES: list[type[models.Model]] = [
    *(TrainingList, Listed, Descent, Sketch, Erasure, Ruling, Return, Departure, Spelling)
]
