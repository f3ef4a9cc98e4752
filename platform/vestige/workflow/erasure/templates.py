"""Delete the person's live templates at once, keeping a sealed copy for the audit."""

import json

from vectorstore.base import VectorStore
from vestige.core.errors import CorruptionError
from vestige.gallery import descriptions, vectors
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.workflow.erasure.merge import absorb


def delete(lease: Lease, store: VectorStore) -> None:
    case, vault = lease.case, Vault(lease.case.record_id)
    if case.plan.has_record:
        lease.report("Deleting live templates", 0.5)
    own = descriptions.of_person(case.record_id)
    for model_id, template in descriptions.templates(own).items():
        if (name := vectors.templates_collection(model_id)) not in vault.names():
            with lease.fenced():
                vault.write(name, json.dumps(template.tolist()).encode())
    absorb(lease, store)
    people = list(map(str, case.record_ids()))
    for collection in filter(vectors.is_templates, store.collections()):
        store.remove(collection, str(case.record_id))
        if store.fetch(collection, people=people):
            raise CorruptionError("The vector store kept a template that it was told to delete.")
