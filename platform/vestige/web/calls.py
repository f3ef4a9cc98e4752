"""The administrator's page of outgoing calls: where they may go, and what became of them."""

from functools import partial
from uuid import UUID

from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from vestige.accounts.models import Duty
from vestige.core.forms import Form, Line, Page
from vestige.events import outbox, webhooks
from vestige.events.models import Delivery, Webhook
from vestige.outbound.models import AllowedHost
from vestige.web.pages import confirmation_page, done, form_page, page_of, signed_in
from vestige.workflow.access import allowed_hosts


class HostForm(Form):
    address = Line(
        label="Allow a host",
        help_text="Such as doors.example.org, or http://10.0.0.5:8000 for one without TLS.",
        max_length=300,
    )


def calls(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page(
        "Outgoing calls",
        button="Allow it",
        then=reverse("calls"),
        done="That host may now be called.",
        template="settings/calls.html",
    )
    undelivered_first = Delivery.objects.order_by(
        Case(When(state=Delivery.State.DELIVERED, then=1), default=0), "-created_at", "id"
    )
    return form_page(
        request,
        page,
        HostForm.of(request),
        partial(allowed_hosts.allow, actor=actor),
        hosts=AllowedHost.objects.order_by("origin"),
        webhooks=Webhook.objects.select_related("user").order_by("created_at"),
        listeners=outbox.listeners(),
        deliveries=page_of(request, undelivered_first),
    )


def remove_host(request: HttpRequest, host_id: int) -> HttpResponse:
    actor, host = signed_in(request, Duty.ADMINISTER), get_object_or_404(AllowedHost, pk=host_id)
    page = Page(
        f"Stop calling {host}",
        button="Remove the host",
        back=reverse("calls"),
        warning="Its webhooks will fail, and erasures will wait for any connector that uses it.",
        done="Removed.",
    )
    return confirmation_page(request, page, allowed_hosts.remove, actor=actor, host=host)


def remove_webhook(request: HttpRequest, webhook_id: UUID) -> HttpResponse:
    actor, webhook = signed_in(request, Duty.ADMINISTER), get_object_or_404(Webhook, id=webhook_id)
    page = Page(
        f"Remove a webhook of {webhook.user}",
        intro=webhook.url,
        button="Remove the webhook",
        back=reverse("calls"),
        warning="Its undelivered messages and its log go with it.",
        done="Removed.",
    )
    return confirmation_page(request, page, webhooks.remove, actor=actor, webhook=webhook)


@require_POST
def send_again(request: HttpRequest, delivery_id: UUID) -> HttpResponse:
    signed_in(request, Duty.ADMINISTER)
    outbox.send_again(get_object_or_404(Delivery, id=delivery_id))
    done(request, "A worker will send it again.")
    return redirect("calls")
