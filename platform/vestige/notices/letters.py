"""Write a notice, in the transaction of the decision that it tells of."""

from datetime import date, timedelta
from string import Template
from typing import TypeGuard

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from vestige.cases.case_file import Details
from vestige.cases.deadlines import Regime, worded
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.notices import wording
from vestige.notices.models import OUTCOMES, WITH_THE_DEADLINE, Kind, Letter, Notice
from vestige.organisation.models import Organisation

_AUTHORITIES = {
    Regime.GDPR: "a data protection supervisory authority",
    # Data Protection Act 2018, section 164A.
    Regime.UK_GDPR: "us, and to the Information Commissioner's Office",
    Regime.CCPA: "the California Privacy Protection Agency",
}

_SHARED = (
    *OUTCOMES,
    *(Kind.EXTENSION, Kind.HOLD, Kind.HOLD_LIFTED, Kind.INTERIM, Kind.PENDING, Kind.NEW_DAY),
    *(Kind.PHOTOS_NEEDED, Kind.RECIPIENTS, Kind.REVOKED, Kind.REBUILT, Kind.REOPENED),
)


def notify(case: Case, kind: Kind, **values: str | date | None) -> None:
    """It goes to the person, unless the values have `to`.

    News of the request also goes to each confirmed sender of one that is dealt with under it.
    """
    if not (case.verified_at or kind.is_neutral):
        raise ConflictError("Confirm who made the request first.")
    values = {"due": case.due} | values
    write(case, kind, **values)
    for follower in case.with_followers()[1:] if kind in _SHARED else ():
        reads_it_anyway = follower.duplicate_of_id and follower.email_key == case.email_key
        if follower.verified_at:
            write(follower, kind, **values)
        elif kind in OUTCOMES and follower.email_key and not reads_it_anyway:
            write(follower, Kind.CLOSED)


def write(case: Case, kind: Kind, **values: str | date | None) -> None:
    """To this request's sender alone. Nobody is left to tell once it has had its details purged."""
    if not case.file.exists() or (case.is_retention and "to" not in values):
        return
    letter = compose(case, kind, **values)
    promises = values.get("until") or (values["due"] if kind in WITH_THE_DEADLINE else None)
    # An extension counts only if it goes out by the deadline that it extends.
    last_day = values["due"] if kind is Kind.EXTENSION else promises
    Notice.objects.create(
        case=case,
        kind=kind,
        next_try_at=timezone.now() if settings.SENDS_MAIL and letter.to else None,
        promises=promises,
        lapses_on=last_day + timedelta(1) if _is_ahead(last_day) else None,
    ).keep(letter)


def _is_ahead(day: object) -> TypeGuard[date]:
    return isinstance(day, date) and day >= timezone.localdate()


def compose(case: Case, kind: Kind, **values: str | date | None) -> Letter:
    details, organisation = case.file.details(), Organisation.current()
    filled = {
        "to": details.email,
        "name": details.addressee,
        "organisation": organisation.name,
        "contact": organisation.contact or "us",
        "reference": case.reference,
        "received": case.received,
        "due": case.due,
        "details_kept_until": case.purge_on,
        "status_link": status_link(case),
        "rights": rights_under(case.regime),
    } | values
    if isinstance(due := filled["due"], date) and not _is_ahead(due):
        filled["due"] = (
            f"the earliest day that we can, since the deadline of {worded(due)} has passed"
        )
    words = {name: worded(v) if isinstance(v, date) else v or "" for name, v in filled.items()}
    template = wording.current(kind)
    # The organisation's own words may be from before a release that added something to say.
    lacking = wording.required(kind) - set(Template(template.body).get_identifiers())
    text = "\n\n".join([template.body, *(f"${name}" for name in sorted(lacking))])
    body = Template(text).safe_substitute(words).strip()
    body = body if "to" in values else for_an_agent(details) + body
    return Letter(
        to=words["to"],
        subject=" ".join(Template(template.subject).safe_substitute(words).split()),
        body=f"{body}\n\nP.S. {words['postscript']}" if words.get("postscript") else body,
    )


def rights_under(regime: str) -> str:
    authority, named = _AUTHORITIES[Regime(regime)], Organisation.current().authority
    authority += f", such as {named}" * bool(regime == Regime.GDPR and named)
    return (
        f"You may complain to {authority}{', and you may go to court' * (regime != Regime.CCPA)}."
    )


def for_an_agent(details: Details) -> str:
    """What a letter to one begins with, since an agent may act for many."""
    client = details.name or details.identifier
    about = f"This is about your client, {client}. What it says of your data is said of theirs.\n\n"
    return about * bool(details.agent and client)


def status_link(case: Case) -> str:
    token = case.file.details().status_token
    return token and f"{settings.PUBLIC_URL}{reverse('status', args=[case.id, token])}"
