"""Other systems against a running server and worker. Staff only approve and review."""

import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.service import fakes, openapi_client
from tests.service.calling import serving
from tests.service.installations import wait_until
from tests.service.steps import MEMBER, photos_of, send, user
from tests.support import program
from unlearning.face.orl import orl_photos
from vestige.cases.models import Case
from vestige.certificates.verifying import verify_certificate
from vestige.events.models import Delivery
from vestige.gallery import vectors
from vestige.gallery.vault import Vault
from vestige.workflow.access import allowed_hosts, systems
from vestige.workflow.casework.arrival.filing import find_person

pytestmark = pytest.mark.slow


def when(state, is_running):
    waiting = Case.objects.filter(state=state)
    wait_until(lambda: waiting.exists() or not is_running())
    return waiting.first()


@pytest.mark.thorough
def test_a_client_of_the_document_alone_goes_from_enrolment_to_certificate(
    enrolled, client_of, tmp_path
):
    # The model has learnt from them, and the client is to enrol them.
    person = find_person(MEMBER)
    with vectors.open_store() as store:
        vectors.forget(store, person.id)
        store.scrub()
    Vault(person.id).destroy()
    person.delete()
    photos = [(p.content, p.use.value) for p in orl_photos() if p.person == MEMBER]
    key, own_records = enrolled.run("key", "issue", "Doors").stdout.strip(), {MEMBER, "other"}

    with (
        (tmp_path / "log").open("w") as log,
        fakes.Receiver(failures=2) as receiver,
        fakes.Answering() as lockers,
        ThreadPoolExecutor(1) as pool,
        serving(enrolled, log=log) as address,
        enrolled.running("worker", log=log),
    ):
        for peer in (receiver, lockers):
            allowed_hosts.allow(actor=user("admin"), address=peer.url)
        given = {"way": "signed_call", "address": lockers.url, "secret": lockers.SECRET}
        systems.connect(actor=user("admin"), name="Lockers", **given)
        lockers.add(MEMBER, 2)
        lockers.trouble = 503

        call = openapi_client.Client(f"{address}/api/v1/openapi.json", key)
        before = call("list_events")["next_after"]
        client = pool.submit(
            openapi_client.enrol_and_erase, call, receiver, MEMBER, photos, own_records
        )
        if case := when("received", lambda: not client.done()):
            send(client_of("dpo"), f"/requests/{case.id}/approve/", method="relocate")
        if case := when("in_review", lambda: not client.done()):
            review = f"{case.reports.get().get_absolute_url()}decide/"
            send(client_of("auditor"), review, decision="qualify", reason="The link is cut.")
        if when("pending", lambda: not client.done()):
            lockers.trouble = None
            case.tasks.filter(done_at=None).update(next_try_at=case.filed_at)
        status, pdf, root = client.result()
        wait_until(lambda: not Delivery.objects.filter(state="waiting").exists())
        happened = call("list_events", after=before)["results"]

    statement = verify_certificate(pdf, trust=root).statement
    assert (hashlib.sha256(pdf).hexdigest(), status["revoked_at"]) == (status["sha256"], None)
    assert statement.findings["unlinked"].result == "pass"
    assert [(s.name, s.confirmed_by) for s in statement.outside_systems] == [
        *(("Doors", "itself"), ("Lockers", "signed_call"))
    ]
    assert (own_records, lockers.records) == ({"other"}, {})

    assert sorted(receiver.events, key=lambda event: event["sequence"]) == happened
    assert (set(receiver.tries.values()), receiver.forged) == ({3}, 0)
    assert {event["type"] for event in happened} == {
        *("person.enrolled", "job.done", "request.filed", "request.verified", "request.approved"),
        *("request.templates_deleted", "task.due", "task.done", "report.created"),
        *("report.reviewed", "model.released", "request.pending", "certificate.issued"),
    }
    for event in happened:
        call.check_event(event)
    assert not re.search(f"{MEMBER}|vst_|whsec_|Traceback", (tmp_path / "log").read_text())


def test_the_manual_s_curl_example_runs(gallery, client_of, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "integrating.md").read_text()
    example = manual.split("## From enrolment to certificate")[1].split("\n## ")[0]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", example, re.DOTALL))
    (tmp_path / "face.jpg").write_bytes(photos_of("orl-30")[0])
    folders = [Path(path).parent for path in (sys.executable, program("curl"), program("jq"))]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    with serving(gallery) as address, gallery.running("worker"):
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8000", address)],
            env=gallery.environment | {"PATH": path, "no_proxy": "*"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            if case := when("received", lambda: shell.poll() is None):
                send(client_of("dpo"), f"/requests/{case.id}/approve/")
            said = shell.communicate(timeout=900)[0]
        finally:
            shell.kill()
    assert (shell.returncode, "unqualified" in said) == (0, True), said
    assert (tmp_path / "certificate.pdf").read_bytes() == case.certificate.read()
