"""Put each new event in the outbox of every webhook that may hear it, exactly once."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import ApiKey, Scope
from vestige.events import catalogue
from vestige.events.catalogue import Event
from vestige.events.models import Delivery, Webhook
from vestige.ledger import services as ledger
from vestige.outbound.hosts import origin_of

KEPT = timedelta(days=30)
_AT_ONCE = 500


def fan_out() -> None:
    head = ledger.head()
    behind = Webhook.objects.filter(sequence__lt=head, user__in=listeners())
    for webhook_id in list(behind.values_list("id", flat=True)):
        while _advance(webhook_id, head):
            pass


def listeners() -> set[int]:
    """A webhook rests while its user has no key that may hear events, and then catches up."""
    keys = ApiKey.objects.usable().select_related("user")
    return {key.user_id for key in keys if key.allows(Scope.EVENTS)}


def delivery_of(event: Event, webhook: Webhook) -> Delivery:
    return Delivery(
        webhook=webhook,
        url=webhook.url,
        origin=origin_of(webhook.url),
        type=event.type,
        message_id=event.id,
        body=event.model_dump_json(),
    )


def send_again(delivery: Delivery) -> None:
    """With a fresh count of tries. Its log stays."""
    Delivery.objects.filter(id=delivery.id).update(
        state=Delivery.State.WAITING, tries=0, next_try_at=timezone.now()
    )


def discard_old() -> None:
    ended = Delivery.objects.exclude(state=Delivery.State.WAITING)
    ended.filter(created_at__lt=timezone.now() - KEPT).delete()


@transaction.atomic
def _advance(webhook_id: UUID, head: int) -> bool:
    webhook = Webhook.objects.select_for_update().filter(id=webhook_id, sequence__lt=head).first()
    if webhook is None:
        return False
    events, webhook.sequence = catalogue.after(webhook.sequence, webhook.user, most=_AT_ONCE)
    wanted = [event for event in events if not webhook.types or event.type in webhook.types]
    Delivery.objects.bulk_create(delivery_of(event, webhook) for event in wanted)
    webhook.save(update_fields=["sequence"])
    return True
