"""Clocks, refusals, holds and the other ways of a request, each with its notice."""

import html
from datetime import date, timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

from tests.service.searching import files_with
from tests.service.steps import (
    do,
    enrol,
    filed,
    photos_of,
    rescanned,
    send,
    unverified,
    user,
    verified,
    work,
)
from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.cases.case_file import Details
from vestige.cases.deadlines import Regime, acknowledge_by, deadline
from vestige.cases.exclusions import barred
from vestige.cases.models import Case
from vestige.certificates.models import Certificate
from vestige.core.errors import ConflictError, ErasedError, NotAllowedError
from vestige.gallery.models import Person
from vestige.gallery.vectors import open_store, templates_collection
from vestige.ledger.models import Entry
from vestige.notices import wording
from vestige.notices.models import Kind, Notice
from vestige.recovery import checkpoints
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.systems import add as add_system
from vestige.workflow.casework import delivery, reminders
from vestige.workflow.casework.endings import closing, nothing_held, purging
from vestige.workflow.casework.handling import (
    attachments,
    clocks,
    correspondence,
    holds,
    restrictions,
)
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.systems import tasks

ZOE = Details(name="Zoë Quill", email="zoe@example.org")


def claiming(identifier, **details):
    return unverified("", details=ZOE.model_copy(update={"identifier": identifier, **details}))


def has_template(case):
    name = templates_collection(RegisteredModel.objects.get().id)
    return bool(open_store().fetch(name, people=[str(case.person_id)]))


def last_words(case):
    return case.notices.last().letter.body


def test_extended_periods_and_the_ccpas_acknowledgement():
    assert deadline(date(2026, 1, 31), country="DE", extended=True).due == date(2026, 4, 30)
    assert deadline(date(2026, 1, 1), Regime.CCPA, extended=True).due == date(2026, 4, 1)
    assert acknowledge_by(date(2026, 3, 6), Regime.CCPA) == date(2026, 3, 20)
    assert acknowledge_by(date(2026, 3, 6), Regime.GDPR) is None


def test_staff_enter_a_back_dated_request_by_an_agent(gallery, client_of):
    dpo, given = client_of("dpo"), {"received": "2026-03-05", "regime": "gdpr", "ground": "consent"}
    refused = send(dpo, "/requests/new/", subject="orl-21", country="Nowhere", **given)
    assert (refused.status_code, 'value="orl-21"' in refused.text) == (400, True)
    send(dpo, "/requests/new/", subject="orl-21", country="Germany", agent="A solicitor", **given)
    case = Case.objects.get()
    assert (case.due, case.unrolled_due) == (date(2026, 4, 7), date(2026, 4, 5))
    with pytest.raises(InputError, match="authority"):
        verified(case)
    with pytest.raises(IntegrityError):
        Case.objects.update(approved_by=user("dpo"))
    assert verified(case, agent_is_authorised=True).verified_at


def test_an_extension_counts_once_its_notice_is_out_and_only_in_time(gallery, mailbox, on_day):
    case, late = (unverified(subject, details=ZOE) for subject in ("orl-21", "orl-22"))
    due, mailbox.is_down = case.due, True
    for request in (case, late):
        do(clocks.extend, request, reason="There are many systems.")
    delivery.deliver_due()
    with pytest.raises(ConflictError, match="only once"):
        do(clocks.extend, case, reason="Again.")
    assert Case.objects.filter(due=due).count() == 2

    mailbox.is_down = False
    case.notices.update(next_try_at=timezone.now())
    delivery.deliver_due()
    case.refresh_from_db()
    assert case.due >= due + timedelta(days=55)
    assert f"by {case.due.day} {case.due:%B}" in mailbox.to(ZOE.email)[-1]
    on_day(40)
    delivery.mark_sent(actor=user("dpo"), notice_id=late.notices.last().id)
    assert Case.objects.get(id=late.id).due == due


def test_a_notice_that_cannot_be_mailed_is_left_to_a_human(gallery, mailbox, client_of):
    case, mailbox.is_down = unverified("orl-21", details=ZOE), True
    for _ in range(delivery.MAX_TRIES):
        assert not case.notices.get().is_by_hand
        case.notices.update(next_try_at=timezone.now())
        delivery.deliver_due()
    assert "Notices to send by hand: 1" in client_of("dpo").get("/").text


@pytest.mark.parametrize("regime", ["gdpr", "ccpa"])
def test_the_clock_starts_again_only_after_we_asked_for_proof(gallery, mailbox, regime):
    case = unverified(
        "orl-21", details=ZOE, regime=regime, received=timezone.localdate() - timedelta(9)
    )
    with pytest.raises(ConflictError, match="asked for proof"):
        verified(case, restart_clock=True)
    do(correspondence.ask_for_proof, case, reason="Your member number.")
    delivery.deliver_due()
    if regime == "ccpa":
        assert not clocks.can_restart(case)
    else:
        assert verified(case, restart_clock=True).due == deadline(timezone.localdate()).due
        assert Entry.objects.filter(action="clock.restarted").exists()


def test_nothing_that_tells_of_a_record_goes_to_somebody_unproved(gallery):
    case = unverified("orl-21", details=ZOE)
    for service, given in (
        (approve, {}),
        (restrictions.restrict, {}),
        (holds.place_hold, {"ground": "claims", "until": case.due, "reason": "A suit."}),
        (closing.refuse, {"ground": "claims", "reason": "A suit."}),
        (nothing_held.close_as_not_found, {}),
        (correspondence.ask_for_photos, {}),
    ):
        with pytest.raises(ConflictError, match="Confirm who"):
            do(service, case, **given)
    assert [notice.kind for notice in case.notices.all()] == ["acknowledgement"]


def test_a_refusal_is_reviewed_gives_reasons_and_rights_and_stops_the_clock(gallery, client_of):
    case, dpo = filed("orl-21", details=ZOE), client_of("dpo")
    address, answers = (
        f"{case.get_absolute_url()}refuse/",
        {"ground": "claims", "reason": "A suit."},
    )
    review = dpo.post(address, answers).text
    assert ("Check your answers" in review, "go to court" in review) == (True, True)
    assert "A suit.</textarea>" in send(dpo, address, change="", **answers).text
    assert Case.objects.open().exists()
    send(dpo, address, **answers)
    case.refresh_from_db()
    assert (case.state, case.days_left, has_template(case)) == ("refused", None, True)
    assert all(w in last_words(case) for w in ("legal claims", "A suit.", "complain", "court"))
    assert enrol("orl-21", photos_of("orl-21")).photos.count() == 10
    assert not barred()


def test_no_record_is_said_only_when_there_is_none(gallery):
    absent, present = (
        verified(claiming("nobody"), identifier="nobody"),
        verified(claiming("orl-21")),
    )
    assert do(nothing_held.close_as_not_found, absent).state == "not_found"
    assert "no record of you" in last_words(absent)
    with pytest.raises(ConflictError, match="There is a record"):
        do(nothing_held.close_as_not_found, present)


def test_withdrawal_ends_where_erasure_begins(gallery):
    assert do(closing.withdraw, filed("orl-21")).state == "withdrawn"
    with pytest.raises(ConflictError, match="cannot be undone"):
        do(closing.withdraw, do(approve, filed("orl-21")))


def test_a_hold_stops_approval_waiting_work_and_another_request(gallery):
    hold = {"ground": "claims", "until": timezone.localdate() + timedelta(5), "reason": "A suit."}
    case = do(holds.place_hold, filed("orl-21"), **hold)
    with pytest.raises(ConflictError, match="legal hold"):
        do(approve, case)
    enrol("again", photos_of("orl-21")[3:6])
    with pytest.raises(ConflictError, match="holds that record"):
        do(lookalikes.decide, filed("again"), person_id=case.person_id, verdict="same_person")

    case = do(holds.place_hold, do(approve, filed("orl-22")), **hold)
    assert (work(case).state, has_template(case)) == ("sealing", True)
    assert work(do(holds.lift_hold, case)).state == "certified"
    assert [n.kind for n in case.notices.all()] == ["hold", "hold_lifted", "completed"]


@pytest.mark.slow
def test_restricted_data_is_only_stored_until_the_person_has_been_told(gallery, on_day):
    case = do(restrictions.restrict, filed("orl-21"))
    do(closing.refuse, case, ground="claims", reason="A suit.")
    assert gallery.run("reindex").returncode == 0
    assert (has_template(case), barred()) == (False, {case.pseudonym})
    with pytest.raises(ErasedError, match="restricted"):
        enrol("orl-21", photos_of("orl-21"))
    on_day(100)
    purging.purge_due()
    do(restrictions.announce_lifting, case, reason="The suit is over.")
    assert not has_template(case)
    delivery.mark_sent(actor=user("dpo"), notice_id=case.notices.last().id)
    assert has_template(case)


def test_a_restricted_person_can_be_erased(gallery):
    case = work(do(approve, do(restrictions.restrict, filed("orl-21"))))
    assert (case.state, case.is_restricted) == ("certified", False)


def test_a_task_keeps_the_erasure_pending_and_the_certificate_lists_it(gallery, on_day):
    add_system(actor=user("dpo"), name="Badges")
    case = filed("orl-21", details=ZOE)
    with pytest.raises(InputError, match="must not name"):
        do(tasks.add, case, system="zoë quill's folder")
    do(tasks.add, case, system="Archive")
    work(do(approve, case))
    assert (case.state, "Archive, Badges" in case.stores_finding["summary"]) == ("pending", True)

    on_day(32)
    for _ in range(2):
        correspondence.write_interim_statements()
    interim = case.notices.get(kind=Kind.INTERIM).letter.body
    assert "Done: Destroy our copies" in interim
    assert "Still there: other systems" in interim
    for task, outcome in zip(case.tasks.order_by("system"), ("erased", "nothing"), strict=True):
        assert rescanned(case).state == "pending"
        tasks.complete(
            actor=user("engineer"), task_id=task.id, outcome=outcome, identifiers=["orl-21"]
        )
    listed = rescanned(case).certificate.content.outside_systems
    assert {s.name: s.outcome for s in listed} == {"Archive": "erased", "Badges": "nothing"}


def test_whatever_is_kept_makes_the_outcome_partial_with_no_certificate(gallery):
    case = work(do(approve, do(tasks.add, filed("orl-21"), system="Payroll")))
    kept = {"task_id": case.tasks.get().id, "outcome": "kept", "exemption": "public_task"}
    kept["identifiers"] = ["orl-21"]
    with pytest.raises(NotAllowedError):
        tasks.complete(actor=user("engineer"), **kept)
    tasks.complete(actor=user("dpo"), **kept)
    assert rescanned(case).state == "partial"
    assert "Your data in Payroll" in last_words(case)

    enrol("member", photos_of("orl-30")[:3], Use.TRAIN)
    case = work(do(approve, filed("member"), model_exemption="research"))
    assert (case.state, "our face model may have learnt" in last_words(case)) == ("partial", True)
    assert (Certificate.objects.count(), Person.objects.count()) == (0, 7)


def test_a_closed_case_purges_the_details_on_the_day_that_its_certificate_names(
    gallery, on_day, client_of
):
    case = do(attachments.comment, filed("orl-21", details=ZOE), text="Zoë rang from Leeds.")
    work(do(approve, case))
    assert case.certificate.content.details_kept_until == timezone.localdate() + timedelta(30)
    words = [b"Zo\xc3\xab Quill", b"zoe@example.org", b"rang from Leeds"]
    assert not [
        p for p in gallery.home.root.rglob("*.json") if any(w in p.read_bytes() for w in words)
    ]
    assert not any(w.decode() in str(list(Entry.objects.values())) for w in words)
    key = (gallery.home.keys / "cases" / str(case.id) / "key").read_bytes()[-90:-25]
    status = f"/status/{case.id}/{case.file.details().status_token}/"
    for days, is_kept in ((29, True), (30, False)):
        on_day(days)
        purging.purge_due()
        page = client_of("dpo").get(case.get_absolute_url()).text
        assert ("Zoë Quill" in page, "Leeds" in page) == (is_kept, is_kept)
        assert (client_of(None).get(status).status_code == 200) == is_kept
        assert (
            case.reference in client_of("dpo").get("/requests/?q=ZOE@example.org").text
        ) == is_kept
        assert bool(files_with([key], [gallery.home.root])) == is_kept
        for search_key in (case.name_key, case.email_key):
            assert bool(files_with([search_key.encode()], [gallery.home.keys])) == is_kept
    assert checkpoints.check()[0] == Entry.objects.count()


def test_a_notice_can_be_reworded_but_not_emptied_and_stays_text(gallery, mailbox):
    def reword(body):
        wording.change(actor=user("dpo"), kind=Kind.REFUSAL, subject="Für $name", body=body)

    for body, cause in (
        ("$ground $reason", r"keep \$rights"),
        ("$secret", "no placeholder"),
        ("5$", "sign"),
    ):
        with pytest.raises(InputError, match=cause):
            reword(body)
    reword("{{ 1|add:1 }} $ground $reason $rights")
    case = filed("orl-21", details=Details(name="Zoë\r\nBcc: x@example.org", email=ZOE.email))
    do(closing.refuse, case, ground="claims", reason="$status_link <b>")
    delivery.deliver_due()
    mail = mailbox.mails[-1]
    assert (mail["Subject"], mail.recipients) == ("Für Zoë Bcc: x@example.org", [ZOE.email])
    assert mail.get_content_type() == "text/plain"
    assert all(text in mail.get_content() for text in ("{{ 1|add:1 }}", "$status_link <b>"))
    assert not Notice.objects.waiting().exists()


def test_reminders_come_once_a_day_and_name_nobody(gallery, mailbox, on_day):
    type(user("dpo")).objects.filter(username="dpo").update(email="dpo@example.org")
    unverified("orl-21", details=Details(name="Zoë"), regime="ccpa")
    for days in (0, 0, 40, 46):
        on_day(days)
        reminders.remind()
    first, soon, late = mailbox.to("dpo@example.org")
    assert "CCPA requests to acknowledge: 1" in first
    assert ("Due within a week: 1" in soon, "Overdue: 1" in late) == (True, True)
    assert not any(word in first + soon + late for word in ("Zoë", "orl-21"))


def test_the_notice_that_is_reviewed_is_the_one_that_is_written(gallery, client_of):
    case, dpo = filed("orl-21", details=ZOE), client_of("dpo")
    hold = {"ground": "claims", "until": case.due, "reason": "A suit."}
    for request, step, answers in (
        (case, "extend", {"reason": "Many systems."}),
        (case, "ask-photos", {}),
        (case, "recipients", {}),
        (case, "restrict", {}),
        (case, "lift-restriction", {"reason": "It is settled."}),
        (case, "hold", hold),
        (case, "lift-hold", {}),
        (again := claiming("orl-21"), "ask-proof", {"reason": "Your card."}),
        (again, "duplicate", {"original": case.id}),
        (verified(claiming("nobody")), "not-found", {}),
        (case, "withdraw", {}),
    ):
        address, written = f"{request.get_absolute_url()}{step}/", request.notices.count()
        review = html.unescape(dpo.post(address, answers).text)
        assert request.notices.count() == written, step
        send(dpo, address, **answers)
        assert (request.notices.count(), last_words(request) in review) == (written + 1, True), step
        assert "$" not in last_words(request)
