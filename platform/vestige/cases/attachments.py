"""What comes with a request. It is the person's data, so it lies in their vault."""

import uuid
from dataclasses import dataclass

from django.db import transaction
from pydantic import BaseModel

from unlearning.errors import InputError
from unlearning.files import MEGABYTE
from vestige.accounts.models import Role, User
from vestige.cases.models import ErasureRequest
from vestige.errors import ConflictError, CorruptionError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger

MAX_BYTES = 10 * MEGABYTE
_LONGEST_NAME = 200
_CONTACT, _FILE, _NAME = "contact", "attachment-", "name-of-attachment-"


class Contact(BaseModel):
    name: str = ""
    email: str = ""


@dataclass(frozen=True)
class Attachment:
    id: uuid.UUID
    name: str


def keep_contact(case: ErasureRequest, contact: Contact) -> None:
    Vault(case.person_id).write(_CONTACT, contact.model_dump_json().encode())


def contact_of(case: ErasureRequest) -> Contact:
    try:
        return Contact.model_validate_json(Vault(case.person_id).read(_CONTACT))
    except CorruptionError:
        return Contact()


@transaction.atomic
def attach(*, actor: User, case: ErasureRequest, name: str, content: bytes) -> Attachment:
    actor.require(Role.DPO, "attach a file")
    if not 0 < len(content) <= MAX_BYTES:
        raise InputError(f"An attachment is not empty, and at most {MAX_BYTES // MEGABYTE} MB.")
    # Under the row's lock, so that nothing is written for someone whose scan has begun.
    people = Person.objects.select_for_update().exclude(state=Person.State.DESTROYING)
    if not people.filter(id=case.person_id).first():
        raise ConflictError("The person's files have been destroyed, so none can be added.")
    shown = "".join(filter(str.isprintable, name))[-_LONGEST_NAME:] or "attachment"
    vault, added = Vault(case.person_id), Attachment(uuid.uuid4(), shown)
    vault.write(f"{_FILE}{added.id}", content)
    vault.write(f"{_NAME}{added.id}", added.name.encode())
    ledger.append("attachment.added", actor=actor, case_id=case.id)
    return added


def attachments_of(case: ErasureRequest) -> list[Attachment]:
    vault = Vault(case.person_id)
    found = (
        Attachment(uuid.UUID(name.removeprefix(_NAME)), vault.read(name).decode())
        for name in vault.names()
        if name.startswith(_NAME)
    )
    return sorted(found, key=lambda attachment: attachment.name)


def read(case: ErasureRequest, attachment: Attachment) -> bytes:
    return Vault(case.person_id).read(f"{_FILE}{attachment.id}")
