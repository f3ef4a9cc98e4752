"""Put a callback in the outbox for each change of status, in the order of the changes."""

from uuid import UUID

from django.db import transaction
from django.db.models import Q

from vestige.cases.states import State
from vestige.events.models import Delivery
from vestige.opendsr import statuses
from vestige.opendsr.messages import OpenDsrCallback
from vestige.opendsr.models import UNDER_WAY, Status, SubjectRequest
from vestige.outbound.hosts import origin_of


def queue_changes() -> None:
    unchanged = Q(told=Status.PENDING, case__state=State.RECEIVED) | Q(
        told=Status.IN_PROGRESS, case__closed_at=None
    )
    # One that has ended may have been opened again.
    changed = SubjectRequest.objects.filter(Q(told__in=UNDER_WAY) | Q(case__closed_at=None))
    changed = changed.exclude(unchanged)
    for case_id in list(changed.values_list("pk", flat=True)):
        _queue(case_id)


@transaction.atomic
def _queue(case_id: UUID) -> None:
    request = SubjectRequest.objects.select_for_update().get(pk=case_id)
    case = request.case.dealt_with_under
    # It may have passed through several since we last looked.
    course = [Status.PENDING, *[Status.IN_PROGRESS] * bool(case.approved_by_id)]
    course = list(dict.fromkeys([*course, statuses.status_of(case)]))
    untold = course[course.index(Status(request.told)) + 1 :] if request.told in course else course
    for url in request.callback_urls:
        series = Delivery.objects.filter(webhook=None, message_id=case_id.hex, url=url)
        last = series.filter(state=Delivery.State.WAITING).order_by("created_at").last()
        for status in untold:
            callback = OpenDsrCallback(
                **statuses.message(request, status).model_dump(), status_callback_url=url
            )
            last = Delivery.objects.create(
                url=url,
                origin=origin_of(url),
                type=f"opendsr.{status}",
                message_id=case_id.hex,
                body=callback.model_dump_json(exclude_none=True),
                follows=last,
            )
    request.told = course[-1]
    request.save(update_fields=["told"])
