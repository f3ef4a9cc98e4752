"""Delete the person's live templates at once, keeping a sealed copy for the audit."""

import json
from uuid import UUID

import numpy as np

from unlearning.face.arrays import Vectors
from vestige.cases import scanning
from vestige.cases.services import State, advance
from vestige.errors import CorruptionError
from vestige.gallery import vectors
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.ledger import services as ledger


def seal(lease: Lease) -> None:
    case = lease.case
    lease.report("Finding the person in the stores", 0)
    scanning.run_control(lease)

    lease.report("Deleting live templates", 0.5)
    store, person = vectors.open_store(), str(case.person_id)
    for collection in filter(vectors.is_templates, store.collections()):
        for entry in store.fetch(collection, people=[person]):
            with lease.fenced():
                Vault(case.person_id).write(collection, json.dumps(entry.vector.tolist()).encode())
        store.remove(collection, person)
        if store.fetch(collection, people=[person]):
            raise CorruptionError("The vector store kept a template that it was told to delete.")

    with lease.ending():
        advance(case, State.ERASING if case.model_id else State.FINALISING)
        ledger.append("templates.deleted", case_id=case.id)


def sealed_template(person_id: UUID, model_id: UUID) -> Vectors | None:
    """None for someone who was never enrolled with this model."""
    vault, name = Vault(person_id), vectors.templates_collection(model_id)
    if name not in vault.names():
        return None
    return np.array(json.loads(vault.read(name)), dtype=np.float32)
