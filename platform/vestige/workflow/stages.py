"""A case's way, from top to bottom. `cases/states.py` has its states, and the moves between them.

People take the steps in `casework/`. Workers run the functions here, and each may run twice.

1. It is filed, and an officer confirms who made it.    casework/arrival/, matching/identity.py
   Somebody who is not enrolled is looked for.          casework/matching/search.py
2. The officer approves, which freezes its plan.        casework/planning/
3. The person's templates are deleted,                  seal
   and their training photos are fetched.
4. For each model of the plan, in turn:
   a candidate version is made and audited,             erase, audit_again
   and an auditor decides on it.                        casework/review/
5. The candidates go live together,                     finalise
   and templates are migrated to any new key.           registry/new_keys.py
6. The person's data is destroyed and searched for.     finalise
7. A certificate is signed, and they are told.          finalise
"""

import logging

from vestige.core.errors import StorageError, VestigeError
from vestige.gallery import vectors
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.recovery import journal
from vestige.registry.models import RegisteredModel
from vestige.workflow import batches
from vestige.workflow.erasure import (
    attempts,
    certification,
    destruction,
    release,
    scans,
    templates,
    training_photos,
)
from vestige.workflow.moves import go_on
from vestige.workflow.registry import new_keys
from vestige.workflow.training_sets import erasing
from vestige.workflow.training_sets.faces import sets_are_current

logger = logging.getLogger(__name__)


def seal(lease: Lease) -> None:
    case = lease.case
    lease.report("Finding the person in the stores", 0)
    with vectors.open_store() as store:
        with lease.fenced():
            scans.note_needles(case, store, case.record_id)
        scans.run_control(lease, store)
        journal.record(case.id)
        templates.delete(lease, store)
        if not sets_are_current(lease):
            return
        erasing.remember(case)
        training_photos.fetch(lease, store)
    with lease.ending():
        go_on(case)
        if case.plan.has_record:
            case.log(Action.TEMPLATES_DELETED)


def erase(lease: Lease) -> None:
    if attempts.went_back_for_photos(lease):
        return
    if companions := batches.companions_of(lease.job, lease.case):
        try:
            attempts.attempt(lease, companions)
            return
        except StorageError:
            raise
        except VestigeError:
            logger.warning("%s failed with other requests, and goes on alone.", lease.job)
    attempts.attempt(lease, [])


def audit_again(lease: Lease) -> None:
    attempts.audit_again(lease)


def finalise(lease: Lease) -> None:
    """A second run picks up wherever the first one stopped."""
    case = lease.case
    # The person's row goes in the same transaction that records a clean scan.
    if person := Person.objects.filter(id=case.record_id).first():
        if person.state != Person.State.DESTROYING and not release.released(lease):
            return
        journal.record(case.id)
        for model in RegisteredModel.objects.filter(id__in=case.plan.model_ids):
            new_keys.migrate(model, lease.report)
        if not destruction.destroyed(lease):
            return
    elif not destruction.is_still_gone(lease):
        return
    lease.report("Signing the certificate", 0.8)
    journal.record(case.id)
    destruction.destroy_keys(lease)
    certification.close(lease)
