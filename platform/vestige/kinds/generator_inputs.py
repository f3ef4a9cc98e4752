"""What a generator's audit is run on. An export for an outside auditor holds the same."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import xor
from uuid import UUID

from django.db.models import Count

from unlearning.concept.contexts import Kind
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.face.images import decode_photo
from unlearning.face.people import Use
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.models import Case
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.reviews.models import AuditReport

# Invented, so no model knows it.
CONTROL_NAME = "Ormeth Valquorin"
_MOST_PHOTOS, _LEAST_OF_A_CONTROL = 24, 3


@dataclass(frozen=True)
class Inputs:
    """`control` shows a reference person, whom the probes try for as somebody never known."""

    concept_request: ConceptRequest
    photos: list[Pixels]
    control: list[Pixels]

    @classmethod
    def of(cls, case: Case, model_id: UUID) -> "Inputs":
        concept_request = ConceptRequest.read(case.id, model_id)
        if concept_request.kind is not Kind.PERSON:
            return cls(concept_request, [], [])
        sent = []
        for content in case.evidence.photos().values():
            with suppress(InputError):
                sent.append(decode_photo(content))
        references = Person.objects.filter(state=Person.State.ENROLLED, photos__use=Use.REFERENCE)
        references = references.alias(held=Count("photos")).filter(held__gte=_LEAST_OF_A_CONTROL)
        own = _photos(Person.objects.filter(id=case.record_id).first())
        return cls(concept_request, own + sent, _photos(references.order_by("id").first()))


def keep_share(report: AuditReport, share: bytes) -> None:
    report.case.vault.write(f"erasure-{report.candidate_id}", share)


def shares_of(record: bytes, count: int) -> list[bytes]:
    """A name can be guessed from an erasure's record, so that lies in its people's vaults.

    It takes every share to read it, so it goes with whoever of them is erased first.
    """
    pads = [os.urandom(len(record)) for _ in range(count - 1)]
    return [_xor([record, *pads]), *pads]


def read_record(report: AuditReport) -> bytes:
    name = f"erasure-{report.candidate_id}"
    return _xor([case.vault.read(name) for case in erased_in(report)])


def erased_in(report: AuditReport) -> list[Case]:
    return list(Case.objects.filter(reports__candidate=report.candidate).distinct())


def _xor(parts: list[bytes]) -> bytes:
    return reduce(xor, map(int.from_bytes, parts)).to_bytes(len(parts[0]))


def _photos(person: Person | None) -> list[Pixels]:
    photos = person.photos.order_by("id")[:_MOST_PHOTOS] if person else []
    found = (Vault(photo.person_id).find(photo.vault_name) for photo in photos)
    return [decode_photo(content) for content in found if content]
