"""Record who weights were trained on. It is declared, never measured."""

from django.db import transaction

from unlearning.errors import InputError
from vestige.accounts.models import User
from vestige.cases.changes import rescan_soon
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList, Matching, NearMisses, checked_citation
from vestige.ledger import services as ledger
from vestige.provenance.record import Relation
from vestige.registry.models import ModelVersion
from vestige.workflow import provenance

RELATIONS = {
    NearMisses.SAME.value: Relation.SPELLING,
    NearMisses.DIFFERENT.value: Relation.DIFFERENT,
}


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
    rescan_soon()


def declare_for(version: ModelVersion, handed: HandedList, actor: User | None = None) -> None:
    """A complete list in another scheme of identifiers would clear everybody."""
    if handed.is_complete and handed.trained and Person.objects.exists():
        matching = Matching(handed)
        if not (any(matching.meant.values()) or matching.undecided):
            raise InputError("Nobody on that list is enrolled. Check its identifiers.")
    declare(version.sha256, handed, actor)
