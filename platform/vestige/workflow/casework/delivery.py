"""Send notices and reminders. Some decisions take effect only once their notice has gone out."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.core import mail
from vestige.core.errors import ConflictError
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework import clocks, holds, listing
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
        case.log("notice.sent", actor, kind=notice.kind)
        if notice.kind == Kind.EXTENSION:
            clocks.apply_extension(case)
        elif notice.kind == Kind.RESTRICTION_LIFTING:
            holds.lift_restriction(case)


def remind() -> None:
    """One mail a day to each colleague whom something waits for. It names nobody."""
    today = timezone.localdate()
    unreminded = User.objects.filter(~Q(reminded_on=today), is_active=True).exclude(email="")
    for user in unreminded if settings.SENDS_MAIL else ():
        counts = {"Waiting for you": listing.waiting_for(user).count()}
        if user.may(Duty.HANDLE_REQUESTS):
            counts |= {
                "Overdue": listing.overdue().count(),
                "Due within a week": listing.due_soon().count(),
                "Promised a new model within a week, or sooner": listing.replacement_due().count(),
                "CCPA requests to acknowledge": listing.unacknowledged().count(),
                "Notices to send by hand": listing.notices_by_hand().count(),
            }
        lines = [f"{what}: {count}" for what, count in counts.items() if count]
        if lines and unreminded.filter(pk=user.pk).update(reminded_on=today):
            body = "\n".join([*lines, "", f"{settings.PUBLIC_URL}/"])
            if not mail.try_to_send(user.email, "Erasure requests need you", body):
                User.objects.filter(pk=user.pk).update(reminded_on=None)
