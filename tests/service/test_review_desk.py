"""The auditor's desk: independence, running again, and repeating an audit elsewhere."""

import io
import json
import shlex
import subprocess
import sys
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.service.calling import Api
from tests.service.steps import (
    MEMBER,
    STRANGER,
    approved,
    decide,
    do,
    photos_of,
    rescanned,
    send,
    user,
    work,
)
from tests.support import faceless_photo, opened, saved
from vestige.accounts.models import Role, User
from vestige.cases.case_file import Details
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.kinds.recogniser_inputs import Used
from vestige.ledger.models import Entry
from vestige.reviews import reconstructions, services
from vestige.reviews.models import AuditExport, AuditReport
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.overview.listing import waiting_for
from vestige.workflow.casework.planning.retries import retry
from vestige.workflow.casework.review import exports


def test_whoever_ran_an_erasure_does_not_review_it_in_a_new_role(case):
    type(case).objects.update(has_failed=True, state="auditing")
    do(retry, case, by="engineer")
    type(case).objects.update(state="in_review")
    User.objects.filter(username="engineer").update(role="auditor")
    with pytest.raises(NotAllowedError, match="approved or ran"):
        decide(case, "qualify", by="engineer")
    assert (list(waiting_for(user("engineer"))), list(waiting_for(user("auditor")))) == ([], [case])


@pytest.mark.thorough
@pytest.mark.real
def test_an_audit_runs_again_on_the_same_model_and_takes_no_strangers_photo(case):
    first = case.reports.get()
    copy = saved(opened(photos_of(MEMBER)[0]), "JPEG")
    do(attachments.add_photos, case, photos=[copy, photos_of(STRANGER)[0], faceless_photo()])
    decide(case, "again", "The person has sent photos.")
    second = work(case).reports.last()
    assert (second.candidate, second.run, case.state) == (first.candidate, 2, "in_review")
    assert len(Used.read(second).supplied) == 1
    # That one is theirs, but the erasure saw it.
    assert second.content.probes_refused == first.content.probes_refused + 1
    assert second.content.findings == first.content.findings

    # Had everything passed this time, a failure of the first audit would still stand.
    first.body["findings"]["no_scar"]["result"] = "fail"
    first.save()
    passed = {name: found | {"result": "pass"} for name, found in second.body["findings"].items()}
    lucky = AuditReport(
        run=2, candidate=first.candidate, body=second.body | {"result": "pass", "findings": passed}
    )
    assert "accept" not in services.open_decisions(lucky)
    decide(case, "qualify")
    erased = work(case).certificate.content.erased_model
    assert (erased.attempts, erased.audits) == (1, 2)
    assert any("earlier audit" in note for note in erased.notes)


@pytest.mark.thorough
@pytest.mark.real
def test_an_outside_auditor_repeats_the_audit_and_their_copy_holds_certificates_back(
    case, client_of, tmp_path
):
    report, outside = (
        case.reports.get(),
        issue_credentials(username="outside", role=Role.AUDITOR).user,
    )
    export = exports.grant(actor=user("dpo"), report=report, auditor=outside, days=3)
    address = f"/requests/exports/{export.id}/"
    assert client_of("auditor").post(address).status_code == 403
    content = client_of("outside").post(address).getvalue()
    assert MEMBER.encode() not in content
    assert Entry.objects.filter(action="export.downloaded", actor=outside).count() == 1
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder := tmp_path / "export")
    command = shlex.split((folder / "README.txt").read_text().splitlines()[2])
    repeated = subprocess.run(
        [sys.executable, "-m", *command, "--json"], cwd=folder, capture_output=True
    )
    theirs = json.loads(repeated.stdout or pytest.fail(repeated.stderr.decode()))
    for name, finding in report.body["findings"].items():
        assert theirs["findings"][name]["result"] == finding["result"]
        for key, figure in finding["figures"].items():
            assert theirs["findings"][name]["figures"][key]["value"] == pytest.approx(
                figure["value"], abs=1e-3
            )

    somebody_else = work(approved(STRANGER))
    decide(case, "qualify")
    assert (work(case).state, somebody_else.state) == ("pending", "pending")
    assert client_of("outside").post(address).status_code == 409
    with pytest.raises(NotAllowedError):
        exports.confirm_deleted(actor=user("auditor"), export=export)
    exports.confirm_deleted(actor=outside, export=export)
    assert rescanned(case).certificate.content.review.exported_to == ["outside"]


def test_a_reason_is_refused_when_it_is_given_if_it_names_them_or_cannot_be_printed(case):
    case.file.keep(Details(name="Anna Weber"))
    api, path = Api("auditor"), f"reports/{case.reports.get().id}/review/"
    for reason, cause in (
        ("Ms Weber sent too few photos.", "must not name"),
        ("Good enough \U0001f44d", "U+1F44D"),
        ("From a word processor \uf0b7", "U+F0B7"),
        ("Backwards \u202e", "U+202E"),
    ):
        assert cause in api.post(path, {"decision": "qualify", "reason": reason}).text
    api.do(path, decision="qualify", reason="“Scar” ≥ 5 % \u2013 naïve.\r\n照片太少。")
    assert work(case).state == "certified"


@pytest.mark.slow
def test_a_reason_can_be_reworded_until_the_certificate_is_issued(case, client_of):
    report, auditor = case.reports.get(), client_of("auditor")
    address, path = f"{report.get_absolute_url()}reword/", f"reports/{report.id}/reword/"
    assert auditor.get(address).status_code == 409
    decide(case, "qualify", "First words.")
    issue_credentials(username="second", role=Role.AUDITOR)
    assert client_of("second").get(address).status_code == 403
    assert address in auditor.get(report.get_absolute_url()).text
    for reason, said in (("", "is required"), (MEMBER, "must not name"), ("Next.", "reworded")):
        assert said in send(auditor, address, reason=reason).text
    assert Api("auditor").do(path, reason="Third words.")["reason"] == "Third words."

    User.objects.filter(username="auditor").update(is_active=False)
    send(client_of("second"), address, reason="Last words.")
    assert work(case).certificate.content.exceptions == [
        "Last words. (Reworded by another auditor.)"
    ]
    assert send(client_of("second"), address, reason="Too late.").status_code == 409
    entries = Entry.objects.filter(action="audit.reworded")
    assert [entry.actor.username for entry in entries] == ["auditor", "auditor", "second"]
    assert not entries.filter(details__contains="words").exists()
    assert "It read: First words." in client_of("dpo").get(case.get_absolute_url()).text


def test_a_method_s_warnings_come_before_the_decision_in_every_form(case, client_of):
    report, warning, auditor = case.reports.get(), "It guessed a layer.", client_of("auditor")
    report.erasure["warnings"] = [warning]
    report.save()
    address = report.get_absolute_url()
    assert json.loads(auditor.get(f"{address}json/").getvalue())["warnings"] == [warning]
    assert warning in auditor.get(address).text.partition("Make your decision")[0]
    assert warning in auditor.get(f"{address}decide/").text
    assert Api("auditor").all("reports/")[0]["warnings"] == [warning]
    export = exports.grant(actor=user("dpo"), report=report, auditor=user("auditor"), days=1)
    packed = zipfile.ZipFile(io.BytesIO(auditor.post(f"/requests/exports/{export.id}/").getvalue()))
    assert all(warning in packed.read(name).decode() for name in ("README.txt", "report.json"))


def test_an_export_expires(case):
    export = exports.grant(
        actor=user("dpo"), report=case.reports.get(), auditor=user("auditor"), days=1
    )
    AuditExport.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    with pytest.raises(ConflictError, match="expired"):
        exports.download(actor=user("auditor"), export_id=export.id)


def test_drawn_faces_are_hidden_until_an_auditor_asks_and_that_is_logged(case, client_of):
    report, viewings = case.reports.get(), Entry.objects.filter(action="faces.viewed")
    reconstructions.keep(report, {"before": faceless_photo(), "after": faceless_photo()})
    page = client_of("auditor").get(report.get_absolute_url()).text
    assert ("image/png" in page, "Show the faces" in page, viewings.count()) == (False, True, 0)
    assert client_of("dpo").post(report.get_absolute_url()).status_code == 403
    page = client_of("auditor").post(report.get_absolute_url()).text
    assert (page.count("image/png"), viewings.get().actor) == (2, user("auditor"))
