"""Events, by asking or by webhook."""

from datetime import datetime
from typing import Annotated, ClassVar
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.inputs import MOST, Body, Paged, Query, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.events import catalogue, models, outbox, webhooks
from vestige.events.catalogue import Event, EventType
from vestige.ledger import services as ledger
from vestige.outbound.hosts import MAX_ADDRESS_LENGTH

routes = Routes("Events and webhooks")
DeliveryState = Annotated[str, one_of(models.Delivery.State)]
_WEBHOOK = "webhooks/<uuid:webhook_id>/"


class Since(Query):
    after: int = Field(default=0, ge=0, le=2**53, description="The last answer's `next_after`.")
    limit: int = Field(default=MOST, ge=1, le=MOST)


class Events(BaseModel):
    results: list[Event]
    next_after: int = Field(description="Keep it, and ask from there next time.")
    has_more: bool = Field(description="A page can be empty, and still be followed by more.")


class Webhook(Resource):
    route: ClassVar[str] = "api.get_webhook"

    id: UUID
    url: str
    types: list[EventType]
    created_at: datetime


class WebhookWithSecret(Webhook):
    secret: str = Field(description="For any Standard Webhooks library. No list shows it.")


class NewWebhook(Body):
    url: str = Field(
        max_length=MAX_ADDRESS_LENGTH,
        description="An administrator must have allowed its host.",
        examples=["https://doors.example.org/vestige"],
    )
    types: list[EventType] = Field(default=[], description="Default: all, later ones included.")


class Try(BaseModel):
    at: datetime
    status: int | None
    error: str


class Delivery(Resource):
    id: UUID
    message_id: str
    type: str
    state: DeliveryState
    created_at: datetime
    next_try_at: datetime | None
    log: list[Try]

    @classmethod
    def extras(cls, row: models.Delivery, call: Call) -> dict[str, object]:
        is_waiting = row.state == models.Delivery.State.WAITING
        return {"next_try_at": row.next_try_at if is_waiting else None}


class DeliveryFilters(Paged):
    state: DeliveryState | None = None


@routes.get("events/", Scope.EVENTS, gives=Events)
def list_events(call: Call, query: Since) -> Events:
    """List events, in the order in which they happened"""
    events, last = catalogue.after(query.after, call.user, most=query.limit)
    return Events(results=events, next_after=last, has_more=last < ledger.head())


@routes.get("webhooks/", Scope.EVENTS, gives=Webhook, order="created_at")
def list_webhooks(call: Call, query: Paged) -> QuerySet[models.Webhook]:
    """List your webhooks"""
    return models.Webhook.objects.filter(user=call.user)


@routes.post("webhooks/", Scope.EVENTS, gives=WebhookWithSecret, status=201)
def add_webhook(call: Call, body: NewWebhook) -> models.Webhook:
    """Have events sent to you from now on"""
    return webhooks.add(actor=call.user, url=body.url, types=body.types)


@routes.get(_WEBHOOK, Scope.EVENTS, gives=Webhook)
def get_webhook(call: Call, webhook_id: UUID) -> models.Webhook:
    """Read a webhook"""
    return get_object_or_404(models.Webhook, id=webhook_id, user=call.user)


@routes.delete(_WEBHOOK, Scope.EVENTS)
def remove_webhook(call: Call, webhook_id: UUID) -> None:
    """Remove a webhook, with its log"""
    webhooks.remove(actor=call.user, webhook=get_webhook(call, webhook_id))


@routes.post(f"{_WEBHOOK}rotate/", Scope.EVENTS, gives=WebhookWithSecret)
def rotate_webhook_secret(call: Call, webhook_id: UUID) -> models.Webhook:
    """Make a new secret

    For a day, each message is signed with the old one too.
    """
    return webhooks.rotate_secret(actor=call.user, webhook=get_webhook(call, webhook_id))


@routes.post(f"{_WEBHOOK}test/", Scope.EVENTS, gives=Delivery, status=202)
def test_webhook(call: Call, webhook_id: UUID) -> models.Delivery:
    """Send it a `webhook.test` event"""
    return webhooks.send_test(get_webhook(call, webhook_id))


@routes.get(f"{_WEBHOOK}deliveries/", Scope.EVENTS, gives=Delivery, order="-created_at")
def list_deliveries(
    call: Call, webhook_id: UUID, query: DeliveryFilters
) -> QuerySet[models.Delivery]:
    """Read a webhook's log, the newest first"""
    deliveries = get_webhook(call, webhook_id).deliveries.all()
    return deliveries.filter(state=query.state) if query.state else deliveries


@routes.post("deliveries/<uuid:delivery_id>/again/", Scope.EVENTS)
def send_again(call: Call, delivery_id: UUID) -> None:
    """Send a message again"""
    outbox.send_again(get_object_or_404(models.Delivery, id=delivery_id, webhook__user=call.user))
