"""Empty the outbox. A crash between sending and noting it sends a message twice, never not."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from vestige.core.errors import VestigeError
from vestige.events import opendsr_signatures, outbox
from vestige.events.models import Delivery
from vestige.outbound.calls import CallError, Reply, call, wait_after
from vestige.outbound.signatures import signed_headers

# The last one comes after about three days.
MAX_TRIES = 22
_LONGEST_WAIT = timedelta(hours=6)
_HOSTS_AT_ONCE, _BATCH, _LOGGED = 8, 200, 50


def send_due() -> None:
    """Each host gets a thread, so that a slow one holds up no other for long."""
    due = _due()
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        origins = set(due.values_list("origin", flat=True).distinct())
        list(pool.map(_send_to, origins))


def _due() -> QuerySet[Delivery]:
    due = Delivery.objects.filter(
        Q(webhook=None) | Q(webhook__user__in=outbox.listeners()),
        state=Delivery.State.WAITING,
        next_try_at__lte=timezone.now(),
    )
    return due.exclude(follows__state=Delivery.State.WAITING)


def _send_to(origin: str) -> None:
    stop = time.monotonic() + settings.CALL_SECONDS
    try:
        while True:
            due = _due().filter(origin=origin).select_related("webhook").order_by("next_try_at")
            if not (batch := list(due[:_BATCH])):
                return
            for delivery in batch:
                _send(delivery)
                if time.monotonic() > stop:
                    return
    finally:
        connection.close()


def _send(delivery: Delivery) -> None:
    now, row = timezone.now(), Delivery.objects.filter(id=delivery.id)
    unclaimed = row.filter(state=Delivery.State.WAITING, next_try_at=delivery.next_try_at)
    lease_end = now + timedelta(seconds=settings.CALL_SECONDS + settings.LEASE_SECONDS)
    if not unclaimed.update(next_try_at=lease_end, tries=F("tries") + 1):
        return
    tries, reply, error = delivery.tries + 1, None, ""
    try:
        headers = _headers(delivery)
        reply = call(
            "POST", delivery.url, content=delivery.body, headers=headers, reads_reply=False
        )
        if not reply.is_success:
            raise CallError(f"It answered with status {reply.status}.")
    except VestigeError as failure:
        error = str(failure)

    state = Delivery.State.WAITING if tries < MAX_TRIES else Delivery.State.FAILED
    logged = {"at": now.isoformat(), "status": reply and reply.status, "error": error}
    row.update(
        state=state if error else Delivery.State.DELIVERED,
        next_try_at=timezone.now() + max(wait_after(tries, longest=_LONGEST_WAIT), _asked(reply)),
        log=[*delivery.log, logged][-_LOGGED:],
    )


def _headers(delivery: Delivery) -> dict[str, str]:
    if delivery.webhook:
        return signed_headers(delivery.message_id, delivery.body, *delivery.webhook.signing_secrets)
    return {
        "Content-Type": "application/json",
        **opendsr_signatures.headers(delivery.body.encode()),
    }


def _asked(reply: Reply | None) -> timedelta:
    seconds = reply.headers.get("Retry-After", "") if reply else ""
    if not (seconds.isdecimal() and len(seconds) < 8):
        return timedelta()
    return min(timedelta(seconds=int(seconds)), _LONGEST_WAIT)
