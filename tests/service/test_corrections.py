"""Mistakes are mended on the record, and no notice says what is no longer so."""

import base64
from datetime import date, timedelta

import pytest
from django.test import override_settings
from django.utils import timezone

from tests.service.calling import Api
from tests.service.steps import approved, decide, do, filed, rescanned, send, unverified, user, work
from vestige.cases.case_file import Details
from vestige.cases.deadlines import deadline, worded
from vestige.cases.models import Case
from vestige.certificates.doubts import FOUND_LATE, LOOSER_NOW, doubts
from vestige.core.errors import ConflictError, InputError
from vestige.intake import uploads
from vestige.registry.models import Deployment, RegisteredModel
from vestige.workflow.casework import delivery, reminders
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.handling import clocks, correspondence, holds
from vestige.workflow.casework.handling.corrections import correct
from vestige.workflow.casework.overview import listing, timeline
from vestige.workflow.casework.review import exports
from vestige.workflow.registry import actions, deployments

ZOE = Details(name="Zoe Qill", email="zoe@exmaple.org")


def ago(days):
    return timezone.localdate() - timedelta(days)


def status(case):
    return f"/status/{case.id}/{case.file.details().status_token}/"


def test_a_new_address_gets_the_waiting_mail_and_the_only_link(gallery, mailbox, client_of):
    case = filed("orl-21", details=ZOE)
    old = status(case)
    do(correct, case, name="Zoë Quill", email="zoe@example.org", note="Misread.")
    delivery.deliver_due()
    acknowledgement, news = mailbox.to("zoe@example.org")
    assert (mailbox.to(ZOE.email), "Dear Zoë Quill" in acknowledgement) == ([], True)
    assert all(status(case) in mail for mail in (acknowledgement, news))
    assert [client_of(None).get(link).status_code for link in (old, status(case))] == [404, 200]
    found = [listing.matching(Case.objects.all(), word, by_name=True) for word in ("quill", "qill")]
    assert list(map(list, found)) == [[case], []]
    for role, sees_names in (("dpo", True), ("engineer", False)):
        page = client_of(role).get(case.get_absolute_url()).text
        assert ("Corrected: name, address" in page, ZOE.name in page) == (True, sees_names)


def test_a_corrected_date_or_law_moves_the_deadline_with_a_notice(gallery):
    case, api = filed("orl-21", details=ZOE), Api("dpo")
    api.do(f"requests/{case.id}/correct/", received=str(ago(5)), note="The postmark.")
    case.refresh_from_db()
    assert (case.due, case.file.details().name) == (deadline(ago(5)).due, ZOE.name)
    assert do(correct, case, regime="ccpa", note="They live there.").due == ago(5 - 45)
    assert f"answer by {worded(case.due)}" in case.notices.last().letter.body
    assert sum("Deadline moved" in event.what for event in timeline.events(case)) == 2
    with pytest.raises(InputError, match="Nothing"):
        do(correct, case, regime="ccpa", note="Again.")
    do(closing.withdraw, case)
    with pytest.raises(InputError, match="final"):
        do(correct, case, received=ago(1), note="Too late.")


def test_an_extension_counts_by_the_day_on_which_it_was_posted(gallery, on_day):
    case, api = do(clocks.extend, filed("orl-21"), reason="Many systems."), Api("dpo")
    notice, first, posted = case.notices.get(), case.due, timezone.localdate()
    on_day(40)
    assert not listing.notices_by_hand()
    for day, due in ((None, first), (posted, notice.promises), (ago(1), first)):
        assert (
            api.post(f"notices/{notice.id}/sent/{f'?on={day}' if day else ''}").status_code == 204
        )
        case.refresh_from_db()
        assert (case.due, case.is_extended) == (due, due != first)
    with pytest.raises(InputError, match="between"):
        delivery.mark_sent(actor=user("dpo"), notice_id=notice.id, sent_on=posted - timedelta(1))


def test_a_waiting_extension_lapses_when_its_day_is_no_longer_right(gallery):
    case = do(clocks.extend, filed("orl-21"), reason="Many systems.")
    do(correct, case, received=ago(9), note="The postmark.")
    assert [notice.kind for notice in listing.notices_by_hand()] == ["new_deadline"]
    do(clocks.extend, case, reason="Many systems.")
    assert case.notices.last().promises == deadline(ago(9), extended=True).due


def test_no_notice_promises_a_past_day_or_outlives_its_request(gallery, mailbox, client_of, on_day):
    late = unverified("orl-21", details=ZOE, received=ago(60))
    assert "earliest day that we can" in late.notices.get().letter.body
    assert "We had until" in client_of(None).get(status(late)).text
    slow, closed = (unverified(subject, details=ZOE) for subject in ("orl-22", "orl-23"))
    do(correspondence.ask_for_proof, closed, reason="Your card.")
    do(closing.withdraw, closed)
    on_day(40)
    delivery.deliver_due()
    assert [mail["Subject"] for mail in mailbox.mails] == [
        f"We have your erasure request ({late})",
        f"Your request is withdrawn ({closed})",
    ]
    assert correspondence.acknowledge.is_open(slow)


def test_the_status_page_agrees_with_the_notices_and_offers_only_what_works(gallery, client_of):
    case, visitor = do(clocks.extend, filed("orl-21", details=ZOE), reason="Many."), client_of(None)
    notice = case.notices.last()
    assert worded(notice.promises) not in visitor.get(status(case)).text
    delivery.mark_sent(actor=user("dpo"), notice_id=notice.id)
    assert f"We will answer by {worded(notice.promises)}." in visitor.get(status(case)).text
    do(holds.place_hold, case, ground="claims", until=ago(-9), reason="A suit.")
    page = visitor.get(status(case)).text
    assert ("on hold. We will look" in page, "Withdraw your" in page) == (True, False)


@override_settings(COUNTRY="DE")
def test_a_uk_request_takes_british_holidays_by_every_way_in(gallery, client_of):
    given = {"received": "2026-04-01", "regime": "uk-gdpr"}
    send(client_of("dpo"), "/requests/new/", subject="orl-21", ground="consent", **given)
    Api("dpo").do("requests/", subject="orl-22", **given)
    table = base64.b64encode(b"subject,received,law\norl-23,2026-04-01,UK GDPR\n").decode()
    Api("dpo").do("requests/import/", content=table)
    assert [case.due for case in Case.objects.all()] == [date(2026, 5, 1)] * 3
    chosen = Api("dpo").do("requests/", subject="orl-24", country="DE", **given)
    mistaken = unverified("orl-25", received=date(2026, 4, 1))
    assert (chosen["due"], mistaken.due) == ("2026-05-04", date(2026, 5, 4))
    assert do(correct, mistaken, regime="uk-gdpr", note="From Leeds.").due == date(2026, 5, 1)


@pytest.mark.parametrize("step", ["refuse", "hold"])
def test_each_law_offers_its_own_grounds(gallery, client_of, step):
    ccpa, gdpr, dpo = filed("orl-21", regime="ccpa"), filed("orl-22"), client_of("dpo")
    for case in (ccpa, gdpr):
        page = dpo.get(f"{case.get_absolute_url()}{step}/").text
        assert ("ccpa_security" in page, "Public health" in page) == (case == ccpa, case == gdpr)
    given = {"reason": "Fraud."} | ({"until": str(ago(-5))} if step == "hold" else {})
    refused = Api("dpo").post(f"requests/{gdpr.id}/{step}/", given | {"ground": "ccpa_security"})
    assert refused.status_code == 422
    refused = Api("dpo").post(f"requests/{ccpa.id}/{step}/", given | {"ground": "health"})
    assert refused.status_code == 422
    Api("dpo").do(f"requests/{ccpa.id}/{step}/", ground="ccpa_security", **given)


def test_an_imported_table_says_what_becomes_of_each_row(gallery):
    filed("orl-22", received=ago(3))
    rows = [f"orl-21,{ago(3)},,erasure", f"orl-22,{ago(3)},,erasure", f"nobody,{ago(3)},,erasure"]
    rows += [f"orl-23,{ago(3)},,access", f"orl-24,{ago(3)},n/a,erasure"]

    def imported(rows, **given):
        table = "\n".join(["subject,received,email,type", *rows]).encode()
        answer = Api("dpo").do(
            "requests/import/", content=base64.b64encode(table).decode(), **given
        )
        return [row["status"] for row in answer["rows"]], answer, Case.objects.count()

    statuses, answer, count = imported(rows)
    assert statuses == ["filed", "already_filed", "filed", "passed_over", "refused"]
    assert (answer["is_blocked"], count) == (True, 1)
    assert "'n/a' is not an email address" in answer["rows"][-1]["remarks"][0]
    assert [imported(rows[:-1], dry_run=is_dry)[2] for is_dry in (True, False, False)] == [1, 3, 3]


def test_a_renamed_deployment_keeps_its_key_and_its_open_task(gallery):
    live = RegisteredModel.objects.get().live
    doors = deployments.record(
        actor=user("dpo"), version=live, name="Dorrs", kind="fleet", holds_templates=True
    )
    key, _ = deployments.issue_key(actor=None, deployment=doors)
    case = work(approved("orl-21"))
    Api("engineer").do(f"deployments/{doors.id}/correct/", name="Doors", contact="it@example.org")
    key.user.refresh_from_db()
    assert [key.user.name, case.tasks.get().system] == ["Doors"] * 2
    assert Deployment.objects.values_list("kind", "holds_templates").get() == ("fleet", True)


def test_a_correction_that_makes_a_certificate_untrue_shows_a_doubt(case):
    model, engineer = case.model, user("engineer")
    old, threshold = model.live, model.profile["threshold"]
    with pytest.raises(ConflictError, match="present threshold"):
        actions.set_threshold(actor=engineer, model=model, threshold=threshold + 0.01)
    decide(case, "accept")
    certificate = work(case).certificate
    looser = 0.01 if model.profile["metric"] == "euclidean" else -0.01
    for change, expected in ((-looser, []), (looser, [LOOSER_NOW]), (0, [])):
        Api("engineer").do(f"models/{model.id}/threshold/", threshold=threshold + change)
        assert doubts(certificate) == expected
    with pytest.raises(InputError, match="threshold"):
        actions.set_threshold(actor=engineer, model=model, threshold=-5)

    doors = deployments.record(actor=engineer, version=model.live, name="Doors", kind="fleet")
    Api("engineer").do(f"deployments/{doors.id}/correct/", version_id=str(old.id))
    assert FOUND_LATE in doubts(certificate)
    with pytest.raises(InputError, match="confirm what"):
        deployments.correct(actor=engineer, deployment=doors, version=model.live, name="Doors")


def test_a_withdrawn_export_cannot_be_fetched_and_its_holder_is_reminded(case, mailbox, client_of):
    auditor = user("auditor")
    type(auditor).objects.filter(pk=auditor.pk).update(email="auditor@example.org")
    export = exports.grant(actor=user("dpo"), report=case.reports.get(), auditor=auditor, days=3)
    exports.download(actor=auditor, export_id=export.id)
    Api("dpo").do(f"exports/{export.id}/withdraw/")
    with pytest.raises(ConflictError, match="withdrawn"):
        exports.download(actor=auditor, export_id=export.id)
    reminders.remind()
    assert "exports for you to delete" in mailbox.to("auditor@example.org")[0]
    assert "Delete your copy of an audit" in client_of("auditor").get("/").text


def test_a_discarded_upload_no_longer_holds_a_certificate_up(gallery):
    upload, case = uploads.whole(user("admin"), b"a refused archive"), approved("orl-21")
    assert work(case).state == "pending"
    (listed,) = Api("engineer").all("uploads/")
    assert Api("engineer").delete(f"uploads/{listed['id']}/").status_code == 204
    assert (listed["id"], rescanned(case).state) == (str(upload.id), "certified")
