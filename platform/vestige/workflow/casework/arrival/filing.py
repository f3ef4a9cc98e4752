"""Take a request in. Pages, the API, imports and the public form all come through here."""

from datetime import date
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.cases import name_search
from vestige.cases.case_file import Details
from vestige.cases.deadlines import (
    REGIMES,
    Regime,
    check_received,
    country_named,
    deadline,
    holidays_under,
)
from vestige.cases.law import Ground
from vestige.cases.models import Case, Channel, unused_id
from vestige.core.errors import ConflictError, InputError, UnknownSubjectError
from vestige.core.forms import Day, Form, Line, Text
from vestige.core.inserts import insert
from vestige.gallery.identifiers import (
    MAX_LENGTH,
    checked_identifier,
    identifier_of,
    keyed,
    pseudonym_of,
    search_key,
)
from vestige.gallery.models import Person
from vestige.gallery.sites import may_vouch_for
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.provenance.near_misses import others_like

_TRIES = 3
# Written out, because building it takes the ORM a tenth of a whole filing.
_UNCLAIMED = """
    SELECT * FROM gallery_person p WHERE pseudonym = %s AND state <> 'enrolling' AND NOT EXISTS (
        SELECT 1 FROM cases_erasurerequest WHERE pseudonym = p.pseudonym AND closed_at IS NULL
    )
"""


@transaction.atomic
def file_case(
    *, actor: User | None, subject: str = "", details: Details | None = None, **given: Any
) -> Case:
    """`subject` must name a record. An identifier in `details` is only claimed, and not looked up.

    The actor is None for an import and for the public form. The rest is as in `_file`.
    """
    if actor:
        actor.require(Duty.FILE_REQUESTS)
    details, person = details or Details(), person_to_erase(subject) if subject else None
    if subject:
        details = details.model_copy(update={"identifier": subject})
    if (case := _file(actor, person, details, **given)) is None:
        raise ConflictError(f"A request for that subject is already open: {open_for(subject)}.")
    return case


def open_for(subject: str) -> Case | None:
    """The request that has that subject's record."""
    return Case.objects.open().filter(pseudonym=pseudonym_of(subject)).first()


def is_free(subject: str) -> bool:
    """Whether a new request can take that record. Otherwise it is filed under a claim to it."""
    return bool(subject and find_person(subject) and not open_for(subject))


@transaction.atomic(savepoint=False)
def file_once(*, actor: User, about: str, details: Details, **given: Any) -> tuple[Case, bool]:
    """File it, unless the actor has one open `about` the same. Also says whether it is new.

    It takes the identifier's record if the actor may vouch for it and no open request has it,
    and is filed all the same if not. So its outcome tells the actor nothing of who is enrolled.
    """
    actor.require(Duty.FILE_REQUESTS)
    sender_key = keyed(f"\0sending {actor.pk} {about}")
    # A constraint keeps out the loser of a race, who then finds the winner, or the record taken.
    for _ in range(_TRIES):
        person = _unclaimed(actor, details.identifier) if details.identifier else None
        if case := _file(actor, person, details, sender_key=sender_key, **given):
            return case, True
        if earlier := Case.objects.open().filter(sender_key=sender_key).first():
            return earlier, False
    raise ConflictError("Other requests for that subject keep coming in. Try again.")


def _file(
    actor: User | None,
    person: Person | None,
    details: Details,
    *,
    received: date | None = None,
    regime: str = Regime.GDPR,
    country: str | None = None,
    ground: str = Ground.UNSTATED,
    channel: Channel = Channel.STAFF,
    case_id: UUID | None = None,
    proof: str = "",
    sender_key: str = "",
) -> Case | None:
    """None if an open request stands in its way. With `proof`, the actor vouches for who asks."""
    today = timezone.localdate()
    check_received(received := received or today, today)
    if not (details.identifier or details.name or details.email):
        raise InputError("Give the person's identifier, name or email address.")
    if identifier := details.identifier:
        details = details.model_copy(update={"identifier": checked_identifier(identifier)})
    country = holidays_under(regime, settings.COUNTRY) if country is None else country
    case = Case(
        id=case_id or unused_id(),
        person_id=person.id if person else None,
        pseudonym=person.pseudonym if person else "",
        claimed=identifier and pseudonym_of(identifier),
        name_key=search_key(details.name),
        email_key=search_key(details.email),
        sender_key=sender_key,
        channel=channel,
        ground=ground,
        by_agent=bool(details.agent),
        regime=regime,
        country=country,
        received=received,
        counts_from=received,
        due=deadline(received, Regime(regime), country).due,
        filed_by=actor,
        proof=proof,
        verified_at=timezone.now() if proof else None,
    )
    if not insert(case):
        return None
    case.file.begin(details)
    name_search.add_words(case, details.name)
    # An import is of requests that came in, and were acknowledged, somewhere else.
    if details.email and channel != Channel.IMPORT:
        notify(case, Kind.ACKNOWLEDGEMENT)
    # Last, since the ledger's lock is held from here to the commit.
    entries = [(Action.REQUEST_FILED, {"channel": channel.value, "received": received.isoformat()})]
    if proof:
        entries.append((Action.IDENTITY_CONFIRMED, {"proof": proof}))
    ledger.append_all(entries, actor=actor, case_id=case.id)
    return case


def check_repeats(case: Case, *, details: Details, received: date, proof: str, **same: str) -> None:
    """Whatever a second sending added would be lost."""
    on_file = case.file.details()
    if (
        received < case.received
        or (proof and not case.verified_at)
        or any(getattr(case, name) != value for name, value in same.items())
        or any(value and getattr(on_file, name) != value for name, value in details)
    ):
        raise ConflictError(
            f"You have {case} ({case.id}) open for that subject, and this one differs from it."
        )


def _unclaimed(actor: User, identifier: str) -> Person | None:
    found = Person.objects.raw(_UNCLAIMED, [pseudonym_of(identifier)])
    return next((person for person in found if may_vouch_for(actor, person)), None)


def find_person(identifier: str) -> Person | None:
    people = Person.objects.exclude(state=Person.State.ENROLLING)
    return people.filter(pseudonym=pseudonym_of(identifier)).first()


def person_to_erase(subject: str) -> Person:
    if person := find_person(subject):
        return person
    raise UnknownSubjectError(f"Unknown subject. {nobody_under(subject)}")


def nobody_under(identifier: str) -> str:
    alike = Person.objects.filter(pseudonym__in=others_like([identifier])[identifier].all)
    if names := sorted(filter(None, (identifier_of(person.id) for person in alike))):
        return f"Nobody is enrolled under that identifier, but it is like {', '.join(names)}."
    zeros = " A spreadsheet may have dropped its leading zeros." * identifier.isdecimal()
    return f"Nobody is enrolled under that identifier.{zeros}"


class Country(Line):
    def __init__(self, *, help_text: str) -> None:
        super().__init__(label="Country whose holidays count", help_text=help_text, required=False)

    def clean(self, value: object) -> str:
        try:
            return country_named(super().clean(value))
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class CaseForm(Form):
    subject = Line(
        label="Person's identifier",
        max_length=MAX_LENGTH,
        help_text="Exactly as a system or a training set has it. Leave it empty if they gave none.",
        required=False,
    )
    name = Line(label="Their name", required=False)
    email = forms.EmailField(
        label="Email address for our answers",
        help_text="Without one, you send each notice by hand.",
        max_length=254,
        required=False,
    )
    agent = Line(label="If somebody acts for them, that agent's name", required=False)
    received = Day(label="Date received", help_text="The time allowed runs from this day.")
    regime = forms.ChoiceField(label="Law", choices=REGIMES)
    country = Country(
        help_text="Such as DE, or DE-BY. If you leave it empty, the UK GDPR takes Britain's, and "
        "the GDPR those of this installation's country."
    )
    ground = forms.ChoiceField(label="Their reason", choices=Ground)
    message = Text(label="What they asked", required=False, rows=3)
