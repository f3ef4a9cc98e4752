import pytest
from django.test import Client

from tests.service.steps import MEMBER, STRANGER, decide, filed, user, work
from unlearning.face.orl import orl_photos
from vestige.accounts.models import Role
from vestige.accounts.services import issue_credentials
from vestige.cases import services
from vestige.cases.models import ErasureRequest
from vestige.gallery.enrolment import Enroller, Upload
from vestige.registry.models import ModelVersion

REQUESTS = "/api/v1/requests/"


def api(role):
    key = issue_credentials(username=role, role=Role(role)).api_key
    return Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {key}"})


def post(client, body):
    return client.post(REQUESTS, body, content_type="application/json")


def test_every_page_as_every_role_and_as_a_stranger(case, client_of):
    waiting, report = filed(STRANGER), case.reports.get()
    rejection = {"decision": "reject", "reason": "Too thin."}
    # What a viewer, an auditor and the DPO get, in that order.
    routes = [
        ("get", "/", None, (200, 200, 200)),
        ("get", "/requests/new/", None, (403, 403, 200)),
        ("get", f"/requests/{case.id}/", None, (200, 200, 200)),
        ("get", f"/requests/{case.id}/certificate/", None, (404, 404, 404)),
        ("get", f"/jobs/{case.jobs.last().id}/progress/", None, (200, 200, 200)),
        ("get", f"/reports/{report.id}/", None, (200, 200, 200)),
        ("get", f"/requests/{waiting.id}/approve/", None, (403, 403, 200)),
        (
            "post",
            "/requests/new/",
            {"subject": "orl-05", "received": "2025-01-02"},
            (403, 403, 302),
        ),
        ("post", f"/requests/{waiting.id}/approve/", {"identity_verified": "on"}, (403, 403, 302)),
        ("post", f"/requests/{case.id}/retry/", None, (403, 403, 409)),
        ("post", f"/reports/{report.id}/", rejection, (403, 302, 403)),
    ]
    clients = [client_of(name) for name in ("viewer", "auditor", "dpo")]
    for method, path, data, expected in routes:
        assert getattr(client_of(None), method)(path, data).url.startswith("/sign-in/")
        assert tuple(getattr(c, method)(path, data).status_code for c in clients) == expected, path
    assert b"rejected this attempt" in clients[0].get(f"/requests/{case.id}/").content


def test_a_refused_form_names_the_cause_and_keeps_its_values(enrolled, client_of):
    page = client_of("dpo").post("/requests/new/", {"subject": "nobody", "received": "2025-01-02"})
    assert page.status_code == 400
    assert b"Unknown subject" in page.content
    assert b'value="nobody"' in page.content


def test_an_identifier_stays_text(enrolled, client_of):
    identifier = '<script>alert("1")</script>'
    enroller = Enroller(ModelVersion.objects.get())
    enroller.enrol(identifier=identifier, uploads=[Upload(orl_photos()[0].content)])
    case = filed(identifier)
    for path in ("/", f"/requests/{case.id}/", f"/requests/{case.id}/approve/"):
        page = client_of("dpo").get(path, follow=True).content
        assert b"&lt;script&gt;alert" in page
        assert b"<script>alert" not in page


def test_the_api_files_follows_and_downloads(enrolled):
    client = api("dpo")
    created = post(client, {"subject": STRANGER, "received": "2025-01-31"})
    assert (created.status_code, created.json()["due"]) == (201, "2025-02-28")
    assert client.get(created["Location"]).json()["state"] == "received"
    assert client.get(created["Location"] + "certificate/").status_code == 404

    case = services.approve(actor=user("dpo"), case_id=created.json()["id"], identity_verified=True)
    assert client.get(created["Location"]).json()["job"]["state"] == "queued"
    work(case)
    status = client.get(created["Location"]).json()
    assert (status["state"], status["certificate"]["opinion"]) == ("certified", "unqualified")
    download = client.get(status["certificate"]["url"], headers={"Accept": "application/pdf"})
    assert download["Content-Type"] == "application/pdf"
    assert b"".join(download.streaming_content) == case.certificate.path.read_bytes()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"subject": "nobody"}, 422, "Unknown subject"),
        ({"subject": MEMBER}, 409, "already open"),
        ({}, 400, "required"),
        ({"subject": STRANGER, "received": "01/02/2025"}, 400, "YYYY-MM-DD"),
        ({"subject": STRANGER, "recieved": "2025-01-02"}, 400, "No such field"),
        ({"subject": "a\0"}, 400, "Null"),
        ("[1", 400, "parse error"),
    ],
)
def test_the_api_names_the_cause_and_changes_nothing(enrolled, body, status, cause):
    filed(MEMBER)
    response = post(api("dpo"), body)
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    assert cause in response.content.decode()
    assert ErasureRequest.objects.count() == 1


def test_the_api_tells_outsiders_nothing(case, client_of):
    decide(case, "qualify")
    work()
    replaced = api("dpo")
    api("dpo")
    for client in (client_of(None), replaced):
        assert post(client, {"subject": STRANGER}).status_code == 401
        assert client.get(f"{REQUESTS}{case.id}/").status_code == 401
        assert client.get(f"{REQUESTS}{case.id}/certificate/").status_code == 401
    viewer = api("viewer")
    known, unknown = (post(viewer, {"subject": subject}) for subject in (STRANGER, "nobody"))
    assert (known.status_code, known.content) == (403, unknown.content)
