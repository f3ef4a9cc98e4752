"""A human says whether a look-alike is the person. Nothing of theirs is deleted before that."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction

from unlearning.errors import InputError
from vestige.accounts.models import Role, User
from vestige.cases.discovery import discover
from vestige.cases.models import ErasureRequest, Lookalike
from vestige.errors import ConflictError
from vestige.gallery.models import Person
from vestige.ledger import services as ledger

State, Verdict = ErasureRequest.State, Lookalike.Verdict


def can_decide(case: ErasureRequest) -> bool:
    """Before approval, or when a later search has held the request up."""
    return case.state in (State.RECEIVED, State.LOOKALIKE)


def decide(
    *,
    actor: User,
    case_id: UUID,
    person_id: UUID,
    verdict: str,
    photos: Collection[UUID] = (),
) -> Lookalike:
    """`photos` are those of the record that show the person, if only some do."""
    actor.require(Role.DPO, "decide on a look-alike")
    case = ErasureRequest.objects.get(id=case_id)
    candidates = discover(case).candidates if can_decide(case) else []
    candidate = next((c for c in candidates if c.person.id == person_id), None)
    if candidate is None or verdict not in Verdict.values:
        raise ConflictError("There is no such look-alike to decide on.")
    all_theirs = set(candidate.person.photos.values_list("id", flat=True))
    if verdict == Verdict.SOME_PHOTOS and not set() < set(photos) < all_theirs:
        raise InputError("Tick the photos that show the person: at least one, and not all.")
    if verdict != Verdict.SOMEONE_ELSE and candidate.person.state != Person.State.ENROLLED:
        raise ConflictError("Another request is erasing that record. Wait until it has.")
    with transaction.atomic():
        if not can_decide(ErasureRequest.objects.select_for_update().get(id=case_id)):
            raise ConflictError("This request has just been approved.")
        decision, _ = case.lookalikes.update_or_create(
            person_id=person_id,
            defaults={
                "verdict": verdict,
                "photos": sorted(map(str, candidate.photos)),
                "misfiled": sorted(map(str, photos)) if verdict == Verdict.SOME_PHOTOS else [],
            },
        )
        ledger.append(f"lookalike.{verdict}", actor=actor, case_id=case.id)
    return decision


def join(case: ErasureRequest) -> None:
    """On approval: seal each record that is the person's, under a request of its own.

    That request is what keeps its identifier from being enrolled again.
    """
    for decision in case.lookalikes.filter(verdict=Verdict.SAME_PERSON):
        person = Person.objects.select_for_update().filter(id=decision.person_id).first()
        if person is None or case.joined.filter(person_id=person.id).exists():
            continue
        if person.state != Person.State.ENROLLED:
            raise ConflictError("Another request is erasing a second record. Wait until it has.")
        person.state = Person.State.SEALED
        person.save()
        copied = ("regime", "country", "received", "due", "filed_by")
        theirs, _ = ErasureRequest.objects.select_for_update().get_or_create(
            pseudonym=person.pseudonym,
            closed_at=None,
            defaults={"person_id": person.id} | {name: getattr(case, name) for name in copied},
        )
        theirs.state, theirs.joined_to = State.JOINED, case
        theirs.save()
        theirs.lookalikes.all().delete()
        # Whichever request came first sets the clock.
        case.due = min(case.due, theirs.due)
        ledger.append("request.joined", case_id=theirs.id, to=case.reference)
