"""What speaks against a request's record being its sender's, and taking that record off it."""

import json

from vestige.accounts.models import User
from vestige.cases import states
from vestige.cases.discovery import sent_photos_match, unsearched_photos
from vestige.cases.leads import has_record, leads_of
from vestige.cases.models import Case
from vestige.core.errors import InputError
from vestige.core.forms import Line, Text
from vestige.gallery.identifiers import MAX_LENGTH, checked_identifier, pseudonym_of
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.models import Kind
from vestige.workflow.casework.handling import restrictions
from vestige.workflow.casework.matching import records
from vestige.workflow.step import (
    MATCHED,
    NOT_HELD,
    NOT_PURGED,
    NOT_SEARCHING,
    UNAPPROVED,
    VERIFIED,
    NoteForm,
    StepForm,
    step,
)

UNCOMPARED = "They sent a photo that has not been compared with their record."
MISMATCH = "No photo that they sent matches the face in their record."


def photo_doubt(case: Case) -> str:
    """Why an officer must compare the photos that were sent with the record's. Empty if not."""
    if not (case.person_id and (count := case.evidence.photo_count())):
        return ""
    ruling = Entry.objects.filter(
        case_id=case.id, action__in=(Action.PHOTOS_CONFIRMED, Action.RECORD_UNMATCHED)
    ).last()
    said = json.loads(ruling.details) if ruling else {}
    if (said.get("record"), said.get("photos")) == (str(case.person_id), count):
        return ""
    if sent_photos_match(case) is not False:
        return ""
    return UNCOMPARED if unsearched_photos(case) else MISMATCH


def may_be_a_strangers(case: Case) -> bool:
    """Whether it came with a photo that was never shown to be of its identifier's owner."""
    if (leader := case.dealt_with_under).approved_by_id:
        return False
    rulings = Entry.objects.filter(
        case_id=leader.id,
        action__in=(Action.PHOTOS_DOUBTED, Action.PHOTOS_CONFIRMED, Action.RECORD_UNMATCHED),
    )
    if (last := rulings.last()) and last.action == Action.PHOTOS_DOUBTED:
        return True
    if leader.person_id:
        return bool(photo_doubt(leader))
    return bool(leader.evidence.photo_count()) and (
        has_record(leader) or leads_of(leader).are_theirs
    )


def keep_doubt(case: Case) -> None:
    """Call before its photos are destroyed, since nobody can compare them afterwards."""
    if case.evidence.photo_count() and may_be_a_strangers(case):
        case.log(Action.PHOTOS_DOUBTED)


@step(
    "same-face",
    operation="confirm_sent_photos",
    title="Compare their photo with the record",
    intro="If the photo shows somebody else, the record may be a stranger's.",
    button="It is the same person",
    done="Your ruling is on the record.",
    template="cases/same_face.html",
    form=NoteForm,
    needs=[
        *(UNAPPROVED, VERIFIED, MATCHED),
        (lambda case: case.evidence.photo_count(), "They have sent no photo."),
    ],
)
def confirm_photos(case: Case, actor: User, note: str = "") -> None:
    """You have seen that the photos which were sent show the person whose record is matched."""
    photos = case.evidence.photo_count()
    case.log(Action.PHOTOS_CONFIRMED, actor, note=note, record=str(case.person_id), photos=photos)


class UnmatchingForm(StepForm):
    identifier = Line(
        label="Their right identifier",
        help_text="Leave it empty if you do not know it yet.",
        max_length=MAX_LENGTH,
        required=False,
    )
    note = Text(label="What was wrong", help_text="This goes on the timeline.", rows=2)


@step(
    "wrong-record",
    operation="unmatch_request",
    title="Take off a wrong identifier or record",
    intro="The record stays as it is, and every ruling on a look-alike is dropped. The request "
    "keeps its deadline, and you confirm who made it again.",
    button="Take it off",
    done="The request no longer concerns that record.",
    form=UnmatchingForm,
    needs=[
        (lambda case: case.state in states.UNAPPROVED, UNAPPROVED[1]),
        *(NOT_PURGED, NOT_HELD, NOT_SEARCHING),
        (lambda case: case.claimed and not case.is_retention, "It gives no identifier to correct."),
        (
            lambda case: not (case.duplicate_of_id or case.with_followers()[1:]),
            "It is merged with another request. Open the merged one again first.",
        ),
        (
            lambda case: not (case.is_restricted or restrictions.due(case)),
            "Lift the restriction on that record first, here and in each outside system.",
        ),
    ],
    may_be_closed=True,
)
def unmatch(case: Case, actor: User, note: str, identifier: str = "") -> None:
    """Their identity was confirmed as that identifier's owner, so that goes too."""
    details, identifier = case.file.details(), identifier and checked_identifier(identifier)
    if not (identifier or details.name or details.email):
        raise InputError("Give their right identifier, or first add their name or address.")
    said = {"record": str(case.person_id or ""), "replaced": case.file.note(details.identifier)}
    case.log(Action.RECORD_UNMATCHED, actor, note=note, **said)
    if case.is_open:
        case.notices.exclude(kind__in=[kind for kind in Kind if kind.is_neutral]).lapse()
    case.lookalikes.all().delete()
    records.drop_opened(case)
    case.person_id = case.verified_at = None
    case.pseudonym = case.proof = case.sender_key = ""
    case.claimed = identifier and pseudonym_of(identifier)
    case.file.keep(details.model_copy(update={"identifier": identifier, "other_identifiers": []}))
