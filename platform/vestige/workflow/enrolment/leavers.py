"""Remove somebody who has left. It is no erasure: no model changes, and they may come back."""

import json
from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from vectorstore.base import ScrubError
from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Lookalike
from vestige.core.errors import ConflictError, UnknownSubjectError
from vestige.gallery import attendance, sites, vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.intake.attendance_file import Dates
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation
from vestige.recovery import backup_keys
from vestige.registry.models import Decoder, RegisteredModel
from vestige.reviews import decoders
from vestige.workflow import provenance


@transaction.atomic
def remove(*, actor: User | None, identifier: str) -> Job | None:
    """A site's system removes them from its own site. A job follows if the record goes.

    With a period after leaving, the record stays until that ends, since only then is it erased
    everywhere, and that needs it.
    """
    if actor:
        actor.require(Duty.REMOVE_LEAVERS)
    people = Person.objects.exclude(state=Person.State.ENROLLING)
    visible = sites.seen_by(actor, people) if actor else people
    found = visible.filter(pseudonym=pseudonym_of(identifier)).values("id")
    if (person := people.select_for_update().filter(id__in=found).first()) is None:
        raise UnknownSubjectError("Nobody is enrolled under that identifier.")
    if is_claimed(person):
        # It does not say which, since a connected system may not know of a request.
        raise ConflictError(
            "A request, a legal hold or a restriction concerns them, so they cannot be removed now."
        )
    if Organisation.current().days_after_leaving is not None:
        attendance.note(person, sites.site_of(actor), {"left_on": timezone.localdate()})
        ledger.append(Action.ATTENDANCE_REPORTED, actor=actor, people=1)
        return None
    if (site := sites.site_of(actor)) and person.sites.exclude(site=site).exists():
        person.sites.filter(site=site).delete()
        ledger.append(Action.PERSON_SITE_LEFT, actor=actor, person=str(person.id), site=site)
        return None
    was_at = json.dumps(sites.sites_of([person.id]))
    entry = ledger.append(Action.PERSON_REMOVED, actor=actor, person=str(person.id), sites=was_at)
    provenance.add_departure(entry, person.pseudonym, person.id)
    given = {"person": str(person.id), "pseudonym": person.pseudonym}
    person.delete()
    return enqueue(Job.Kind.REMOVE, settings=given, actor=actor)


@transaction.atomic
def report(*, actor: User | None, reports: Sequence[Dates]) -> list[str]:
    """Returns the identifiers of whom nobody is enrolled, as far as the actor may see."""
    if actor:
        actor.require(Duty.REMOVE_LEAVERS)
    people = Person.objects.filter(state__in=Person.SEARCHABLE)
    people, unknown = sites.seen_by(actor, people) if actor else people, []
    for each in reports:
        each.check()
        if person := people.filter(pseudonym=pseudonym_of(each.identifier)).first():
            attendance.note(person, sites.site_of(actor), each.model_dump(exclude_unset=True))
        else:
            unknown.append(each.identifier)
    ledger.append(Action.ATTENDANCE_REPORTED, actor=actor, people=len(reports) - len(unknown))
    return unknown


def is_claimed(person: Person) -> bool:
    """By a request, a legal hold or a restriction."""
    about = Q(pseudonym=person.pseudonym) | Q(claimed=person.pseudonym)
    ruled = Lookalike.objects.filter(person_id=person.id).exclude(
        verdict=Lookalike.Verdict.SOMEONE_ELSE
    )
    return bool(person.state != Person.State.ENROLLED or Case.objects.open().filter(about) or ruled)


def clear(lease: Lease) -> None:
    """Their key, files and vectors, and any decoder that learnt from them."""
    person_id, pseudonym = UUID(lease.job.settings["person"]), lease.job.settings["pseudonym"]
    lease.report("Destroying their data", 0)
    Vault(person_id).destroy()
    backup_keys.destroy_orphans(pseudonym)
    trained = [decoder.id for decoder in decoders.trained_on(pseudonym)]
    Decoder.objects.filter(id__in=trained, destroyed_at=None).update(destroyed_at=timezone.now())
    for model in RegisteredModel.objects.all():
        decoders.delete_retired_files(model)
    backup_keys.destroy_retired()
    with vectors.open_store() as store:
        vectors.forget(store, person_id)
        try:
            store.scrub()
        except ScrubError as error:
            raise ConflictError(
                f"They are removed, but old vectors stay on the disk. {error}"
            ) from None
    with lease.ending(outcome="Their record is destroyed."):
        Case.objects.rescan_soon()
