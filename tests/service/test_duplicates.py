"""Merging two requests costs the person nothing, and tells a stranger nothing."""

from datetime import date, timedelta

import pytest
from django.core.files.base import ContentFile
from django.utils import timezone

from tests.service.calling import Api
from tests.service.steps import (
    do,
    filed,
    photos_of,
    rescanned,
    send,
    unverified,
    user,
    verified,
    work,
)
from vestige.cases.case_file import Details
from vestige.cases.deadlines import deadline
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.workflow.casework import delivery
from vestige.workflow.casework.endings import after_issue, purging
from vestige.workflow.casework.endings.duplicates import merge
from vestige.workflow.casework.handling import attachments, clocks
from vestige.workflow.casework.matching import search
from vestige.workflow.casework.overview import timeline
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.systems import tasks

ZOE = {"name": "Zoë Quill", "email": "zoe@example.org"}


def ago(days):
    return timezone.localdate() - timedelta(days)


def online(identifier="orl-21", received=None, **details):
    return unverified(
        "", details=Details(identifier=identifier, **ZOE | details), received=received
    )


def merged(case, into):
    do(merge, case, original=into)
    into.refresh_from_db()
    return case


def status(case):
    return f"/status/{case.id}/{case.file.details().status_token}/"


def kinds(case):
    return [notice.kind for notice in case.notices.standing()]


def extended(case):
    do(clocks.extend, case, reason="There are many systems.")
    delivery.mark_sent(actor=user("dpo"), notice_id=case.notices.last().id)
    case.refresh_from_db()
    return case


@pytest.mark.parametrize(
    ("repeat_ago", "counted_from", "is_extended"), [(0, 10, True), (20, 20, True), (50, 50, False)]
)
def test_an_extension_covers_a_duplicate_whose_deadline_it_came_before(
    gallery, repeat_ago, counted_from, is_extended
):
    staying = extended(filed("orl-21", received=ago(10), details=Details(**ZOE)))
    promised = staying.due
    merged(verified(online(received=ago(repeat_ago))), staying)
    due = deadline(ago(counted_from), extended=is_extended).due
    assert (staying.due, staying.is_extended) == (due, is_extended)
    moves = [event for event in timeline.events(staying) if "Deadline moved" in event.what]
    assert len(moves) == kinds(staying).count("new_deadline") == (due != promised)


@pytest.mark.parametrize("days_apart", [0, 3])
def test_a_duplicate_under_a_stricter_law_keeps_its_own_deadline(gallery, days_apart):
    staying, repeat = filed("orl-21", regime="ccpa"), verified(online(received=ago(days_apart)))
    assert merged(repeat, staying).due == staying.due
    assert extended(staying).due == min(ago(-90), deadline(ago(days_apart), extended=True).due)


@pytest.mark.slow
def test_the_sender_of_a_duplicate_gets_the_mail_and_the_certificate(
    gallery, mailbox, client_of, on_day
):
    letter, second = filed("orl-21"), verified(online(), identifier="orl-21")
    do(attachments.attach, second, file=ContentFile(b"a face", "passport"))
    do(attachments.add_photos, second, photos=photos_of("orl-21")[5:7])
    do(tasks.add, second, system="Archive")
    merged(second, letter)
    assert (letter.evidence.photo_count(), second.evidence.photo_count()) == (2, 0)
    assert "Withdraw your request" in client_of(None).get(status(second)).text

    on_day(31)
    purging.purge_due()
    task = work(do(approve, work(do(search.begin, letter)))).tasks.get(system="Archive")
    tasks.complete(actor=user("dpo"), task_id=task.id, outcome="erased", identifiers=["orl-21"])
    Case.objects.update(pending_until=ago(0))
    assert rescanned(letter).state == "certified"
    delivery.deliver_due()
    assert status(second) in mailbox.to(ZOE["email"])[-1]
    assert "We have dealt with your request" in mailbox.to(ZOE["email"])[-1]
    assert client_of(None).get(f"{status(second)}certificate/").getvalue().startswith(b"%PDF")
    second.refresh_from_db()
    assert (second.evidence.remains(), second.purge_on) == ([], letter.purge_on)

    do(after_issue.revoke, letter, ground="error", reason="We were wrong.")
    assert kinds(second)[-1] == "revoked"


def test_nobody_unconfirmed_can_end_or_learn_of_anothers_request(gallery, client_of):
    stranger, own = online(email="other@example.org"), verified(online())
    for case, into in ((own, stranger), (stranger, own)):
        with pytest.raises(ConflictError, match="onfirm"):
            merged(case, into)
    send(client_of(None), f"{status(stranger)}withdraw/")
    assert list(Case.objects.open()) == [own]
    assert own.reference not in client_of(None).get(status(stranger)).text


def test_an_unconfirmed_request_gives_its_record_up_to_a_confirmed_one(gallery):
    sent = Api("Shop", ["requests:file", "requests:read"]).do("requests/", subject="orl-21")
    assert Case.objects.get(id=sent["id"]).person_id
    own = verified(online(), identifier="orl-21")
    assert Case.objects.get(id=sent["id"]).person_id is None
    assert work(do(approve, own)).state == "certified"


def test_an_unconfirmed_duplicate_lends_no_proof_and_gets_no_certificate(gallery, client_of):
    staying = online()
    repeat = merged(online(), staying)
    with pytest.raises(ConflictError, match="Confirm who"):
        do(approve, staying)
    work(do(approve, verified(staying, identifier="orl-21")))
    assert client_of(None).get(f"{status(repeat)}certificate/").status_code == 404
    assert "completed" not in kinds(repeat)


def test_the_staying_request_takes_the_record(gallery):
    first, second = filed("orl-21"), verified(online(), identifier="orl-21")
    merged(first, second)
    assert work(do(approve, second)).state == "certified"
    assert kinds(first) == ["completed"]


def test_one_name_and_address_are_enough_and_their_files_go_with_the_person(gallery):
    staying, repeat = (
        filed("orl-21", details=Details(**ZOE)),
        verified(online("", name="zoë quill")),
    )
    for other in (online("orl-22"), online("", name="Zed Quill"), online("", email="")):
        with pytest.raises(ConflictError, match="same person"):
            merged(verified(other), staying)
    do(attachments.attach, repeat, file=ContentFile(b"a face", "passport"))
    merged(repeat, staying)
    assert work(do(approve, staying)).state == "certified"
    assert repeat.evidence.remains() == []


def test_a_second_letter_is_filed_and_leads_to_the_first(gallery, client_of):
    first = filed("orl-21")
    given = {"received": date(2026, 3, 5), "regime": "gdpr", "ground": "consent"}
    page = send(client_of("dpo"), "/requests/new/", subject="orl-21", **given).text
    assert f'href="{first.get_absolute_url()}">{first}</a> is open too' in page
    with pytest.raises(ConflictError, match=first.reference):
        unverified("orl-21")
