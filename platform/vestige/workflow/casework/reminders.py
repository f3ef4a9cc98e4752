"""Remind colleagues of what waits for them."""

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.certificates import countersignatures
from vestige.core import mail
from vestige.reviews.models import AuditExport
from vestige.workflow.casework.overview import listing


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
