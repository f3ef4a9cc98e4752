import json
from datetime import timedelta

import pytest
from django.test import override_settings
from django.utils import timezone
from standardwebhooks.webhooks import Webhook

from tests.service.calling import Api
from tests.service.fakes import Peer, Receiver
from tests.service.steps import do, filed, unverified, user
from unlearning.errors import InputError
from vestige.core.retries import LeaseLostError
from vestige.events import outbox, sender
from vestige.events.models import Delivery
from vestige.outbound.models import AllowedHost
from vestige.workflow.access import allowed_hosts, api_keys
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.planning.approval import approve


def deliver():
    """As a worker would, when each next try is due."""
    outbox.fan_out()
    Delivery.objects.update(next_try_at=timezone.now())
    sender.send_due()


def listen(api, receiver, **given):
    allowed_hosts.allow(actor=user("admin"), address=receiver.url)
    webhook = api.do("webhooks/", url=f"{receiver.url}/hook", **given)
    receiver.secret = webhook["secret"]
    return f"webhooks/{webhook['id']}/"


def types_heard(receiver):
    return [event["type"] for event in sorted(receiver.events, key=lambda e: e["sequence"])]


@pytest.fixture
def receiver(gallery):
    with Receiver() as receiver:
        yield receiver


def test_a_message_is_tried_until_it_is_taken_and_each_try_is_logged(receiver):
    hook = listen(api := Api("dpo"), receiver, types=["request.filed"])
    receiver.failures, case = 2, filed("orl-21")
    outbox.fan_out()
    sender.send_due()
    (waiting,) = api.all(f"{hook}deliveries/", state="waiting")
    assert waiting["next_try_at"] > waiting["log"][0]["at"]
    for _ in range(3):
        deliver()
    (delivery,) = api.all(f"{hook}deliveries/")
    assert [(one["status"], bool(one["error"])) for one in delivery["log"]][-3:] == [
        *[(500, True)] * 2,
        (200, False),
    ]
    (event,) = receiver.events
    assert (event["data"]["request_id"], event["id"]) == (str(case.id), delivery["message_id"])
    assert event in api.get("events/").json()["results"]
    assert not any(b"orl-21" in call.body for call in receiver.heard)


def test_it_gives_up_after_three_days_and_can_be_sent_again(receiver):
    hook = listen(api := Api("dpo"), receiver)
    receiver.trouble = "down"
    test, waited = api.do(f"{hook}test/"), timedelta()
    while (delivery := Delivery.objects.get()).state == "waiting":
        waited += delivery.next_try_at - timezone.now()
        deliver()
    assert (delivery.state, waited.days) == ("failed", 3)
    receiver.trouble = None
    assert Api("engineer").post(f"deliveries/{test['id']}/again/").status_code == 404
    api.do(f"deliveries/{test['id']}/again/")
    sender.send_due()
    assert types_heard(receiver) == ["webhook.test"]


def test_of_two_workers_that_read_a_message_as_due_only_one_sends_it(receiver):
    hook = listen(api := Api("dpo"), receiver)
    api.do(f"{hook}test/")
    as_the_slower_read_it = Delivery.objects.get()
    sender.send_due()
    with pytest.raises(LeaseLostError):
        sender._send(as_the_slower_read_it)
    assert (len(receiver.heard), Delivery.objects.get().state) == (1, "delivered")


def test_a_change_that_is_rolled_back_sends_nothing(receiver):
    listen(Api("dpo"), receiver, types=["request.approved"])
    with pytest.raises(InputError):
        do(approve, filed("orl-21"), kept_in=["Nowhere"], kept_exemption="claims")
    deliver()
    assert not receiver.heard


def test_a_system_hears_only_of_its_own_requests_and_tasks(receiver):
    doors, _ = Api("Doors"), Api("Canteen")
    listen(doors, receiver)
    do(closing.withdraw, unverified("orl-21"))
    case = filed("orl-22")
    deliver()
    assert not receiver.heard
    do(approve, case)
    deliver()
    assert types_heard(receiver) == ["request.approved", "task.due"]
    own = str(case.tasks.get(system="Doors").id)
    assert {event["data"]["task_id"] for event in receiver.events} == {None, own}


def test_a_webhook_rests_while_its_key_is_revoked_and_then_catches_up(receiver):
    hook = listen(api := Api("Doors"), receiver)
    api.do("requests/", subject="orl-21")
    api.do(f"{hook}test/")
    api_keys.revoke(actor=user("admin"), key=api.key)
    deliver()
    assert not receiver.heard
    Api("Doors")
    deliver()
    assert types_heard(receiver) == ["webhook.test", "request.filed"]


def test_both_secrets_sign_for_a_day_and_no_list_shows_either(receiver):
    hook = listen(api := Api("dpo"), receiver)
    new = api.do(f"{hook}rotate/")["secret"]
    api.do(f"{hook}test/")
    deliver()
    (call,) = receiver.heard
    assert Webhook(new).verify(call.body, call.headers) == receiver.events[0]
    assert "whsec_" not in api.get("webhooks/").text + api.get(hook).text
    assert (api.delete(hook).status_code, api.get(hook).status_code) == (204, 404)


def test_calls_go_to_allowed_hosts_alone_and_follow_no_redirect_or_proxy(receiver, monkeypatch):
    hook = listen(api := Api("dpo"), receiver)
    with Peer() as other:
        own, theirs = (peer.url.removeprefix("http://") for peer in (receiver, other))
        for url in (
            *(other.url, f"https://{own}", f"http://{own}@{theirs}", f"http://{theirs}#@{own}"),
            *(
                f"http://{theirs}\\@{own}",
                f"http://user:word@{own}",
                f"ftp://{own}",
                own,
                "http://",
            ),
        ):
            assert api.post("webhooks/", {"url": url}).status_code == 422, url
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        receiver.answer = lambda call: (307, {}, {"Location": other.url, "Retry-After": "3600"})
        api.do(f"{hook}test/")
        deliver()
        assert Delivery.objects.get().next_try_at > timezone.now() + timedelta(minutes=30)
        allowed_hosts.remove(actor=user("admin"), host=AllowedHost.objects.get())
        deliver()
    assert (len(receiver.heard), other.heard) == (1, [])
    first, second = (one["error"] for one in Delivery.objects.get().log)
    assert ("307" in first, "No administrator has allowed" in second) == (True, True)


def test_a_slow_receiver_does_not_keep_messages_from_another(receiver):
    with Receiver() as slow:
        slow.trouble = "slow"
        for peer in (slow, receiver):
            listen(Api("dpo"), peer)
        filed("orl-21")
        with override_settings(CALL_SECONDS=2):
            deliver()
    assert (len(slow.heard), len(receiver.heard) > 0) == (1, True)


def test_polling_gives_every_event_once_and_in_order(gallery):
    api, seen, page = Api("dpo"), [], {"next_after": 0, "has_more": True}
    do(approve, filed("orl-21"))
    while page["has_more"]:
        page = api.get("events/", after=page["next_after"], limit=3).json()
        seen += page["results"]
    assert [event["type"] for event in seen] == [
        *("model.released", *["person.enrolled"] * 8),
        *("request.filed", "request.verified", "request.approved"),
    ]
    assert "person.enrolled" not in json.dumps(Api("viewer").get("events/").json())
