"""What an audit of a request is run on. An export for an outside auditor holds the same."""

import json
from uuid import UUID

import numpy as np
from django.db.models import Q, QuerySet
from pydantic import BaseModel

from unlearning.face.arrays import Vectors
from unlearning.face.people import Use
from vectorstore.base import VectorStore
from vestige.cases.models import Case, Lookalike
from vestige.gallery import vectors
from vestige.gallery.models import Person, Photo
from vestige.kinds.training_data import Source, TrainingData
from vestige.provenance.queries import record_of
from vestige.provenance.record import Status
from vestige.registry import memberships
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews.models import AuditReport


class Used(BaseModel):
    """The photos that the erasure saw, and those that the person sent and the audit took."""

    by_erasure: set[UUID]
    supplied: set[str]
    # The keys of further training photos that the erasure or the audit read, by pseudonym.
    sources: dict[str, list[str]] = {}

    def read_again(self, model: RegisteredModel) -> list[Source]:
        """But for those that may no longer be used."""
        with vectors.open_store() as store:
            data = TrainingData(store, model)
            found = data.sources([person for person in data.people if person in self.sources])
        return [source for source in found if source.key in self.sources[source.pseudonym]]

    def keep(self, report: AuditReport) -> None:
        vault = report.case.vault
        vault.write(f"used-{report.candidate_id}", self.model_dump_json().encode())

    @classmethod
    def read(cls, report: AuditReport) -> "Used":
        """Release 0.1.0 named it after the attempt."""
        vault = report.case.vault
        kept = vault.find(f"used-{report.candidate_id}") or vault.read(f"used-{report.attempt}")
        return cls.model_validate_json(kept)


def labels_of(case: Case) -> list[str]:
    """The pseudonyms that a shard may list them under."""
    return record_of(case.pseudonym).labels(case.pseudonym)


def ruled_different(case: Case) -> set[str]:
    """Those whose photos an officer has compared with theirs."""
    seen = case.lookalikes.exclude(verdict=Lookalike.Verdict.SAME_PERSON)
    records = Person.objects.filter(id__in=seen.values("person_id"))
    return {
        key for rows in (seen, records) for key in rows.values_list("pseudonym", flat=True) if key
    }


def false_references(version: ModelVersion) -> set[UUID]:
    """Reference people from whom, by the record, it may have learnt."""
    references = Person.objects.filter(photos__use=Use.REFERENCE).values_list("id", "pseudonym")
    record = record_of(*(keys := dict(references)).values())
    return {id for id, key in keys.items() if record.membership(version.sha256, key).may_hold}


def photos_for(version: ModelVersion, *cases: Case) -> QuerySet[Photo]:
    own = [photo for case in cases for photo in case.plan.known_photos + case.plan.probes]
    others = Q(person__state=Person.State.ENROLLED) & ~Q(person__in=false_references(version))
    return Photo.objects.filter(others | Q(id__in=own))


def uses_of_subject(case: Case, model: RegisteredModel) -> dict[UUID, Use]:
    """Of their known photos, given that the model may have learnt from them.

    `enrolled` speaks of the model that was live then, so it counts only beside photos that are
    marked otherwise, and only until the model is trained anew.
    """
    photos = Photo.objects.filter(id__in=case.plan.known_photos)
    uses = {photo.id: Use(photo.use) for photo in photos}
    is_retrained = model.versions.filter(origin=ModelVersion.Origin.TRAINING).exists()
    is_credible = Use.TRAIN in uses.values() and not is_retrained
    return {
        id: use if use is Use.ENROLLED and is_credible else Use.TRAIN for id, use in uses.items()
    }


def for_the_method(use: Use) -> Use:
    """Test photos were set aside at enrolment, so no method must halve the rest again."""
    return Use.TRAIN if use is Use.UNKNOWN else use


def trained_on(version: ModelVersion) -> dict[str, bool]:
    """As declared for this version. A photo's use may speak of another model."""
    return {
        str(person): status is Status.TRAINED
        for person, status in memberships.of_everybody(version).items()
        if status in (Status.TRAINED, Status.NOT_TRAINED)
    }


def templates_in_use(store: VectorStore, case: Case, model_id: UUID) -> dict[str, Vectors]:
    entries = store.fetch(vectors.templates_collection(model_id))
    templates = {entry.person: entry.vector for entry in entries}
    # Their own was sealed, if they were ever enrolled with this model.
    if (name := vectors.templates_collection(model_id)) in case.vault.names():
        templates[str(case.person_id)] = np.array(json.loads(case.vault.read(name)), np.float32)
    return templates
