"""A key outside its scope, a revoked key and a stranger get nothing."""

import re
import uuid
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.service.calling import Api
from tests.service.installations import new_machine
from tests.service.steps import do, filed, rescanned, send, unverified, user, work
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.accounts.models import ApiKey, Role, scopes_of
from vestige.cases.case_file import Details
from vestige.gallery.models import Person
from vestige.ledger.models import Entry
from vestige.recovery.backups import back_up
from vestige.urls import OPERATIONS
from vestige.workflow.access import api_keys, team
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.restores import restore

# Written out here, so that it cannot drift with the product's own tables.
ALL = "models:read requests:read jobs:read certificates:read events"
FILING = "requests:file requests:verify opendsr"
SCOPES = {
    "viewer": f"{ALL} reports:read",
    "auditor": f"{ALL} reports:read reviews exports comments ledger",
    "admin": f"{ALL} reports:read people:read people:write models:write deployments ledger "
    "people:remove systems",
    "engineer": f"{ALL} reports:read people:read people:write models:write deployments tasks "
    "comments requests:retry people:remove",
    "dpo": f"{ALL} {FILING} reports:read people:read deployments tasks comments exports ledger "
    "requests:handle requests:approve requests:retry people:remove",
    "system": f"{ALL} {FILING} people:read people:write tasks people:remove release",
}
OPEN = {"download_trust_root", "opendsr_discovery", "opendsr_certificate"}
WRITING_WITH_A_READ_SCOPE = {"look_up_person", "check_exclusions", "search_requests"}


def ask(client, operation, known, subject):
    ids = {"request_id": known, "certificate_id": known, "person_id": known}
    ids |= {"number": 0, "set_id": 1, "folder_id": 1}
    path = re.sub(r"<\w+:(\w+)>", lambda m: str(ids.get(m[1], uuid.UUID(int=1))), operation.path)
    body = f'{{"subject": "{subject}", "identifier": "{subject}"}}'
    response = client.generic(operation.method.upper(), f"/{path}", body, "application/json")
    return response.status_code, response.content, response.get("Location")


def test_each_role_can_hold_these_scopes_and_no_others(blank):
    assert {role: set(scopes_of(role)) for role in Role.values} == {
        role: set(scopes.split()) for role, scopes in SCOPES.items()
    }
    assert {operation.id for operation in OPERATIONS if not operation.scope} == OPEN
    assert {
        operation.id
        for operation in OPERATIONS
        if operation.method != "get" and operation.scope.endswith(":read")
    } == WRITING_WITH_A_READ_SCOPE
    with pytest.raises(InputError, match="takes some of these"):
        Api("Doors", ["requests:approve"])


@pytest.mark.slow
def test_outsiders_get_the_same_refusal_whether_or_not_somebody_exists(gallery, client_of):
    certified, person = work(do(approve, filed("orl-21"))), Person.objects.first()
    revoked, expired, barred = Api("dpo"), Api("engineer", days=1), Api("auditor")
    api_keys.revoke(actor=user("admin"), key=revoked.key)
    ApiKey.objects.filter(pk=expired.key.pk).update(expires_at=timezone.now() - timedelta(1))
    team.change(actor=user("admin"), user_id=barred.key.user_id, role="auditor", is_active=False)
    guessing = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION="Bearer vst_guess")
    strangers = [client_of(None), client_of("dpo"), guessing]
    strangers += [api.client for api in (revoked, expired, barred)]
    # Each has every scope of its role but the one that is needed.
    lacking = {
        scope: [
            Api(who, set(SCOPES[role].split()) - {scope}).client
            for who, role in (("dpo", "dpo"), ("engineer", "engineer"), ("Doors", "system"))
        ]
        for scope in {operation.scope for operation in OPERATIONS} - {None}
    }
    entries = Entry.objects.count()
    for operation in (operation for operation in OPERATIONS if operation.scope):
        asked = [(certified.id, "orl-21"), (person.id, "orl-22"), (uuid.uuid4(), "nobody")]
        for clients, status in ((strangers, 401), (lacking[operation.scope], 403)):
            (answer,) = {ask(client, operation, *about) for client in clients for about in asked}
            assert answer[0] == status, operation.id
    assert Entry.objects.count() == entries


def test_filing_tells_a_key_that_may_not_look_people_up_nothing_of_them(gallery):
    work(do(approve, filed("orl-21")))
    filed("orl-22")
    api = Api("Doors", ["requests:file", "requests:verify", "requests:read", "events", "jobs:read"])

    def all_that_is_told(subject):
        answers = [api.post("requests/", {"subject": subject}) for _ in range(2)]
        path = f"requests/{answers[0].json()['id']}/"
        answers += [api.post(f"{path}identity/", {"proof": "account"}) for _ in range(2)]
        answers += [api.get(path), api.get(f"{path}timeline/"), api.get("figures/")]
        answers += [api.post("requests/search/", {"text": subject}), api.post(f"{path}withdraw/")]
        own = rf"{subject}|[0-9a-f-]{{36}}|ER-\w+|T[\d:.]+Z"
        return [(answer.status_code, re.sub(own, "", answer.text)) for answer in answers]

    erased, asked_for, enrolled, unknown = map(
        all_that_is_told, ("orl-21", "orl-22", "orl-23", "nobody")
    )
    assert erased == asked_for == enrolled == unknown
    assert [status for status, _ in unknown] == [201, 200, 204, 204, 200, 403, 403, 200, 204]


@pytest.mark.slow
def test_a_system_sees_its_own_and_speaks_for_no_other(gallery):
    doors, canteen = Api("Doors"), Api("Canteen", set(SCOPES["system"].split()) - {"tasks"})
    case = filed("orl-21", details=Details(name="Zoë"))
    assert doors.get(f"requests/{case.id}/").status_code == 404
    assert doors.post(f"requests/{case.id}/withdraw/").status_code == 404
    work(do(approve, case))
    seen = doors.get(f"requests/{case.id}/").json()
    assert (seen["state"], seen["requester"]) == ("pending", None)
    assert doors.post(f"requests/{case.id}/identity/", {"proof": "account"}).status_code == 403
    assert [canteen.all(path) for path in ("requests/", "jobs/")] == [[], []]

    (task,) = doors.all("tasks/", state="due")
    path, done = f"tasks/{task['id']}/confirm/", {"outcome": "erased", "identifiers": ["orl-21"]}
    assert Api("Lockers").post(path, done).status_code == 404
    assert doors.post(path, done | {"outcome": "kept", "exemption": "claims"}).status_code == 403
    assert doors.post(path, done | {"identifiers": ["orl-22"]}).status_code == 409
    assert [doors.do(path, **done)["confirmed_by"] for _ in range(2)] == ["itself"] * 2
    assert rescanned(case).state == "pending"
    (theirs,) = (lockers := Api("Lockers")).all("tasks/")
    lockers.do(f"tasks/{theirs['id']}/confirm/", **done)
    assert rescanned(case).state == "certified"
    assert [len(api.all("certificates/")) for api in (doors, canteen)] == [1, 0]


def test_a_duplicate_leads_to_the_certificate_only_once_its_sender_is_known(gallery):
    api = Api("Shop", ["requests:file", "requests:verify", "requests:read", "certificates:read"])
    original = filed("orl-21", details=Details(email="zoe@example.org"))
    for proof in (None, "account"):
        sent = api.do("requests/", subject="orl-21", email="zoe@example.org", proof=proof)
        Api("dpo").do(f"requests/{sent['id']}/duplicate/", original=str(original.id))
        followed = api.get(f"requests/{sent['id']}/").json()["dealt_with_under"]
        assert followed == (proof and str(original.id))
        assert api.get(f"requests/{original.id}/").status_code == (200 if proof else 404)
    work(do(approve, original))
    assert api.get(f"requests/{sent['id']}/").json()["certificate_id"] == str(original.id)
    assert api.get(f"certificates/{original.id}/pdf/").status_code == 200


def test_a_key_follows_its_owner_s_role_and_shows_names_only_in_scope(gallery):
    whole, reading = Api("dpo"), Api("dpo", ["requests:read"])
    case = unverified("orl-21", details=Details(name="Zoë Quill"))
    for api, sees in ((whole, True), (reading, False)):
        assert ("Zoë" in api.get(f"requests/{case.id}/").text) == sees
        assert bool(api.do("requests/search/", text="zoë quill")["results"]) == sees
    team.change(actor=user("admin"), user_id=user("dpo").pk, role="viewer", is_active=True)
    assert whole.post(f"requests/{case.id}/withdraw/").status_code == 403
    assert "Zoë" not in whole.get(f"requests/{case.id}/").text


@pytest.mark.slow
def test_keys_are_made_and_revoked_by_page_and_command_and_stay_revoked(
    gallery, client_of, tmp_path
):
    def status(secret):
        client = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION=f"Bearer {secret}")
        return client.get("/api/v1/requests/").status_code

    admin, given = client_of("admin"), {"scopes": ["requests:read"], "calls_a_minute": 60}
    page = send(admin, "/settings/api-keys/system/", name="Doors", **given).text
    secrets = [
        re.search(r"vst_[\w-]+", page)[0],
        gallery.run("key", "issue", "Doors").stdout.strip(),
    ]
    first, second = ApiKey.objects.filter(name="Doors").order_by("pk")
    assert (list(map(status, secrets)), first.user) == ([200, 200], second.user)
    assert not any(secret in str(list(ApiKey.objects.values())) for secret in secrets)
    assert admin.get(f"/settings/team/{first.user_id}/reset/").status_code == 404

    back_up(tmp_path / "b.zip", silent)
    revocation = f"/settings/api-keys/{first.pk}/revoke/"
    assert send(client_of("dpo"), revocation).status_code == 404
    send(admin, revocation)
    assert gallery.run("key", "revoke", second.pk).returncode == 0
    assert list(map(status, secrets)) == [401, 401]
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        assert list(map(status, secrets)) == [401, 401]
