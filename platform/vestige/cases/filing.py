"""Take a request in. Pages, the API, imports and the public form all come through here."""

from datetime import date
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.deadlines import Regime, check_received, deadline
from vestige.cases.law import Ground
from vestige.cases.models import Channel, ErasureRequest, unused_id
from vestige.cases.states import record
from vestige.errors import ConflictError, UnknownSubjectError
from vestige.gallery.identifiers import checked_identifier, pseudonym_of, search_key
from vestige.gallery.models import Person
from vestige.notices.models import Kind
from vestige.notices.writing import notify


@transaction.atomic
def file_request(
    *,
    actor: User | None,
    subject: str = "",
    received: date | None = None,
    regime: str = Regime.GDPR,
    country: str | None = None,
    ground: str = Ground.UNSTATED,
    details: Details | None = None,
    channel: Channel = Channel.STAFF,
    case_id: UUID | None = None,
) -> ErasureRequest:
    """`subject` must name a record. An identifier in `details` is only claimed, and not looked up.

    The actor is None for an import and for the public form.
    """
    if actor:
        actor.require(Duty.HANDLE_REQUESTS)
    received, details = received or timezone.localdate(), details or Details()
    check_received(received, timezone.localdate())
    if not (subject or details.identifier or details.name or details.email):
        raise InputError("Give the person's identifier, name or email address.")
    person = person_to_erase(subject) if subject else None
    if identifier := subject or details.identifier:
        details = details.model_copy(update={"identifier": checked_identifier(identifier)})
    country = settings.COUNTRY if country is None else country
    try:
        case = ErasureRequest.objects.create(
            id=case_id or unused_id(),
            person_id=person.id if person else None,
            pseudonym=person.pseudonym if person else "",
            claimed=identifier and pseudonym_of(identifier),
            name_key=search_key(details.name),
            email_key=search_key(details.email),
            channel=channel,
            ground=ground,
            by_agent=bool(details.agent),
            regime=regime,
            country=country,
            received=received,
            counts_from=received,
            due=deadline(received, Regime(regime), country).due,
            filed_by=actor,
        )
    except IntegrityError:
        raise ConflictError("A request for that subject is already open.") from None
    case.file.begin(details)
    record(case, "request.filed", actor, channel=channel.value, received=received.isoformat())
    # An import is of requests that came in, and were acknowledged, somewhere else.
    if details.email and channel != Channel.IMPORT:
        notify(case, Kind.ACKNOWLEDGEMENT)
    return case


def find_person(identifier: str) -> Person | None:
    people = Person.objects.exclude(state=Person.State.ENROLLING)
    return people.filter(pseudonym=pseudonym_of(identifier)).first()


def person_to_erase(subject: str) -> Person:
    if person := find_person(subject):
        return person
    zeros = " A spreadsheet may have dropped its leading zeros." * subject.isdecimal()
    raise UnknownSubjectError(f"Unknown subject: nobody is enrolled under that identifier.{zeros}")
