"""Send notices and reminders. Some decisions take effect only once their notice has gone out."""

from datetime import date, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.certificates import countersignatures
from vestige.core import mail
from vestige.core.errors import ConflictError, InputError
from vestige.notices.models import Kind, Notice
from vestige.reviews.models import AuditExport
from vestige.workflow.casework import clocks, listing, restrictions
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
        action = "notice.redated" if noted else "notice.sent"
        notice.case.log(action, actor, kind=notice.kind, on=day.isoformat())
        if notice.kind == Kind.EXTENSION and case.is_open:
            clocks.apply_extension(case, actor)
        elif notice.kind == Kind.RESTRICTION_LIFTING and not noted:
            restrictions.lift_restriction(case)


def remind() -> None:
    """One mail a day to each colleague whom something waits for. It names nobody."""
    today = timezone.localdate()
    unreminded = User.objects.filter(~Q(reminded_on=today), is_active=True).exclude(email="")
    for user in unreminded if settings.SENDS_MAIL else ():
        exports = AuditExport.objects.filter(auditor=user)
        counts = {
            "Waiting for you": listing.waiting_for(user).count(),
            "Audit exports for you to download": exports.to_download().count(),
            "Audit exports for you to delete, which hold up every certificate": (
                exports.to_delete().count()
            ),
            "Certificates for you to countersign": len(countersignatures.waiting_for(user)),
        }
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
