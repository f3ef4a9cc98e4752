"""Write a notice, in the transaction of the decision that it tells of."""

from datetime import date
from string import Template

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from vestige.cases.deadlines import Regime, worded
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.notices import wording
from vestige.notices.models import Kind, Letter, Notice
from vestige.organisation.models import Organisation

_AUTHORITIES = {
    Regime.GDPR: "a data protection supervisory authority",
    Regime.UK_GDPR: "the Information Commissioner's Office",
    Regime.CCPA: "the California Privacy Protection Agency",
}


def notify(case: Case, kind: Kind, **values: str | date | None) -> None:
    """It goes to the person, unless the values have `to`. Nobody is left to tell after shedding."""
    if not (case.verified_at or kind.is_neutral):
        raise ConflictError("Confirm who made the request first.")
    if case.file.exists():
        letter = compose(case, kind, **values)
        by_mail = settings.SENDS_MAIL and letter.to
        first_try = timezone.now() if by_mail else None
        Notice.objects.create(case=case, kind=kind, next_try_at=first_try).keep(letter)


def compose(case: Case, kind: Kind, **values: str | date | None) -> Letter:
    details, organisation = case.file.details(), Organisation.current()
    authority = _AUTHORITIES[Regime(case.regime)]
    if case.regime == Regime.GDPR and organisation.authority:
        authority += f", such as {organisation.authority}"
    filled = {
        "to": details.email,
        "name": details.agent or details.name or "Sir or Madam",
        "organisation": organisation.name,
        "contact": organisation.contact or "us",
        "reference": case.reference,
        "received": case.received,
        "due": case.due,
        "details_kept_until": case.shed_on,
        "status_link": status_link(case),
        "rights": f"You may complain to {authority}"
        + ("." if case.regime == Regime.CCPA else ", and you may go to court."),
    } | values
    words = {name: worded(v) if isinstance(v, date) else v or "" for name, v in filled.items()}
    template = wording.current(kind)
    # The organisation's own words may be from before a release that added something to say.
    lacking = wording.required(kind) - set(Template(template.body).get_identifiers())
    text = "\n\n".join([template.body, *(f"${name}" for name in sorted(lacking))])
    body = Template(text).safe_substitute(words).strip()
    return Letter(
        to=words["to"],
        subject=" ".join(Template(template.subject).safe_substitute(words).split()),
        body=f"{body}\n\nP.S. {words['postscript']}" if words.get("postscript") else body,
    )


def status_link(case: Case) -> str:
    token = case.file.details().status_token
    return token and f"{settings.PUBLIC_URL}{reverse('status', args=[case.id, token])}"
