"""Send notices. Some decisions take effect only once their notice has gone out."""

from datetime import date, timedelta
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.core import mail, retries
from vestige.core.errors import ConflictError, InputError
from vestige.ledger.actions import Action
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework.handling import clocks, restrictions
from vestige.workflow.moves import changing

# The last one comes after about two hours.
MAX_TRIES = 8
_BACKOFF = retries.Backoff(first=timedelta(minutes=1), factor=2, longest=timedelta(hours=2))


def deliver_due() -> None:
    retries.try_each(Notice.objects.waiting().filter(next_try_at__lte=timezone.now()), _mail)


def _mail(notice: Notice) -> None:
    claim, tries = retries.Claim(notice, "next_try_at", notice.next_try_at), notice.tries + 1
    claim.hold(_BACKOFF.after(tries), tries=tries)
    if (letter := notice.letter) and mail.try_to_send(letter.to, letter.subject, letter.body):
        _sent(notice, None)
    elif tries >= MAX_TRIES or not settings.SENDS_MAIL:
        claim.update(next_try_at=None)


def mark_sent(*, actor: User, notice_id: UUID, sent_on: date | None = None) -> None:
    """Without a day it went out today. A day also corrects one that was noted before."""
    actor.require(Duty.HANDLE_REQUESTS)
    if (notice := Notice.objects.get(id=notice_id)).is_revoked:
        raise ConflictError("This notice is withdrawn, because the certificate was revoked.")
    if sent_on and notice.was_mailed:
        raise ConflictError("The mail server took this notice, so its day is known.")
    if sent_on and not timezone.localdate(notice.created_at) <= sent_on <= timezone.localdate():
        raise InputError("It was sent between the day on which it was written and today.")
    _sent(notice, actor, sent_on)


def _sent(notice: Notice, actor: User | None, sent_on: date | None = None) -> None:
    concerned = notice.case.dealt_with_under if notice.kind == Kind.EXTENSION else notice.case
    with changing(concerned.id, may_be_closed=True) as case:
        notice.refresh_from_db()
        noted = notice.sent_at and timezone.localdate(notice.sent_at)
        if noted and sent_on in (None, noted):
            return
        day, now = sent_on or timezone.localdate(), timezone.localtime()
        notice.sent_at = now.replace(day.year, day.month, day.day)
        notice.next_try_at = None if actor else notice.next_try_at
        notice.save()
        action = Action.NOTICE_REDATED if noted else Action.NOTICE_SENT
        notice.case.log(action, actor, kind=notice.kind, on=day.isoformat())
        if notice.kind == Kind.EXTENSION and case.is_open:
            clocks.apply_extension(case, actor)
        elif notice.kind == Kind.RESTRICTION_LIFTING and not noted:
            restrictions.lift_restriction(case)
