"""Record who a version was trained on. It is declared, never measured."""

from collections.abc import Collection

from django.db import transaction

from unlearning.errors import InputError
from vestige.accounts.models import User
from vestige.cases.states import rescan_soon
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.ledger import services as ledger
from vestige.registry import services as registry
from vestige.registry.models import MAX_SOURCE_LENGTH, Membership, ModelVersion

Status = Membership.Status


def checked_citation(declared_in: str) -> str:
    if not 0 < len(declared_in := declared_in.strip()) <= MAX_SOURCE_LENGTH:
        raise InputError(
            "Cite the manifest or declaration that says who was trained on, "
            f"in at most {MAX_SOURCE_LENGTH} characters."
        )
    return declared_in


@transaction.atomic
def declare_trained(
    version: ModelVersion,
    trained: Collection[str],
    *,
    is_complete: bool,
    source: str,
    actor: User | None = None,
) -> None:
    """If the list is complete, whoever is undeclared and not on it was not trained on.

    Nothing unsays that somebody was.
    """
    source, listed = checked_citation(source), set(map(pseudonym_of, trained))
    registry.lock(version.model)
    so_far = {person: row.status for person, row in registry.memberships(version).items()}
    people = dict(Person.objects.select_for_update().values_list("id", "pseudonym"))
    statuses = {
        person: Status.TRAINED if pseudonym in listed else Status.NOT_TRAINED
        for person, pseudonym in people.items()
        if (pseudonym in listed and so_far.get(person) not in (Status.TRAINED, Status.ERASED))
        or (is_complete and person not in so_far)
    }
    Membership.objects.bulk_create(
        [
            Membership(version=version, person_id=p, status=s, source=source)
            for p, s in statuses.items()
        ],
        update_conflicts=True,
        unique_fields=["version", "person"],
        update_fields=["status", "source"],
        batch_size=500,
    )
    ledger.append("membership.declared", actor=actor, sha256=version.sha256, people=len(statuses))
    rescan_soon()
