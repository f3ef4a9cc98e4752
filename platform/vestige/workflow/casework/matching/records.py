"""Match a request to a record, or open one for somebody who was never enrolled here."""

from uuid import UUID

from django.db import IntegrityError, transaction

from vestige.cases.models import Case, Lookalike, State
from vestige.core.errors import ConflictError
from vestige.gallery import sites
from vestige.gallery.identifiers import keyed, pseudonym_of, store_identifier
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger.actions import Action
from vestige.workflow import provenance
from vestige.workflow.moves import changing


def claim(case: Case, identifier: str) -> None:
    case.claimed = pseudonym_of(identifier)
    case.file.keep(case.file.details().model_copy(update={"identifier": identifier}))


def match(case: Case, person: Person) -> bool:
    """False if another open request has that record. An unconfirmed one gives way."""
    holders = Case.objects.open().filter(pseudonym=person.pseudonym).exclude(id=case.id)
    for holder in (
        holders.filter(verified_at=None, state=State.RECEIVED) if case.verified_at else ()
    ):
        with changing(holder.id) as unconfirmed:
            if not unconfirmed.verified_at:
                unconfirmed.person_id, unconfirmed.pseudonym = None, ""
                unconfirmed.log(Action.RECORD_GIVEN_UP, to=case.reference)
    try:
        with transaction.atomic():
            Case.objects.filter(id=case.id).update(pseudonym=person.pseudonym)
    except IntegrityError:
        return False
    case.person_id, case.pseudonym = person.id, person.pseudonym
    return True


def without_identifier(case: Case) -> str:
    """The pseudonym of somebody who gave none."""
    return keyed(f"\0request {case.id}")


def open_record(case: Case, identifier: str, site: str = "") -> Person:
    """The record under that identifier. A new one is empty, and lasts only as long as the request.

    It is restricted from the start, so that nobody trains on them meanwhile.
    """
    pseudonym = pseudonym_of(identifier) if identifier else without_identifier(case)
    person, _ = Person.objects.select_for_update().get_or_create(pseudonym=pseudonym)
    if person.state == Person.State.ENROLLING:
        person.state, person.opened_for = Person.State.RESTRICTED, case.id
        person.save()
        Vault(person.id).create_key(pseudonym)
        store_identifier(person.id, identifier)
        sites.join(person, site, is_new=True)
        provenance.add_spellings(case.log(Action.RECORD_OPENED), filter(None, [identifier]))
    return person


def adopt(case: Case, identifier: str, site: str = "") -> None:
    """Make the record under that identifier the request's own."""
    if not match(case, open_record(case, identifier, site)):
        raise ConflictError("Another open request has that record. Merge this one into it.")
    if identifier:
        claim(case, identifier)
    case.claimed = case.pseudonym


def drop_opened(case: Case, only: UUID | None = None) -> None:
    """Once it is approved or closed: those that it opened, and that it does not erase."""
    opened = Person.objects.filter(opened_for=case.id, state=Person.State.RESTRICTED)
    for person in (opened.filter(id=only) if only else opened).select_for_update():
        if heir := Case.objects.open().filter(person_id=person.id).exclude(id=case.id).first():
            person.opened_for = heir.id
            person.save()
        else:
            transaction.on_commit(Vault(person.id).destroy)
            Lookalike.objects.filter(person_id=person.id).delete()
            person.delete()
