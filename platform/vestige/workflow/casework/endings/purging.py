"""Destroy a closed request's contact details and correspondence, once their time is up."""

from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone

from vestige.cases.models import Case
from vestige.connectors.notes import Notes
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation
from vestige.recovery import journal


def purge_day() -> date:
    """For a request that closes today."""
    today: date = timezone.localdate()
    return today + timedelta(days=Organisation.current().details_days)


def purge_due() -> None:
    """It waits while they are yet to be told something: of a restriction's end, or an outcome."""
    due = Case.objects.filter(
        is_purged=False, purge_on__lte=timezone.localdate(), is_restricted=False
    )
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            case = Case.objects.locked(case_id)
            if case.is_purged or case.dealt_with_under.is_open:
                continue
            case.evidence.destroy()
            Notes(case.id).destroy()
            case.file.destroy()
            case.is_purged, case.claimed, case.name_key, case.email_key = (
                True,
                case.pseudonym,
                "",
                "",
            )
            case.sender_key = ""
            case.name_words.all().delete()
            journal.drop_search_keys(case)
            case.save()
            unsent, _ = case.notices.filter(sent_at=None).delete()
            case.log(Action.DETAILS_PURGED, notices_unsent=unsent)
