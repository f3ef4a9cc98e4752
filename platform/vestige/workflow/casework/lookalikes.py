"""A human says whether a look-alike is the person. Nothing of theirs is deleted before that."""

from collections.abc import Collection, Iterator
from uuid import UUID

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.cases.models import Case, Channel, Lookalike, State, unused_id
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.ledger.models import Entry
from vestige.provenance.record import Relation
from vestige.workflow import provenance
from vestige.workflow.casework.clocks import take_earlier_clock

Verdict = Lookalike.Verdict


def can_decide(case: Case) -> bool:
    """Before approval, or when a later search has held the request up."""
    is_matched = bool(case.verified_at and case.person_id)
    return is_matched and case.state in (State.RECEIVED, State.LOOKALIKE)


def decide(
    *, actor: User, case_id: UUID, person_id: UUID, verdict: str, photos: Collection[UUID] = ()
) -> None:
    """`photos` are those of the record that show the person, if only some do."""
    actor.require(Duty.HANDLE_REQUESTS)
    case = Case.objects.get(id=case_id)
    candidates = discover(case).candidates if can_decide(case) else []
    candidate = next((c for c in candidates if c.person.id == person_id), None)
    if candidate is None or verdict not in Verdict.values:
        raise ConflictError("There is no such look-alike to decide on.")
    all_theirs = set(candidate.person.photos.values_list("id", flat=True))
    if verdict == Verdict.SOME_PHOTOS and not set() < set(photos) < all_theirs:
        raise InputError("Tick the photos that show the person: at least one, and not all.")
    if verdict != Verdict.SOMEONE_ELSE:
        _check_free(candidate.person)
    with transaction.atomic():
        if not can_decide(Case.objects.locked(case_id)):
            raise ConflictError("This request has just been approved.")
        misfiled = sorted(map(str, photos)) if verdict == Verdict.SOME_PHOTOS else []
        found = {"photos": sorted(map(str, candidate.photos)), "misfiled": misfiled}
        case.lookalikes.update_or_create(
            person_id=person_id, defaults={"verdict": verdict, **found}
        )
        case.log(f"lookalike.{verdict}", actor)


def rulings_of(case: Case) -> Iterator[tuple[str, Relation]]:
    """What its verdicts say of the other records' identifiers, while those records are there."""
    decisions = {decision.person_id: decision for decision in case.lookalikes.all()}
    for person in Person.objects.filter(id__in=decisions):
        decision = decisions[person.id]
        yield person.pseudonym, Relation.SAME_PERSON if decision.is_whole else Relation.DIFFERENT
        if decision.misfiled:
            yield person.pseudonym, Relation.MISFILED


def enter_rulings(case: Case, entry: Entry) -> None:
    """Once the officer can no longer change them."""
    for other, relation in rulings_of(case):
        provenance.add_rulings(entry, [(case.pseudonym, other)], relation)


def _check_free(person: Person) -> None:
    if Case.objects.open().filter(person_id=person.id).exclude(hold="").exists():
        raise ConflictError("Another request holds that record for legal reasons.")
    if person.state not in (Person.State.ENROLLED, Person.State.RESTRICTED):
        raise ConflictError("Another request is erasing that record. Wait until it has.")


def join(case: Case) -> None:
    """On approval: seal each record that is the person's, under a request of its own.

    That request is what keeps its identifier from being enrolled again.
    """
    for decision in case.lookalikes.exclude(verdict=Verdict.SOMEONE_ELSE):
        person = Person.objects.select_for_update().filter(id=decision.person_id).first()
        if person is None or case.joined.filter(person_id=person.id).exists():
            continue
        if decision.is_whole or decision.their_photos():
            _check_free(person)
        if not decision.is_whole:
            continue
        person.state = Person.State.SEALED
        person.save()
        copied = ("regime", "country", "received", "counts_from", "due", "filed_by")
        theirs, is_new = Case.objects.select_for_update().get_or_create(
            pseudonym=person.pseudonym,
            closed_at=None,
            defaults={name: getattr(case, name) for name in copied}
            | {"id": unused_id(), "person_id": person.id, "claimed": person.pseudonym},
        )
        if is_new:
            theirs.channel = Channel.SEARCH
            theirs.file.begin(Details(identifier=identifier_of(person.id) or ""))
        case.check_covers(theirs)
        theirs.move_to(State.JOINED)
        theirs.joined_to = case
        theirs.save()
        theirs.lookalikes.all().delete()
        take_earlier_clock(case, theirs)
        for task in theirs.tasks.all():
            case.tasks.get_or_create(system=task.system)
        theirs.tasks.all().delete()
        theirs.log("request.joined", to=case.reference)
