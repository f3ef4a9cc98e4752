"""One mail a day to each colleague whom something waits for. It names nobody."""

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.core import mail
from vestige.workflow.casework import listing


def remind() -> None:
    today = timezone.localdate()
    unreminded = User.objects.filter(~Q(reminded_on=today), is_active=True).exclude(email="")
    for user in unreminded if settings.SENDS_MAIL else ():
        counts = {"Waiting for you": listing.waiting_for(user).count()}
        if user.may(Duty.HANDLE_REQUESTS):
            counts |= {
                "Overdue": listing.overdue().count(),
                "Due within a week": listing.due_soon().count(),
                "CCPA requests to acknowledge": listing.unacknowledged().count(),
                "Notices to send by hand": listing.notices_by_hand().count(),
            }
        lines = [f"{what}: {count}" for what, count in counts.items() if count]
        if lines and unreminded.filter(pk=user.pk).update(reminded_on=today):
            body = "\n".join([*lines, "", f"{settings.PUBLIC_URL}/"])
            if not mail.try_to_send(user.email, "Erasure requests need you", body):
                User.objects.filter(pk=user.pk).update(reminded_on=None)
