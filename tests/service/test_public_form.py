import io
import re
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from PIL import Image, ImageFile
from rest_framework.throttling import SimpleRateThrottle

from tests.service.calling import Api
from tests.service.steps import enrol, photos_of, send, unverified
from vestige.cases.evidence import Evidence
from vestige.cases.models import Case
from vestige.gallery.vault import Shelf
from vestige.portal.models import Submission
from vestige.workflow.casework.arrival import submissions
from vestige.workflow.casework.delivery import deliver_due


@pytest.fixture
def visitor(gallery, mailbox, client_of):
    return client_of(None)


def submit(visitor, email="zoe@example.org", **given):
    answers = {"name": "Zoë", "email": email, "regime": "gdpr", "ground": "unstated"}
    return visitor.post("/erase/", answers | given)


def code_in(mailbox):
    return re.search(r"\d{6}", mailbox.mails[-1].get_content())[0]


def photo(content):
    return SimpleUploadedFile("me.pgm", content)


def test_nothing_tells_an_enrolled_person_from_a_stranger(visitor, mailbox):
    unverified("orl-22")
    seen = []
    for number, identifier in enumerate(("orl-21", "orl-22", "nobody")):
        with CaptureQueriesContext(connection) as queries:
            address = submit(visitor, email := f"{number}@example.org", identifier=identifier).url
            page = send(visitor, address, code=code_in(mailbox)).text
        deliver_due()
        words = page + mailbox.to(email)[-1]
        seen.append((re.sub(r"ER-\w+|/status/[\w/-]+", "", words), len(queries)))
    assert seen[0] == seen[1] == seen[2]
    assert "We are dealing with it" in seen[0][0]
    # An unproved claim takes nothing from the real person.
    assert enrol("orl-21", photos_of("orl-21")).photos.count() == 10
    assert unverified("orl-21").person_id


def test_a_code_has_three_tries_and_ten_minutes(visitor, mailbox):
    address = submit(visitor).url
    for left in (2, 1, 0):
        assert f"Tries left: {left}" in send(visitor, address, code=f"wrong {left}").text
    assert "Ask for a new one" in send(visitor, address, code=code_in(mailbox)).text
    address = submit(visitor, photos=photo(photos_of("orl-21")[5])).url
    Submission.objects.update(created_at=timezone.now() - timedelta(minutes=11))
    assert "Ask for a new one" in send(visitor, address, code=code_in(mailbox)).text
    assert (Case.objects.count(), len(Shelf.EVIDENCE.owners())) == (0, 1)

    Submission.objects.update(created_at=timezone.now() - timedelta(hours=2))
    submissions.discard_old()
    assert Shelf.CASES.owners() == Shelf.EVIDENCE.owners() == set()


def test_a_used_code_opens_nothing(visitor, mailbox):
    address = submit(visitor).url
    assert "/status/" in send(visitor, address, code=f" {code_in(mailbox)} ").request["PATH_INFO"]
    again = send(visitor, address, code=code_in(mailbox))
    assert (again.status_code, "We already have your request" in again.text) == (400, True)
    assert "zoe@" not in again.text


def test_a_code_can_be_sent_again_within_the_addresss_limit(visitor, mailbox):
    address = submit(visitor).url
    assert "sent a code to zoe@example.org" in visitor.get(address).text
    first = code_in(mailbox)
    assert {"Tries left: 2" in send(visitor, address, code="wrong").text for _ in "12"} == {True}
    answers = [send(visitor, f"{address}again/").text for _ in range(3)]
    assert ["Too many codes" in answer for answer in answers] == [False, False, True]
    assert len(mailbox.mails) == 3
    assert "not the code" in send(visitor, address, code=first).text or first == code_in(mailbox)
    assert "/status/" in send(visitor, address, code=code_in(mailbox)).request["PATH_INFO"]


def test_the_form_cannot_flood_a_mailbox_or_carry_words_into_it(visitor, mailbox):
    statuses = [
        submit(visitor, name="Buy now", email=f"Zoe@{d}.org").status_code
        for d in ["example", "EXAMPLE"] * 2
    ]
    assert (statuses, len(mailbox.mails)) == ([302, 302, 302, 400], 3)
    assert "Buy now" not in mailbox.mails[0].as_string()


def test_a_refused_form_counts_and_past_the_limit_no_photo_is_opened(visitor, monkeypatch):
    for _ in range(30):
        assert submit(visitor, photos=photo(b"words")).status_code == 400
    monkeypatch.setattr(submissions, "check_photos", None)
    refused = submit(visitor, photos=photo(photos_of("orl-21")[5]))
    assert (refused.status_code, "Try again in an hour" in refused.text) == (429, True)
    assert visitor.post("/erase/", {}, REMOTE_ADDR="192.0.2.1").status_code == 400


def test_the_server_does_not_unpack_a_huge_photo(visitor, monkeypatch):
    Image.new("1", (8900, 8900)).save(file := io.BytesIO(), "PNG", transparency=0)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert submit(visitor, photos=photo(file.getvalue())).status_code == 302


def test_calls_without_a_valid_key_are_limited_and_those_with_one_go_on(visitor, monkeypatch):
    monkeypatch.setattr(settings, "CALLS_WITHOUT_KEY", 3)
    monkeypatch.setattr(SimpleRateThrottle, "timer", staticmethod(lambda: 0))
    sent = [{}, {"Authorization": "Bearer wrong"}] * 2
    answers = [visitor.get("/api/v1/requests/", headers=each) for each in sent]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 429]
    assert int(answers[-1]["Retry-After"]) > 0
    assert Api("dpo").get("requests/").status_code == 200


@pytest.mark.slow
def test_a_body_over_the_limit_gets_a_page_or_a_problem(blank):
    with blank.running("serve", "--port", "0") as server:
        (port,) = re.findall(r":(\d+)/", server.stdout.readline())
        for path, said in (("/erase/", "choose fewer files"), ("/api/v1/people/", "too_large")):
            with closing(HTTPConnection("127.0.0.1", int(port))) as browser:
                browser.request("POST", path, headers={"Content-Length": str(12 << 20)})
                answer = browser.getresponse()
                assert (answer.status, said in answer.read().decode()) == (413, True)


def test_a_bad_photo_or_a_dead_mail_server_is_named_and_leaves_nothing(visitor, mailbox):
    assert "Photo 1: The file is not" in submit(visitor, photos=photo(b"words")).text
    mailbox.is_down = True
    page = submit(visitor, photos=photo(photos_of("orl-21")[5])).text
    assert ("could not be mailed" in page, 'value="Zoë"' in page) == (True, True)
    assert Shelf.CASES.owners() == Shelf.EVIDENCE.owners() == set()


def test_the_status_link_takes_photos_and_a_withdrawal_and_only_its_own_token(visitor, mailbox):
    status = send(visitor, submit(visitor).url, code=code_in(mailbox)).request["PATH_INFO"]
    case = Case.objects.get()
    for path in ("", "photos/", "withdraw/", "certificate/"):
        assert visitor.post(f"/status/{case.id}/guess/{path}").status_code in (404, 405)
        assert visitor.get(f"/status/{case.id}/guess/{path}").status_code == 404
    send(visitor, f"{status}photos/", photos=[photo(c) for c in photos_of("orl-21")[:2] * 2])
    assert "we have 2" in visitor.get(status).text
    assert "Your request is closed" in send(visitor, f"{status}withdraw/").text
    assert Evidence(case.id).photos() == {}


def test_without_a_mail_server_the_form_is_closed(blank, client_of):
    assert "not in use" in submit(client_of(None)).text
    assert not Submission.objects.exists()
