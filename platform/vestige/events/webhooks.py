"""Add, change and remove a webhook."""

import uuid
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.core import stored_secrets
from vestige.core.errors import ConflictError
from vestige.events import catalogue, outbox
from vestige.events.catalogue import Event, EventData, EventType
from vestige.events.models import SECRET, Delivery, Webhook
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.outbound.hosts import check_allowed
from vestige.outbound.signatures import new_secret

MOST_OF_A_USER = 20
_OVERLAP = timedelta(days=1)


@transaction.atomic
def add(*, actor: User, url: str, types: Collection[str] = ()) -> Webhook:
    """It hears of what happens from now on."""
    check_allowed(url)
    if Webhook.objects.filter(user=actor).count() >= MOST_OF_A_USER:
        raise ConflictError(f"An account has at most {MOST_OF_A_USER} webhooks. Remove one.")
    entry = ledger.append(
        Action.WEBHOOK_ADDED, actor=actor, webhook=str(webhook_id := uuid.uuid4())
    )
    return Webhook.objects.create(
        id=webhook_id,
        user=actor,
        url=url,
        types=sorted(set(types)),
        sealed_secret=stored_secrets.seal(SECRET, new_secret()),
        sequence=entry.sequence,
    )


@transaction.atomic
def rotate_secret(*, actor: User, webhook: Webhook) -> Webhook:
    """For a day, each message is signed with the old secret too."""
    webhook = Webhook.objects.select_for_update().get(id=webhook.id)
    webhook.sealed_old_secret = webhook.sealed_secret
    webhook.old_secret_ends_at = timezone.now() + _OVERLAP
    webhook.sealed_secret = stored_secrets.seal(SECRET, new_secret())
    webhook.save()
    ledger.append(Action.WEBHOOK_ROTATED, actor=actor, webhook=str(webhook.id))
    return webhook


@transaction.atomic
def remove(*, actor: User, webhook: Webhook) -> None:
    if actor != webhook.user:
        actor.require(Duty.ADMINISTER)
    removed = str(webhook.id)
    Webhook.objects.select_for_update().filter(id=webhook.id).first()
    webhook.delete()
    ledger.append(Action.WEBHOOK_REMOVED, actor=actor, webhook=removed)


def send_test(webhook: Webhook) -> Delivery:
    event = Event(
        id=f"evt_{uuid.uuid4().hex}",
        type=EventType(catalogue.TEST),
        timestamp=timezone.now(),
        sequence=0,
        data=EventData(),
    )
    (delivery := outbox.delivery_of(event, webhook)).save()
    return delivery
