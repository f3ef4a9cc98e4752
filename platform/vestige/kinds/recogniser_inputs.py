"""What an audit of a request is run on. An export for an outside auditor holds the same."""

import json
from uuid import UUID

import numpy as np
from django.db.models import Q, QuerySet
from pydantic import BaseModel

from unlearning.face.arrays import Vectors
from vectorstore.base import VectorStore
from vestige.cases.models import Case
from vestige.gallery import vectors
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.provenance.record import Status
from vestige.registry import standings
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport


class Used(BaseModel):
    """The photos that the erasure saw, and those that the person sent and the audit took."""

    by_erasure: set[UUID]
    supplied: set[str]

    def keep(self, report: AuditReport) -> None:
        vault = Vault(report.case.record_id)
        vault.write(f"used-{report.candidate_id}", self.model_dump_json().encode())

    @classmethod
    def read(cls, report: AuditReport) -> "Used":
        """Release 0.1.0 named it after the attempt."""
        vault = Vault(report.case.record_id)
        kept = vault.find(f"used-{report.candidate_id}") or vault.read(f"used-{report.attempt}")
        return cls.model_validate_json(kept)


def photos_for(*cases: Case) -> QuerySet[Photo]:
    own = [photo for case in cases for photo in case.plan.known_photos + case.plan.probes]
    return Photo.objects.filter(Q(person__state=Person.State.ENROLLED) | Q(id__in=own))


def trained_on(version: ModelVersion) -> dict[str, bool]:
    """As declared for this version. A photo's use may speak of another model."""
    return {
        str(person): status is Status.TRAINED
        for person, status in standings.of_everybody(version).items()
        if status in (Status.TRAINED, Status.NOT_TRAINED)
    }


def templates_in_use(store: VectorStore, case: Case, model_id: UUID) -> dict[str, Vectors]:
    entries = store.fetch(vectors.templates_collection(model_id))
    templates = {entry.person: entry.vector for entry in entries}
    if (own := sealed_template(case.record_id, model_id)) is not None:
        templates[str(case.person_id)] = own
    return templates


def sealed_template(person_id: UUID, model_id: UUID) -> Vectors | None:
    """None for someone who was never enrolled with this model."""
    vault, name = Vault(person_id), vectors.templates_collection(model_id)
    if name not in vault.names():
        return None
    return np.array(json.loads(vault.read(name)), dtype=np.float32)
