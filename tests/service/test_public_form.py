import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.service.steps import enrol, photos_of, send, unverified
from vestige.cases.evidence import Evidence
from vestige.cases.models import Case
from vestige.gallery.vault import Shelf
from vestige.portal.models import Submission
from vestige.workflow.casework import submissions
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
        assert f"Tries left: {left}" in send(visitor, address, code="wrong").text
    assert "Start again" in send(visitor, address, code=code_in(mailbox)).text
    address = submit(visitor, photos=photo(photos_of("orl-21")[5])).url
    Submission.objects.update(created_at=timezone.now() - timedelta(minutes=11))
    assert "Start again" in send(visitor, address, code=code_in(mailbox)).text
    assert (Case.objects.count(), len(Shelf.EVIDENCE.owners())) == (0, 1)

    Submission.objects.update(created_at=timezone.now() - timedelta(hours=2))
    submissions.discard_old()
    assert Shelf.CASES.owners() == Shelf.EVIDENCE.owners() == set()


def test_a_used_code_opens_nothing(visitor, mailbox):
    address = submit(visitor).url
    assert "/status/" in send(visitor, address, code=f" {code_in(mailbox)} ").request["PATH_INFO"]
    assert send(visitor, address, code=code_in(mailbox)).status_code == 400


def test_the_form_cannot_flood_a_mailbox_or_carry_words_into_it(visitor, mailbox):
    statuses = [
        submit(visitor, name="Buy now", email=f"Zoe@{d}.org").status_code
        for d in ["example", "EXAMPLE"] * 2
    ]
    assert (statuses, len(mailbox.mails)) == ([302, 302, 302, 400], 3)
    assert "Buy now" not in mailbox.mails[0].as_string()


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
