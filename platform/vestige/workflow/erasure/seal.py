"""Delete the person's live templates at once, keeping a sealed copy for the audit."""

import json

from vestige.core.errors import CorruptionError
from vestige.gallery import descriptions, vectors
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.ledger import services as ledger
from vestige.recovery import journal
from vestige.workflow.erasure import scans
from vestige.workflow.erasure.merge import absorb
from vestige.workflow.moves import go_on


def seal(lease: Lease) -> None:
    case, vault = lease.case, Vault(lease.case.record_id)
    lease.report("Finding the person in the stores", 0)
    with vectors.open_store() as store:
        scans.run_control(lease, store)
        journal.record(case.id)

        if case.plan.has_record:
            lease.report("Deleting live templates", 0.5)
        for model_id, template in descriptions.templates(
            descriptions.of_person(case.record_id)
        ).items():
            if (name := vectors.templates_collection(model_id)) not in vault.names():
                with lease.fenced():
                    vault.write(name, json.dumps(template.tolist()).encode())
        absorb(lease, store)
        people = [str(request.record_id) for request in case.with_joined()]
        for collection in filter(vectors.is_templates, store.collections()):
            store.remove(collection, str(case.record_id))
            if store.fetch(collection, people=people):
                raise CorruptionError(
                    "The vector store kept a template that it was told to delete."
                )

    with lease.ending():
        go_on(case)
        if case.plan.has_record:
            ledger.append("templates.deleted", case_id=case.id)
