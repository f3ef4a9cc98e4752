"""The server does what its document says, whatever it is sent."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from drf_spectacular.validation import validate_schema

from tests.service.calling import Api, serving
from tests.service.fakes import Peer
from tests.service.steps import do, filed, unverified, user, work
from vestige.accounts.models import scopes_of
from vestige.cases.case_file import Details
from vestige.gallery.models import Person
from vestige.urls import OPERATIONS
from vestige.workflow.access import allowed_hosts
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.review import exports
from vestige.workflow.casework.systems import tasks

pytestmark = [pytest.mark.slow, pytest.mark.database]

# More find more: EXAMPLES=200 make test-slow ARGS=tests/service/test_openapi.py
EXAMPLES = os.environ.get("EXAMPLES", "10")
# A call of the right shape can still be refused for what it says, with 422. OpenDSR has only 400.
SETTINGS = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "403", "404", "409", "422"]

[[operations]]
include-tag = "OpenDSR"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "404"]
"""


def test_the_document_is_valid_and_has_every_operation(blank, client_of):
    validate_schema(document := client_of(None).get("/api/v1/openapi.json").json())
    described = [one["operationId"] for item in document["paths"].values() for one in item.values()]
    assert sorted(described) == sorted(one.id for one in OPERATIONS if one.routes.tag)


def real_ids(case, dpo, engineer, peer):
    """So that calls get past 404. Each kind of path takes several in turn."""
    certified = work(do(approval.approve, filed("orl-39")))
    pending = work(do(approval.approve, do(tasks.add, filed("orl-40"), system="Archive")))
    new = unverified("orl-07", details=Details(name="Zoë", email="zoe@example.org"))
    attachments.attach(actor=user("dpo"), case_id=new.id, file=ContentFile(b"A letter", "a"))
    report, live = case.reports.get(), case.model.live
    export = exports.grant(actor=user("dpo"), report=report, auditor=user("auditor"), days=1)
    allowed_hosts.allow(actor=None, address=peer.url)
    webhook = dpo.do("webhooks/", url=peer.url)["id"]
    fleet = dpo.do("deployments/", name="Fleet", kind="fleet", version_id=str(live.id))
    return {
        "request_id": [new.id, filed("orl-08").id, pending.id, certified.id, case.id],
        "certificate_id": [certified.id],
        "person_id": [Person.objects.first().id],
        "task_id": [pending.tasks.get().id],
        "job_id": [case.jobs.last().id],
        "notice_id": [new.notices.get().id],
        "report_id": [report.id],
        "export_id": [export.id],
        "model_id": [live.model_id],
        "version_id": [live.id],
        "deployment_id": [fleet["id"]],
        "webhook_id": [webhook],
        "delivery_id": [dpo.do(f"webhooks/{webhook}/test/")["id"]],
        "upload_id": [engineer.do("uploads/", size=1)["id"]],
    }


def test_schemathesis_finds_no_server_error_and_no_departure(case, audited, tmp_path):
    apis = {role: Api(role, calls_a_minute=10**6) for role in ("dpo", "engineer", "auditor")}
    apis |= {"admin": Api("admin", calls_a_minute=10**6)}
    # A key with no other scope would be revoked once the deployment was given a new one.
    apis |= {"system": Api("Fleet", ["release", "events"], calls_a_minute=10**6)}
    keys = {
        operation.id: next(a.secret for r, a in apis.items() if operation.scope in scopes_of(r))
        for operation in OPERATIONS
        if operation.scope
    }
    # No worker runs, so nothing is sent to whatever address it invents.
    with Peer() as peer, serving(audited) as address:
        ids = real_ids(case, apis["dpo"], apis["engineer"], peer)
        (tmp_path / "given.json").write_text(json.dumps({"keys": keys, "ids": ids}, default=str))
        (tmp_path / "schemathesis.toml").write_text(SETTINGS)
        hooks = Path(__file__).with_name("schemathesis_hooks.py")
        run = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", "--checks=all"),
                *(f"{address}/api/v1/openapi.json", f"--max-examples={EXAMPLES}", "--no-shrink"),
                *("--generation-deterministic", "--suppress-health-check=all", "--no-color"),
                *("--request-timeout=600", "--max-redirects=0", "--continue-on-failure"),
            ],
            env=os.environ | {"SCHEMATHESIS_HOOKS": str(hooks), "no_proxy": "*"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    print(run.stdout, run.stderr, file=sys.stderr)
    assert run.returncode == 0
    # It is no use if its calls are all turned away at the door.
    assert len(set((tmp_path / "succeeded").read_text().split())) > len(OPERATIONS) / 3
