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

from tests.service.steps import (
    MEMBER,
    STRANGER,
    approved,
    decide,
    do,
    photos_of,
    rescanned,
    user,
    work,
)
from tests.support import faceless_photo, opened, saved
from vestige.accounts.duties import Role
from vestige.accounts.models import User
from vestige.accounts.services import issue_credentials
from vestige.cases import attachments
from vestige.cases.audit_inputs import Used
from vestige.cases.services import retry
from vestige.dashboard.listing import waiting_for
from vestige.errors import ConflictError, NotAllowedError
from vestige.ledger.models import Entry
from vestige.reviews import exports, reconstructions, services
from vestige.reviews.models import AuditExport, AuditReport

pytestmark = pytest.mark.slow


def test_whoever_ran_an_erasure_does_not_review_it_in_a_new_role(case):
    type(case).objects.update(has_failed=True, state="auditing")
    do(retry, case, by="engineer")
    type(case).objects.update(state="in_review")
    User.objects.filter(username="engineer").update(role="auditor")
    with pytest.raises(NotAllowedError, match="approved or ran"):
        decide(case, "qualify", by="engineer")
    assert (list(waiting_for(user("engineer"))), list(waiting_for(user("auditor")))) == ([], [case])


def test_an_audit_runs_again_on_the_same_model_and_takes_no_strangers_photo(case):
    first = case.reports.get()
    copy = saved(opened(photos_of(MEMBER)[0]), "JPEG")
    do(attachments.add_photos, case, photos=[copy, photos_of(STRANGER)[0], faceless_photo()])
    decide(case, "again", "The person has sent photos.")
    second = work(case).reports.last()
    assert (second.candidate, second.run, case.state) == (first.candidate, 2, "in_review")
    assert len(Used.read(case, 1).supplied) == 1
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
