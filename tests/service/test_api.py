import pytest
from django.test import Client

from tests.service.steps import MEMBER, STRANGER, decide, do, filed, verified, work
from vestige.accounts.duties import Role
from vestige.accounts.services import issue_credentials
from vestige.cases import services
from vestige.cases.models import ErasureRequest

REQUESTS = "/api/v1/requests/"


def api(role):
    key = issue_credentials(username=role, role=Role(role)).api_key
    return Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {key}"})


def post(client, body):
    return client.post(REQUESTS, body, content_type="application/json")


def test_the_api_files_follows_and_downloads(enrolled):
    client = api("dpo")
    created = post(client, {"subject": STRANGER, "received": "2025-01-31"})
    assert (created.status_code, created.json()["due"]) == (201, "2025-02-28")
    assert client.get(created["Location"]).json()["state"] == "received"
    assert client.get(created["Location"] + "certificate/").status_code == 404

    case = do(services.approve, verified(ErasureRequest.objects.get()))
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


def test_a_pipeline_learns_who_must_not_be_trained_on(gallery):
    work(do(services.approve, filed("orl-21")))
    body = {"identifiers": ["orl-21", "orl-22", "nobody"]}
    answer = api("engineer").post("/api/v1/exclusions/", body, content_type="application/json")
    assert answer.json() == {"excluded": ["orl-21"]}
