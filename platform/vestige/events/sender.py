"""Empty the outbox. A crash between sending and noting it sends a message twice, never not."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from vestige.core import retries
from vestige.core.errors import VestigeError
from vestige.events import opendsr_signatures, outbox
from vestige.events.models import Delivery
from vestige.outbound.calls import CallError, Reply, call
from vestige.outbound.signatures import signed_headers

# The last one comes after about three days.
MAX_TRIES = 22
_BACKOFF = retries.Backoff(longest=timedelta(hours=6))
_LOGGED = 50


def send_due() -> None:
    due = Delivery.objects.select_related("webhook").filter(
        Q(webhook=None) | Q(webhook__user__in=outbox.listeners()),
        state=Delivery.State.WAITING,
        next_try_at__lte=timezone.now(),
    )
    retries.try_by_peer(due.exclude(follows__state=Delivery.State.WAITING), "origin", _send)


def _send(delivery: Delivery) -> None:
    now, tries, reply, error = timezone.now(), delivery.tries + 1, None, ""
    claim = retries.Claim(delivery, "next_try_at", delivery.next_try_at)
    claim.hold(timedelta(seconds=settings.CALL_SECONDS + settings.LEASE_SECONDS), tries=tries)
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
    claim.update(
        state=state if error else Delivery.State.DELIVERED,
        next_try_at=timezone.now() + max(_BACKOFF.after(tries), _asked(reply)),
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
    return min(timedelta(seconds=int(seconds)), _BACKOFF.longest)
