"""What all operations share, shown on filing: errors, repeats, pages and limits."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import httpx
import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.service.busy import write_lock_held
from tests.service.calling import Api, serving
from tests.service.searching import files_with
from tests.service.steps import filed
from vestige.api import throttling
from vestige.cases.models import Case
from vestige.recovery import checkpoints


def test_errors_are_problems_that_name_the_cause_and_change_nothing(gallery):
    api, ann = Api("Doors"), {"subject": "orl-21"}
    for body, status, cause in [
        ({}, 422, "subject"),
        ({"subject": 21}, 400, "subject: Input should be a valid string"),
        (ann | {"received": "01/02/2025"}, 400, "YYYY-MM-DD"),
        (ann | {"recieved": "2025-01-02"}, 400, "recieved"),
        (ann | {"received": "2999-01-02"}, 422, "date of receipt"),
        (ann | {"email": "nobody"}, 422, "email: Enter a valid"),
        (ann | {"country": "Atlantis"}, 422, "country"),
        ({"subject": "a\0"}, 422, "NUL"),
        ("[1", 400, "Invalid JSON"),
        (b"\xff{", 400, "not UTF-8"),
        (" " * (12 << 20), 413, "too large"),
    ]:
        response = api.post("requests/", body)
        problem = response.json()
        assert (response["Content-Type"], problem["status"]) == ("application/problem+json", status)
        assert (response.status_code, cause in problem["detail"]) == (status, True), problem
    assert api.client.post("/api/v1/requests/", ann).status_code == 415
    assert "end in a slash" in api.post("requests", ann).json()["detail"]
    assert api.delete("requests/").json()["code"] == "method_not_allowed"
    assert not Case.objects.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_reads_the_same_however_it_was_saved(gallery, encoding):
    body = {"subject": " orl-21\u00a0", "name": "Zoë", "received": "2025-01-31"}
    response = Api("dpo").post("requests/", json.dumps(body, ensure_ascii=False).encode(encoding))
    case = response.json()
    assert (case["due"], case["is_matched"], case["requester"]["name"]) == (
        "2025-02-28",
        True,
        "Zoë",
    )
    assert response["Location"] == f"/api/v1/requests/{case['id']}/"


def test_an_idempotency_key_does_a_call_once_and_keeps_no_body(gallery):
    api, body = Api("Doors"), {"subject": (subject := "somebody-with-a-rather-long-identifier" * 2)}
    assert api.post("requests/", body | {"received": "2999-01-01"}, key="k").status_code == 422
    first = api.post("requests/", body, key="k")
    assert api.post(f"requests/{first.json()['id']}/withdraw/", key="w").status_code == 204
    assert api.post(f"requests/{first.json()['id']}/withdraw/", key="w").status_code == 204

    again = Api("Doors").post("requests/", body, key="k")
    assert (again.status_code, again["Idempotent-Replayed"]) == (201, "true")
    assert (again.json()["id"], again.json()["state"]) == (first.json()["id"], "withdrawn")
    assert "another call" in api.post("requests/", {"subject": "orl-22"}, key="k").text
    assert Api("Canteen").post("requests/", body, key="k").json()["id"] != first.json()["id"]
    assert Case.objects.count() == 2
    assert not files_with([subject.encode()], [gallery.home.root])


def test_a_repeat_that_would_lose_something_is_refused(gallery):
    api, body = Api("Doors"), {"subject": "orl-21", "name": "Zoë", "received": "2025-01-31"}
    case = api.do("requests/", **body)
    assert api.post("requests/", {"subject": "orl-21"}).json()["id"] == case["id"]
    for more in (
        {"received": "2025-01-30"},
        {"regime": "ccpa"},
        {"proof": "account"},
        {"name": "Z"},
    ):
        response = api.post("requests/", body | more)
        assert (response.status_code, case["id"] in response.text) == (409, True)


@pytest.mark.slow
@pytest.mark.database
def test_the_same_request_sent_many_times_at_once_makes_one_case(gallery):
    doors, canteen, together = Api("Doors"), Api("Canteen"), Barrier(8)
    dsr = {
        "regulation": "gdpr",
        "subject_request_id": "a7551968-d5d6-44b2-9831-815ac9017798",
        "subject_request_type": "erasure",
        "submitted_time": "2026-01-31T15:00:00Z",
        "subject_identities": [
            {"identity_type": "email", "identity_value": "a@example.org", "identity_format": "raw"}
        ],
    }
    with serving(gallery, "--processes", "2") as address, ThreadPoolExecutor(8) as pool:

        def at_once(body, path="/api/v1/requests/", senders=(doors,) * 8, **headers):
            def send(api):
                with httpx.Client(trust_env=False, timeout=None) as client:
                    together.wait()
                    key = {"Authorization": f"Bearer {api.secret}"}
                    return client.post(address + path, json=body, headers=key | headers)

            before, answers = Case.objects.count(), list(pool.map(send, senders))
            return sorted(a.status_code for a in answers), Case.objects.count() - before

        assert at_once({"subject": "orl-21"}, **{"Idempotency-Key": "k"}) == ([201] * 8, 1)
        assert at_once({"subject": "orl-22"}) == ([200] * 7 + [201], 1)
        assert at_once({"subject": "nobody"}) == ([200] * 7 + [201], 1)
        assert at_once(dsr, "/v2/requests") == ([201] * 8, 1)
        assert at_once({"subject": "orl-23"}, senders=[doors, canteen] * 4)[1] == 2
    assert Case.objects.exclude(person_id=None).count() == 3
    checkpoints.check()


def test_pages_skip_and_repeat_nothing_while_rows_come_in(gallery):
    api = Api("dpo")
    ids = {api.do("requests/", subject=f"p{number}")["id"] for number in range(7)}
    Case.objects.update(filed_at=timezone.now())
    first = api.get("requests/", limit=3).json()
    filed("orl-21")
    rest = api.all("requests/", limit=2, cursor=first["next_cursor"])
    assert sorted(case["id"] for case in first["results"] + rest) == sorted(ids)
    assert api.get("jobs/", cursor=first["next_cursor"]).status_code == 422
    assert api.get("requests/", limit=201).status_code == 400
    assert len(api.all("people/", limit=3)) == 8
    assert [case["subject"] for case in api.do("requests/search/", text="p3")["results"]] == ["p3"]


def test_a_list_of_requests_takes_no_query_for_each_and_shows_a_follower_s_restriction(gallery):
    def listed():
        with CaptureQueriesContext(connection) as queries:
            rows = api.get("requests/").json()["results"]
        return len(queries), {row["subject"] for row in rows if row["is_restricted"]}

    api, first = Api("dpo"), filed("orl-21")
    for_one, _ = listed()
    second, third, _ = map(filed, ("orl-22", "orl-23", "orl-24"))
    assert listed() <= (for_one, set())
    Case.objects.filter(id=second.id).update(joined_to=first)
    Case.objects.filter(id=third.id).update(duplicate_of=second, is_restricted=True)
    assert listed()[1] == {"orl-21", "orl-22", "orl-23"}


def test_a_key_s_allowance_is_shared_by_processes_and_comes_back(blank, monkeypatch):
    now = timezone.now().replace(second=20)
    monkeypatch.setattr(timezone, "now", lambda: now)
    api, other = Api("Doors", calls_a_minute=205), Api("Doors")
    assert [api.get("jobs/").status_code for _ in range(101)] == [200] * 101
    throttling._in_hand.clear()  # Another process, which lacks the one call that this had left.
    answers = [api.get("jobs/") for _ in range(104)]
    assert [answer.status_code for answer in answers] == [200] * 103 + [429]
    assert (answers[-1]["Retry-After"], other.get("jobs/").status_code) == ("40", 200)
    now += timedelta(seconds=40)
    assert api.get("jobs/").status_code == 200


def test_calls_are_counted_and_a_key_s_use_is_noted_though_a_writer_is_busy(
    blank, client_of, monkeypatch
):
    now = timezone.now().replace(second=0, microsecond=0)
    monkeypatch.setattr(timezone, "now", lambda: now)
    monkeypatch.setattr(settings, "CALLS_WITHOUT_KEY", 1)
    api, other, stranger = Api("Doors", calls_a_minute=2), Api("Canteen"), client_of(None)
    with write_lock_held() as waits:
        assert [api.get("jobs/").status_code for _ in range(3)] == [200, 200, 429]
        assert [stranger.get("/api/v1/jobs/").status_code for _ in range(2)] == [401, 429]
        assert waits == []
        assert (other.post("requests/", {"subject": "ann"}).status_code, len(waits)) == (503, 1)

    other.get("jobs/")
    api.key.refresh_from_db()
    assert api.key.used_at == now


def test_counting_starts_afresh_if_its_file_is_damaged(blank):
    api = Api("Doors", calls_a_minute=1)
    (blank.home.root / "calls.sqlite3").write_bytes(b"What a power cut left" * 100)

    assert api.get("jobs/").status_code == 200
