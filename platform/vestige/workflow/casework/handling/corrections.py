"""Mend a request's name, address, date of receipt or law, on the record."""

from datetime import date

from django import forms
from django.conf import settings
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases import name_search
from vestige.cases.deadlines import REGIMES, check_received, holidays_under
from vestige.cases.models import Case
from vestige.core.errors import InputError
from vestige.core.forms import Day, Line, Text
from vestige.gallery.identifiers import search_key
from vestige.ledger.actions import Action
from vestige.notices.letters import for_an_agent, notify, rights_under, status_link
from vestige.notices.models import Kind
from vestige.workflow.casework.arrival.filing import Country
from vestige.workflow.casework.handling import clocks
from vestige.workflow.moves import changing
from vestige.workflow.step import NOT_PURGED, StepForm, step

_CORRECTED = (
    "We had recorded the day on which your request arrived, or the law that applies, wrongly."
)


class CorrectionForm(StepForm):
    name = Line(label="Their name", required=False)
    email = forms.EmailField(
        label="Email address for our answers",
        help_text="Be sure that a new one is theirs. Their private link will go to it.",
        max_length=254,
        required=False,
    )
    received = Day(label="Date received", required=False)
    regime = forms.ChoiceField(label="Law", choices=REGIMES, required=False)
    country = Country(help_text="Such as DE, or DE-BY.")
    note = Text(label="What was wrong", help_text="This goes on the timeline.", rows=2)

    def fit(self, case: Case) -> None:
        self.initial.update(case.file.details().model_dump(include={"name", "email"}))
        for name in ("received", "regime", "country"):
            self.initial[name] = getattr(case, name)
            if not case.dealt_with_under.is_open:
                del self.fields[name]


@step(
    "correct",
    operation="correct_request",
    title="Correct its details",
    button="Save the correction",
    warning="The person is told if this changes their deadline or their address.",
    is_grave=False,
    done="The request is corrected.",
    form=CorrectionForm,
    needs=[NOT_PURGED],
    may_be_closed=True,
)
def correct(
    case: Case,
    actor: User,
    note: str,
    name: str | None = None,
    email: str | None = None,
    received: date | None = None,
    regime: str = "",
    country: str | None = None,
) -> None:
    """Whatever is left out stays as it is. The date and the law are final once it is answered."""
    details, regime = case.file.details(), regime or case.regime
    if country in (None, case.country):
        is_usual = case.country == holidays_under(case.regime, settings.COUNTRY)
        country = holidays_under(regime, settings.COUNTRY) if is_usual else case.country
    fields = {
        "name": (details.name, details.name if name is None else name),
        "address": (details.email, details.email if email is None else email),
        "date of receipt": (case.received, received or case.received),
        "law": (case.regime, regime),
        "country": (case.country, country),
    }
    if not (changed := {what: pair for what, pair in fields.items() if pair[0] != pair[1]}):
        raise InputError("Nothing has been changed.")
    name, email = str(fields["name"][1]), str(fields["address"][1])
    if not (details.identifier or name or email):
        raise InputError("Keep the person's name or their email address.")
    if is_of_clock := changed.keys() - {"name", "address"}:
        if not case.dealt_with_under.is_open:
            raise InputError("This request has been answered, so its date and law are final.")
        check_received(received := received or case.received, timezone.localdate())
        was_restarted = case.counts_from > max(case.received, received)
        case.counts_from = case.counts_from if was_restarted else received
        _replace_in_waiting(case, rights_under(case.regime), rights_under(regime))
        case.received, case.regime, case.country = received, regime, country or ""
    before = "; ".join(f"The {what} was {old or 'empty'}" for what, (old, _) in changed.items())
    case.log(
        Action.REQUEST_CORRECTED,
        actor,
        note=note,
        what=", ".join(changed),
        replaced=case.file.note(before),
    )
    _readdress(case, name, email)
    if is_of_clock:
        _recount(case, actor)


def _readdress(case: Case, name: str, email: str) -> None:
    """Whoever had the old address has the private link too, so that is replaced."""
    old, old_link = case.file.details(), status_link(case)
    new = old.model_copy(update={"name": name, "email": email})
    is_moved = search_key(email) != case.email_key
    case.file.begin(new) if is_moved else case.file.keep(new)
    case.name_key, case.email_key = search_key(name), search_key(email)
    case.name_words.all().delete()
    name_search.add_words(case, name)
    for notice in case.notices.waiting().exclude(kind=Kind.NEW_MODEL):
        if letter := notice.as_written:
            letter.to, letter.body = email, letter.body.replace(old_link, status_link(case))
            body = letter.body.removeprefix(for_an_agent(old))
            letter.body = for_an_agent(new) + body.replace(old.addressee, new.addressee, 1)
            notice.keep(letter)
        if is_moved:
            notice.tries = 0
            notice.next_try_at = timezone.now() if email and settings.SENDS_MAIL else None
            notice.save()
    if is_moved and email:
        notify(case, Kind.NEW_ADDRESS)


def _replace_in_waiting(case: Case, old: str, new: str) -> None:
    for notice in case.notices.waiting():
        if letter := notice.as_written:
            notice.keep(letter.model_copy(update={"body": letter.body.replace(old, new)}))


def _recount(case: Case, actor: User) -> None:
    if (main := case.dealt_with_under) == case:
        clocks.recount(case, actor, _CORRECTED)
        return
    case.save()
    with changing(main.id) as main:
        clocks.recount(main, actor, _CORRECTED)
