"""Send notices. Some decisions take effect only once theirs has gone out."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.core import mail
from vestige.core.errors import ConflictError
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework import clocks, holds
from vestige.workflow.moves import changing

# Each wait is twice the last, so that the last try comes after about two hours.
MAX_TRIES = 8


def deliver_due() -> None:
    """A crash between sending and noting it sends the mail twice, never not at all."""
    due = Notice.objects.waiting().filter(next_try_at__lte=timezone.now())
    for notice in list(due):
        later = timezone.now() + timedelta(minutes=2**notice.tries)
        if not due.filter(id=notice.id).update(next_try_at=later, tries=F("tries") + 1):
            continue
        letter = notice.letter
        if letter and mail.try_to_send(letter.to, letter.subject, letter.body):
            _sent(notice, None)
        elif notice.tries + 1 >= MAX_TRIES or not settings.SENDS_MAIL:
            Notice.objects.filter(id=notice.id).update(next_try_at=None)


def mark_sent(*, actor: User, notice_id: UUID) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    if (notice := Notice.objects.get(id=notice_id)).is_withdrawn:
        raise ConflictError("This notice is withdrawn, because the certificate was revoked.")
    _sent(notice, actor)


def _sent(notice: Notice, actor: User | None) -> None:
    with changing(notice.case_id, may_be_closed=True) as case:
        if not case.notices.filter(id=notice.id, sent_at=None).update(sent_at=timezone.now()):
            return
        record(case, "notice.sent", actor, kind=notice.kind)
        if notice.kind == Kind.EXTENSION:
            clocks.apply_extension(case)
        elif notice.kind == Kind.RESTRICTION_LIFTING:
            holds.lift_restriction(case)
