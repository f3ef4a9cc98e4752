"""Casework that does not run straight, in real Chromium. No worker is needed."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tests.service.browsing import PHONE, Visitor, chromium
from tests.service.calling import Api, serving
from tests.service.steps import approved, claimed, decide, do, filed, photos_of, user, work
from vestige.accounts.models import Role
from vestige.cases.case_file import Details
from vestige.cases.deadlines import deadline, worded
from vestige.cases.models import Case
from vestige.ledger import services as ledger
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.endings import duplicates
from vestige.workflow.casework.handling import attachments, clocks
from vestige.workflow.casework.matching import search
from vestige.workflow.casework.review import exports
from vestige.workflow.registry import deployments

pytestmark = pytest.mark.slow

ZOE = {"name": "Zoë Quill", "email": "zoe@example.org"}
# The second tap comes while the first is on its way. A browser then drops the first one's redirect,
# which would otherwise take the message that the second one's page is to show.
DOUBLE_TAP = """form => {
    fetch(form.action, { method: "POST", body: new FormData(form), redirect: "manual" });
}"""


def ago(days):
    return timezone.localdate() - timedelta(days)


def aside(function):
    """Django will not query on the thread that runs Playwright."""

    def run():
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


@pytest.fixture
def visit(audited, mailbox, client_of):
    """Gives somebody in a role, at a page."""
    with (
        serving(audited, VESTIGE_COUNTRY="DE", **mailbox.environment) as url,
        chromium() as browser,
    ):

        def visit(role, path):
            visitor = Visitor(browser, url)
            if role:
                session = aside(lambda: client_of(role).cookies["sessionid"].value)
                visitor.page.context.add_cookies(
                    [{"name": "sessionid", "value": session, "url": url}]
                )
            visitor.go(path)
            return visitor

        yield visit


def tap_twice(visitor, button):
    visitor.page.get_by_role("button", name=button).locator("xpath=ancestor::form").evaluate(
        DOUBLE_TAP
    )
    visitor.press(button)


@pytest.mark.thorough
def test_a_member_of_the_public_fumbles_and_is_served(visit, mailbox, tmp_path):
    (photo := tmp_path / "me.pgm").write_bytes(photos_of("orl-21")[5])
    zoe = visit(None, "/erase/")
    zoe.fill({"Full name": ZOE["name"], "Email address": "zoe", "Photos of you": photo})
    zoe.page.get_by_role("button", name="Continue").click()
    zoe.sees("There is a problem")
    zoe.check("public-form-refused")
    zoe.fill({"Email address": ZOE["email"]})
    zoe.press("Continue")
    zoe.sees("We have sent a code to zoe@example.org")
    tap_twice(zoe, "Send a new code")
    zoe.check("public-code-resent")
    assert len(mailbox.mails) == 2
    zoe.fill({"Six-digit code": re.search(r"\d{6}", mailbox.mails[-1].get_content())[0]})
    tap_twice(zoe, "Send my request")
    zoe.sees("We have your request")
    zoe.sees("(we have 1)")
    assert aside(Case.objects.filter(channel="form").count) == 1

    certified = aside(lambda: work(approved("orl-39")))
    zoe.go("/verify/")
    zoe.fill({"Its reference": certified.reference[3:].lower()})
    zoe.press("Look it up")
    assert zoe.page.get_by_role("heading", level=2).first.inner_text() == "Erased"


@pytest.mark.thorough
def test_an_officer_merges_corrects_and_redates(visit):
    def first_letter():
        case = filed("orl-05", received=ago(10), details=Details(name="Zoe Qill"))
        return do(clocks.extend, case, reason="There are many systems.")

    first = aside(first_letter)
    dpo = visit("dpo", first.get_absolute_url())
    dpo.press("extension")
    dpo.press("I have sent this")
    dpo.sees("Deadline extended to")
    dpo.press("Extension")
    dpo.fill({"The day on which": str(ago(1))})
    dpo.press("Correct the day")
    dpo.sees("It was sent between the day")
    dpo.go(first.get_absolute_url())
    dpo.press("Correct its details")
    dpo.fill({"Their name": ZOE["name"], "What was wrong": "Misread."})
    dpo.press("Continue")
    dpo.press("Save the correction")
    dpo.sees("The name was Zoe Qill")

    dpo.go("/requests/new/")
    dpo.fill({"identifier": "orl-05", "Email address": ZOE["email"], "Date received": str(ago(14))})
    tap_twice(dpo, "File the request")
    dpo.press("See them side by side")
    dpo.sees("These cannot be merged yet")
    dpo.check("merge-refused")
    dpo.page.go_back()
    dpo.press("Confirm identity")
    dpo.fill({"identity document": True})
    dpo.press("Confirm")
    dpo.press("Compare the two")
    due = worded(deadline(ago(14), country="DE", extended=True).due)
    dpo.sees(f"to {due},")
    dpo.check("merge")
    dpo.press("Continue")
    dpo.sees(f"We will answer by {due}")
    dpo.press("Merge the requests")
    dpo.press(first.reference)
    dpo.sees("Deadline moved from")
    dpo.check("case-after-merging")
    assert aside(lambda: len(first.with_followers())) == 2

    for words in ("QUILL", "zoe", first.reference[3:]):
        dpo.go("/requests/")
        dpo.page.get_by_role("searchbox").fill(words)
        dpo.press("Search")
        dpo.sees(first.reference)


@pytest.mark.thorough
def test_an_officer_imports_a_register_and_works_in_bulk(visit, tmp_path):
    rows = [f"orl-{n:02};Person {n};{ago(2):%d.%m.%Y};;CCPA" for n in range(11, 21)]
    rows += ["orl-21;Zoë Quill;01.04.2026;n/a;UK GDPR", f"nobody;Nobody;{ago(2):%d.%m.%Y};;"]
    text = "\n".join(["Subject;Name;Received;Email;Law", *rows])
    dpo = visit("dpo", "/requests/")
    dpo.press("Import a spreadsheet")
    for name, content, said in (
        ("first", text, "'n/a' is not an email address"),
        ("mended", text.replace("n/a", ""), "12 requests would be filed"),
    ):
        (table := tmp_path / f"{name}.csv").write_text(content, encoding="utf-8-sig")
        dpo.fill({"Spreadsheet": table})
        dpo.page.get_by_role("button", name="Preview").click()
        dpo.sees(said)
        dpo.check(f"import-{name}")
    dpo.sees("1 May 2026")
    dpo.page.get_by_role("button", name="File 12 requests").dblclick()
    dpo.sees("12 requests were filed")

    dpo.go("/")
    dpo.sees("Acknowledge by")
    dpo.check("overview-busy")
    dpo.press("See all 10")
    dpo.fill({"Tick all": True})
    dpo.page.get_by_label("With the ticked").select_option("extend")
    dpo.press("Continue")
    dpo.fill({"Reason": "There are many systems."})
    dpo.press("See the notice")
    dpo.sees("We need more time for your erasure request")
    dpo.check("bulk-notice")
    dpo.press("Extend the deadline")
    dpo.sees("Done for 10 of 10")
    assert dpo.page.url.endswith("?show=acknowledge")
    dpo.page.get_by_role("link", name="ER-").first.click()
    dpo.press("Refuse the request")
    dpo.sees("could not be confirmed")

    dpo.go("/")
    dpo.page.locator(".caution").get_by_role("link", name="See all 10").click()
    dpo.sees("Notices to send by hand")
    dpo.go("/settings/ledger/")
    dpo.press("Next")
    dpo.sees(f"Page 2 of {-(-aside(ledger.head) // 50)}")

    dpo.go(aside(lambda: filed("orl-22", regime="ccpa")).get_absolute_url())
    dpo.press("Refuse the request")
    dpo.sees("Helping to ensure security and integrity")
    dpo.check("refusal-ccpa")


@pytest.mark.thorough
def test_two_auditors_decide_and_an_export_is_called_back(visit):
    def exported():
        report = Case.objects.get().reports.get()
        granted = exports.grant(actor=user("dpo"), report=report, auditor=user("auditor"), days=3)
        exports.download(actor=user("auditor"), export_id=granted.id)
        issue_credentials(username="second", role=Role.AUDITOR)
        return report.get_absolute_url(), report.case.get_absolute_url()

    report, case = aside(exported)
    dpo = visit("dpo", report)
    dpo.press("Withdraw the export from auditor")
    dpo.press("Withdraw the export")
    dpo.sees("The export is withdrawn")
    auditors = [visit(name, f"{report}decide/") for name in ("auditor", "second")]
    for auditor in auditors:
        auditor.fill({"Reject": True, "Reason (optional)": "Too few photos were tested."})
        auditor.press("Continue")
    for auditor in auditors:
        auditor.press("Record the decision")
    auditors[1].sees("auditor has already decided")
    auditors[0].go("/")
    auditors[0].sees("Delete your copy of an audit")
    auditors[0].check("overview-auditor")
    dpo.go(case)
    dpo.sees("The reason was: “Too few photos were tested.”")
    dpo.check("case-rejected")


@pytest.mark.thorough
def test_an_administrator_mends_mistakes(visit, tmp_path):
    def prepared():
        model = RegisteredModel.objects.get()
        deployments.record(actor=user("admin"), version=model.live, name="Dorrs", kind="fleet")
        decide(Case.objects.get(), "accept")
        work()
        return model, Api("Doors").key

    (model, key), admin = aside(prepared), visit("admin", "/settings/team/")
    dpo = visit("dpo", "/")
    for answers in ({"Full name": "Dana Officer"}, {}):
        admin.press("Change dpo" if answers else "Change Dana Officer")
        admin.fill(answers)
        admin.page.get_by_label("May sign in").set_checked(not answers)
        admin.press("Save")
    dpo.go("/")
    assert "/sign-in/" in dpo.page.url
    admin.press("Change admin")
    admin.fill({"Viewer": True})
    admin.press("Save")
    admin.sees("the only administrator who can sign in")

    admin.go("/settings/api-keys/own/")
    admin.fill({"What the key is for": "Reports", "Follow jobs": True})
    admin.press("Make the key")
    shown = admin.page.inner_text("main")
    admin.page.reload()
    assert "vst_" in shown == admin.page.inner_text("main")
    admin.go(f"/settings/api-keys/{key.pk}/revoke/")
    admin.sees("Erasures will wait for that system")

    for instructions in ("Ask Sam.", ""):
        admin.go("/settings/systems/")
        admin.fill({"Name of the system": "CRM", "How to erase": instructions})
        admin.press("Add the system")
    admin.sees("A system already has that name")
    admin.sees("Ask Sam.")

    admin.go(model.get_absolute_url())
    admin.press("Correct Dorrs")
    admin.fill({"Name": "Gates"})
    admin.press("Save the correction")
    admin.press("Correct its threshold")
    admin.fill({"Match threshold": "0.432"})
    admin.press("Continue")
    admin.press("Save the threshold")
    admin.sees("0.432")
    admin.sees("Gates")

    (archive := tmp_path / "people.zip").write_bytes(b"PK")
    admin.go("/models/references/")
    admin.fill({"ZIP archive": archive})
    admin.press("Import")
    admin.press("discard it")
    admin.page.get_by_role("button", name="Discard").click()
    admin.sees("There are none.")


@pytest.mark.thorough
def test_a_mistyped_number_is_caught_by_the_selfie_and_taken_off(visit):
    def mistyped():
        case = filed("orl-21", details=Details(**ZOE))
        return work(
            do(search.begin, do(attachments.add_photos, case, photos=photos_of("orl-22")[8:]))
        )

    dpo = visit("dpo", f"{aside(mistyped).get_absolute_url()}approve/")
    dpo.sees("No photo that they sent matches")
    dpo.press("Show the photos")
    assert dpo.page.get_by_role("img", name="Sent").count() == 2
    dpo.check("same-face-shown")
    dpo.press("It is somebody else")
    dpo.fill({"Their right identifier": "orl-22", "What was wrong": "A digit was mistyped."})
    dpo.press("Take it off")
    dpo.press("Confirm identity")
    dpo.fill({"We checked an identity document": True})
    dpo.press("Confirm")
    dpo.press("Review the plan")
    dpo.sees("See their photo beside the record")
    dpo.check("approve-with-selfie")


@pytest.mark.thorough
def test_a_merged_sender_is_warned_before_withdrawing_and_the_merge_can_be_undone(visit):
    def merged():
        staying = filed("orl-21", details=Details(**ZOE))
        case = claimed("orl-21")
        return (
            staying,
            do(duplicates.merge, case, original=staying),
            case.file.details().status_token,
        )

    staying, case, token = aside(merged)
    sender = visit(None, f"/status/{case.id}/{token}/")
    sender.press("Withdraw your request")
    sender.sees(f"This also withdraws {staying}")

    dpo = visit("dpo", case.get_absolute_url())
    dpo.press("Undo the merge")
    dpo.fill({"Reason": "It was her sister's."})
    dpo.press("Continue")
    dpo.check("reopen-review")
    dpo.press("Open it again")
    dpo.sees("The request is open again.")


@pytest.mark.thorough
def test_a_stranger_picks_their_file_on_a_phone(visit, tmp_path):
    case = aside(lambda: work(approved("orl-39")))
    (pdf := tmp_path / "mine.pdf").write_bytes(aside(lambda: case.certificate.read()))
    (forged := tmp_path / "forged.pdf").write_bytes(pdf.read_bytes()[:-1])
    stranger = visit(None, f"/verify/{case.id}/")
    stranger.page.set_viewport_size(PHONE)

    stranger.press("Check a file")
    stranger.fill({"Or the certificate's file": forged})
    stranger.press("Look it up", stays=True)
    stranger.sees("We did not issue this file")
    stranger.fill({"Or the certificate's file": pdf})
    stranger.press("Look it up")
    stranger.sees(f"Your file is the certificate {case}, unchanged.")
    stranger.check("verify-file")


@pytest.mark.thorough
def test_a_deployment_of_an_old_version_is_reviewed_first(visit):
    def certified():
        decide(case := Case.objects.get(), "accept")
        return work(case), case.model.versions.get(number=1)

    case, old = aside(certified)
    engineer = visit("engineer", f"/models/{old.model_id}/deploy/")
    engineer.fill({"Name": "Doors", "A serving fleet": True})
    engineer.page.locator("[name=version]").select_option(str(old.id))
    engineer.press("Record it")
    engineer.sees(f"have a certificate (1): {case}")
    engineer.check("deployment-review")
