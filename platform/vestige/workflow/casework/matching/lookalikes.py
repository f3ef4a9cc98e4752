"""A human says whether a look-alike is the person. Nothing of theirs is deleted before that."""

from collections.abc import Collection, Iterable, Iterator
from uuid import UUID

from vestige.accounts.models import Duty, User
from vestige.cases.case_file import Details
from vestige.cases.discovery import Candidate, discover
from vestige.cases.models import Case, Channel, Lookalike, State, unused_id
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.record import Relation
from vestige.workflow import provenance
from vestige.workflow.casework.handling import clocks
from vestige.workflow.casework.matching import records
from vestige.workflow.moves import changing

Verdict = Lookalike.Verdict


def can_decide(case: Case) -> bool:
    """Before approval, or when a later search has held the request up."""
    is_open = case.verified_at and case.state in (State.RECEIVED, State.LOOKALIKE)
    return bool(is_open and (case.person_id or case.evidence.searched()))


def decide(
    *, actor: User, case_id: UUID, person_id: UUID, verdict: str, photos: Collection[UUID] = ()
) -> None:
    """`photos` are those of the record that show the person, if only some do."""
    actor.require(Duty.HANDLE_REQUESTS)
    case = Case.objects.get(id=case_id)
    found = discover(case) if can_decide(case) else None
    candidate = {each.id: each for each in found.candidates}.get(person_id) if found else None
    if found is None or candidate is None or verdict not in Verdict.values:
        raise ConflictError("There is no such look-alike to decide on.")
    ticked = set(photos) if verdict == Verdict.SOME_PHOTOS else set()
    _check_verdict(candidate, verdict, ticked)
    with changing(case_id) as case:
        if not can_decide(case):
            raise ConflictError("This request has just been approved.")
        case.lookalikes.filter(person_id=person_id).delete()
        if verdict == Verdict.SAME_PERSON:
            _take_for_theirs(case, candidate)
        elif candidate.person and candidate.person.opened_for == case.id:
            # It was opened by the ruling that this undoes. The training set's photos come up again.
            records.drop_opened(case, only=candidate.id)
        else:
            _keep_apart(case, candidate, verdict, ticked)
            for copy, its_ticked in _copies(candidate, ticked, found.undecided):
                case.lookalikes.filter(person_id=copy.id).delete()
                _keep_apart(case, copy, verdict, its_ticked)
        case.log(Action(f"lookalike.{verdict}"), actor)


def _copies(
    judged: Candidate, ticked: set[UUID], others: Iterable[Candidate]
) -> Iterator[tuple[Candidate, set[UUID]]]:
    """The same label in other training sets, if the officer has seen each photo found there.

    Each comes with its own ids of the ticked photos.
    """

    def contents(candidate: Candidate, photos: set[UUID]) -> set[str]:
        return {file.digest for file in candidate.files if file.id in photos}

    seen, theirs = contents(judged, judged.photos), contents(judged, ticked)
    for other in others if judged.training_set else ():
        is_copy = other.training_set and other != judged and other.identifier == judged.identifier
        own = {file.id for file in other.files if file.digest in theirs}
        if is_copy and set() < contents(other, other.photos) <= seen and bool(own) == bool(ticked):
            yield other, own


def _check_verdict(candidate: Candidate, verdict: str, ticked: set[UUID]) -> None:
    every = set(candidate.all_photos)
    if verdict == Verdict.SOME_PHOTOS:
        leaves_nobody = candidate.person and ticked - candidate.in_background == every
        if not set() < ticked <= every or leaves_nobody:
            raise InputError("Tick the photos that show the person: at least one, and not all.")
    if verdict == Verdict.SAME_PERSON and not (candidate.person or candidate.identifier):
        raise InputError("This photo is filed under nobody. Tick it, to erase it.")
    if verdict != Verdict.SOMEONE_ELSE and candidate.person:
        _check_free(candidate.person)


def _take_for_theirs(case: Case, candidate: Candidate) -> None:
    """Somebody in a training set gets a record, so that they are erased as anybody else is."""
    identifier = candidate.identifier or ""
    if not case.person_id:
        if not identifier:
            raise ConflictError("That record has lost its identifier. Confirm them under it.")
        records.adopt(case, identifier)
        return
    _check_free(person := candidate.person or records.open_record(case, identifier))
    found = {"verdict": Verdict.SAME_PERSON, "photos": sorted(map(str, candidate.photos))}
    case.lookalikes.update_or_create(person_id=person.id, defaults=found)


def _keep_apart(case: Case, candidate: Candidate, verdict: str, ticked: set[UUID]) -> None:
    if ticked and not case.person_id:
        records.adopt(case, case.file.details().identifier)
    case.lookalikes.create(
        person_id=candidate.id,
        training_set=candidate.training_set,
        pseudonym=candidate.pseudonym * bool(candidate.training_set),
        verdict=verdict,
        photos=sorted(map(str, candidate.photos)),
        misfiled=sorted(map(str, ticked - candidate.in_background)),
        in_background=sorted(map(str, ticked & candidate.in_background)),
    )


def rulings_of(case: Case) -> Iterator[tuple[str, Relation]]:
    """What its verdicts say of the other identifiers, while their records are there."""
    decisions, theirs = list(case.lookalikes.all()), case.pseudonyms()
    people = Person.objects.filter(id__in=[decision.person_id for decision in decisions])
    pseudonyms = dict(people.values_list("id", "pseudonym"))
    for decision in decisions:
        other = decision.pseudonym or pseudonyms.get(decision.person_id)
        if other and decision.is_whole:
            yield other, Relation.SAME_PERSON
        elif other and other not in theirs:
            yield other, Relation.DIFFERENT
            if decision.misfiled:
                yield other, Relation.MISFILED


def enter_rulings(case: Case, entry: Entry) -> None:
    """Once the officer can no longer change them."""
    for other, relation in rulings_of(case):
        provenance.add_rulings(entry, [(case.pseudonym, other)], relation)


def _check_free(person: Person) -> None:
    if Case.objects.open().filter(person_id=person.id).exclude(hold="").exists():
        raise ConflictError("Another request holds that record for legal reasons.")
    if person.state not in Person.UNSEALED:
        raise ConflictError("Another request is erasing that record. Wait until it has.")


def join(case: Case) -> None:
    """On approval: seal each record that is the person's, under a request of its own.

    That request is what keeps its identifier from being enrolled again.
    """
    for decision in case.lookalikes.exclude(verdict=Verdict.SOMEONE_ELSE):
        person = Person.objects.select_for_update().filter(id=decision.person_id).first()
        if person is None or case.joined.filter(person_id=person.id).exists():
            continue
        if decision.is_whole or decision.their_photos() or decision.in_background:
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
        clocks.recount(case, None, clocks.EARLIER_REQUEST)
        for task in theirs.tasks.all():
            case.tasks.get_or_create(system=task.system)
        theirs.tasks.all().delete()
        theirs.log(Action.REQUEST_JOINED, to=case.reference)
