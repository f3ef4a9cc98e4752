import base64
import json
import uuid

import pytest
import rfc8785
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding
from django.test import override_settings
from django.utils import timezone

from tests.service.calling import Api
from tests.service.fakes import Peer
from tests.service.peers import Identity
from tests.service.steps import do, filed, user, work
from vestige.cases.models import Case
from vestige.events import sender
from vestige.events.models import Delivery
from vestige.opendsr import callbacks
from vestige.workflow.access import allowed_hosts
from vestige.workflow.casework.endings import closing, duplicates, nothing_held
from vestige.workflow.casework.planning.approval import approve

REQUESTS = "/v2/requests"


def identity(value, kind="controller_customer_id", form="raw"):
    return {"identity_type": kind, "identity_value": value, "identity_format": form}


def request_for(subject, **changed):
    return {
        "regulation": "gdpr",
        "subject_request_id": str(uuid.uuid4()),
        "subject_request_type": "erasure",
        "submitted_time": "2026-01-31T15:00:00Z",
        "subject_identities": [identity(subject)],
    } | changed


@pytest.fixture
def controller(gallery):
    return Api("Shop", ["opendsr"])


def public_key(client):
    address = client.get("/v2/discovery").json()["processor_certificate"]
    return x509.load_pem_x509_certificate(client.get(address).content).public_key()


def check(key, signature, content):
    is_curve = isinstance(key, ec.EllipticCurvePublicKey)
    scheme = [ec.ECDSA(hashes.SHA256())] if is_curve else [padding.PKCS1v15(), hashes.SHA256()]
    key.verify(base64.b64decode(signature), content, *scheme)


def status_of(controller, sent):
    return controller.get(f"{REQUESTS}/{sent['subject_request_id']}").json()


def test_a_request_goes_to_completion_with_a_signed_callback_for_each_change(
    controller, client_of, tmp_path
):
    own_key = Identity("127.0.0.1", Identity("A root")).saved(tmp_path / "key.p12", "word")
    with Peer() as peer, override_settings(OPENDSR_KEY=own_key, OPENDSR_PASSWORD="word"):
        allowed_hosts.allow(actor=user("admin"), address=peer.url)
        key = public_key(client_of(None))
        sent = request_for("orl-21", status_callback_urls=[url := f"{peer.url}/status?a=1"])
        response = controller.post(REQUESTS, sent)
        receipt = response.json()
        assert (response.status_code, response["X-OpenDSR-Processor-Domain"]) == (201, "127.0.0.1")
        check(key, response["X-OpenDSR-Signature"], response.content)
        check(key, receipt.pop("processor_signature"), rfc8785.dumps(receipt))
        assert json.loads(base64.b64decode(receipt["encoded_request"])) == sent
        assert receipt["expected_completion_time"] == "2026-03-02T23:59:59Z"

        case = work(do(approve, Case.objects.get()))
        for peer.trouble in (503, None):
            callbacks.queue_changes()
            Delivery.objects.update(next_try_at=timezone.now())
            sender.send_due()
        final = status_of(controller, sent)
    bodies = [json.loads(call.body) for call in peer.heard]
    statuses = [body["request_status"] for body in bodies]
    assert list(dict.fromkeys(statuses)) == ["pending", "in_progress", "completed"]
    assert (statuses[1], bodies[-1]) == ("pending", final | {"status_callback_url": url})
    for call in peer.heard:
        check(key, call.headers["x-opendsr-signature"], call.body)
    assert case.certificate.sha256 in client_of(None).get(final["results_url"]).text
    assert controller.post(REQUESTS, sent).status_code == 201
    assert Case.objects.count() == 1


def test_only_its_sender_sees_or_cancels_it_and_only_while_it_is_pending(controller, client_of):
    first, second = request_for("orl-21"), request_for("orl-22")
    paths = [f"{REQUESTS}/{sent['subject_request_id']}" for sent in (first, second)]
    controller.do(REQUESTS, **first)
    other = Api("Other shop", ["opendsr"])
    assert (other.get(paths[0]).status_code, other.delete(paths[0]).status_code) == (404, 404)
    for _ in range(2):
        cancelled = controller.delete(paths[0])
        assert cancelled.status_code == 202
    check(public_key(client_of(None)), cancelled["X-OpenGDPR-Signature"], cancelled.content)
    assert status_of(controller, first)["request_status"] == "cancelled"

    del second["regulation"]
    controller.do("/v1/opengdpr_requests", **second)
    do(approve, Case.objects.open().get())
    assert controller.delete(paths[1]).json()["error"]["code"] == 400
    assert status_of(controller, second)["request_status"] == "in_progress"


@pytest.mark.slow
def test_only_an_erasure_or_no_record_reads_as_completed(controller):
    def sent(subject):
        controller.do(REQUESTS, **(request := request_for(subject)))
        return request, Case.objects.latest("filed_at")

    original = filed("orl-21")
    (repeat, case), ends = sent("orl-21"), []
    do(duplicates.merge, case, original=original)
    assert status_of(controller, repeat)["request_status"] == "pending"
    work(do(approve, original))
    ends.append(repeat)
    Api("Canteen")
    for subject, step, given in [
        ("nobody", nothing_held.close_as_not_found, {}),
        ("orl-23", closing.refuse, {"ground": "claims", "reason": "A suit."}),
        ("orl-22", approve, {"kept_in": ["Canteen"], "kept_exemption": "claims"}),
    ]:
        request, case = sent(subject)
        work(do(step, case, **given))
        ends.append(request)
    statuses = [status_of(controller, request) for request in ends]
    assert [(s["request_status"], s["extensions"]["127.0.0.1"]["state"]) for s in statuses] == [
        *(("completed", "certified"), ("completed", "not_found")),
        *(("cancelled", "refused"), ("cancelled", "partial")),
    ]


def test_what_cannot_be_honoured_is_refused_without_naming_anybody(controller):
    controller.do(REQUESTS, **(first := request_for("orl-22")))
    with Peer() as unlisted:
        for cause, changed in {
            "subject_request_type": {"subject_request_type": "access"},
            "subject_request_id": {"subject_request_id": str(uuid.UUID(int=1))},
            "already has": {"subject_request_id": first["subject_request_id"]},
            "submitted_time": {"submitted_time": "9999-12-31T23:59:59-12:00"},
            "one raw": {"subject_identities": [identity("orl-21", form="sha256")]},
            "for each": {"subject_identities": [identity("orl-21"), identity("orl-23")]},
            "has allowed": {"status_callback_urls": [unlisted.url]},
        }.items():
            response = controller.post(REQUESTS, request_for("orl-21", **changed))
            assert (response.status_code, response.json()["error"]["code"]) == (400, 400)
            assert (cause in response.text, "orl-2" in response.text) == (True, False)
    assert Case.objects.count() == 1


@pytest.mark.parametrize("cause", ["self-signed", "not for the host", "expired"])
def test_nothing_is_filed_while_the_key_breaks_the_protocol(controller, tmp_path, cause):
    root = Identity("A root")
    own = {
        "self-signed": Identity("127.0.0.1"),
        "not for the host": Identity("example.org", root),
        "expired": Identity("127.0.0.1", root, days=-1),
    }[cause]
    own.issuer = root
    with override_settings(OPENDSR_KEY=own.saved(tmp_path / "k", "w"), OPENDSR_PASSWORD="w"):
        response = controller.post(REQUESTS, request_for("orl-21"))
    assert (response.status_code, cause in response.text) == (500, True)
    assert not Case.objects.exists()
