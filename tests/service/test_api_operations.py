"""What the pages do, done by the API."""

import hashlib
import io
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.service.calling import Api, content_of, encoded
from tests.service.steps import do, enrol, filed, photos_of, rescanned, standing, user, work
from tests.support import faceless_photo
from vestige.gallery.vault import Shelf
from vestige.jobs.models import Job
from vestige.ledger.chain import check_export
from vestige.recovery.checkpoints import public_key
from vestige.urls import OPERATIONS
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.steps import STEPS

SOON = (timezone.localdate() + timedelta(9)).isoformat()


def enrolment(identifier, contents, use="enrolled", **more):
    photos = [{"content": encoded(content), "use": use} for content in contents]
    return {"identifier": identifier, "photos": photos, "declared_in": "The door team"} | more


def finished(api, job):
    work()
    return api.get(f"jobs/{job['id']}/").json()


def test_every_step_of_the_pages_has_its_operation():
    paths = {operation.path for operation in OPERATIONS}
    assert {f"api/v1/requests/<uuid:request_id>/{step.name}/" for step in STEPS} <= paths


def test_people_are_enrolled_whole_and_once_and_the_erased_need_consent(gallery):
    api, photos = Api("Doors", ["people:write", "people:read", "jobs:read"]), photos_of("orl-30")
    job = finished(api, api.do("people/", **enrolment("Zoë", [photos[0], faceless_photo()])))
    assert (job["state"], job["error"][:8]) == ("failed", "Photo 2:")
    assert api.post("people/lookup/", {"identifier": "Zoë"}).status_code == 404
    for added, some in ((2, photos[:2]), (1, photos[:3])):
        job = finished(api, api.do("people/", **enrolment("Zoë", some)))
        assert job["outcome"] == f"Photos added: {added}."
    assert len(api.get(f"people/{job['person_id']}/").json()["photos"]) == 3
    assert not Shelf.UPLOADS.owners()

    for body, cause in [
        (enrolment("Bob", [b"no photo"]), "Photo 1: The file is not"),
        (enrolment("Bob", photos[:1], declared_in=""), "Cite"),
        (enrolment("Robert", photos[:1], declared_in="Said by robert"), "must not name"),
        (enrolment("Bob", []) | {"photos": [{"content": "?"}]}, "not in base64"),
    ]:
        assert cause in api.post("people/", body).json()["detail"]

    assert work(do(approve, filed("Zoë"))).state == "certified"
    assert api.post("people/", enrolment("Zoë", photos[:1])).json()["code"] == "erased"
    answer = api.do("exclusions/", identifiers=["Zoë", "orl-22", "x", "ZOE"])
    assert answer == {"excluded": ["Zoë", "ZOE"], "near_misses": ["ZOE"]}
    job = api.do("people/", **enrolment("Zoë", photos[:1], consent="Form 7"))
    assert finished(api, job)["state"] == "done"


@pytest.mark.slow
def test_a_waiting_enrolment_holds_up_that_person_s_erasure_and_no_other(gallery):
    api = Api("engineer")
    job = api.do("people/", **enrolment("orl-21", photos_of("orl-21")[4:5]))
    Job.objects.update(state="running", lease_expires_at=timezone.now() + timedelta(1))
    theirs, other = (work(do(approve, filed(subject))) for subject in ("orl-21", "orl-22"))
    assert (theirs.state, other.state) == ("pending", "certified")
    Job.objects.filter(id=job["id"]).update(state="queued")
    assert "asked to be erased" in finished(api, job)["error"]
    assert rescanned(theirs).state == "certified"


@pytest.mark.slow
def test_an_officer_takes_a_request_through_its_steps(gallery):
    api = Api("dpo")
    path = f"requests/{api.do('requests/', subject='orl-21', agent='A lawyer')['id']}/"

    def now():
        return api.get(path).json()

    assert api.post(f"{path}approve/").status_code == 409
    api.do(f"{path}acknowledge/")
    api.do(f"{path}ask-proof/", reason="A letter of authority.")
    assert "authority" in api.post(f"{path}identity/", {"proof": "document"}).text
    api.do(f"{path}identity/", proof="document", agent_is_authorised=True)
    (officer,) = (one["id"] for one in api.all("colleagues/") if one["role"] == "dpo")
    for assignee in (officer, None):
        api.do(f"{path}assign/", assignee=assignee)
        assert now()["assignee_id"] == assignee
    api.do(f"{path}extend/", reason="It is complex.")
    api.do(f"notices/{api.all(f'{path}notices/')[-1]['id']}/sent/")
    api.do(f"{path}restrict/")
    api.do(f"{path}hold/", ground="claims", until=SOON, reason="A suit.")
    assert [now()[name] for name in ("is_extended", "is_restricted", "hold_until")] == [
        True,
        True,
        SOON,
    ]
    api.do(f"{path}lift-hold/")
    api.do(f"{path}comment/", text="All is well.")
    assert api.get(f"{path}timeline/").json()["results"][-1]["note"] == "All is well."
    api.do(f"{path}photos/", photos=[encoded(photos_of("orl-21")[9])])
    api.do(f"{path}attach/", name="letter.txt", content=encoded(b"A letter"))
    (file,) = api.all(f"{path}attachments/")
    assert content_of(api.get(f"{path}attachments/{file['id']}/")) == b"A letter"

    twin = enrol("twin", photos_of("orl-21")[3:6])
    (match,) = api.all(f"{path}look-alikes/")
    assert (match["identifier"], match["verdict"]) == ("twin", None)
    assert len(api.do(f"{path}look-alikes/{twin.id}/faces/")["theirs"]) == 3
    api.do(f"{path}look-alikes/{twin.id}/decide/", verdict="same_person")
    api.do(f"{path}task/", system="Archive")
    assert [task["identifiers"] for task in api.all("tasks/", state="paused")] == [[]]
    api.do(f"{path}same-face/")
    assert api.get(f"{path}plan/").json()["plan"]["erasures"] == []
    api.do(f"{path}approve/")
    work()
    assert "Archive" in now()["pending"]["remains"]
    (task,) = api.all("tasks/", state="due")
    assert task["identifiers"] == ["orl-21", "twin"]
    api.do(f"tasks/{task['id']}/confirm/", outcome="nothing", identifiers=task["identifiers"])
    api.do(f"{path}retry/")
    work()
    api.do(f"{path}revoke/", ground="error", reason="A test.")
    assert api.get(f"certificates/{now()['certificate_id']}/").json()["revocation"] == "error"
    assert api.get("figures/").json()["tables"]["Certificates"] == {"Revoked": 1}
    assert api.do("ledger/check/")["is_whole"]
    assert check_export(content_of(api.post("ledger/export/")).decode().splitlines(), public_key())


@pytest.mark.slow
def test_an_auditor_reviews_and_a_fleet_confirms(case):
    dpo, auditor, engineer = Api("dpo"), Api("auditor"), Api("engineer")
    (model,) = engineer.all("models/")
    fleet = engineer.do("deployments/", name="Doors", kind="fleet", version_id=model["live"]["id"])
    (report,) = auditor.all("reports/", awaits_review="true")
    path = f"reports/{report['id']}/"
    assert auditor.get(path).json()["content"] == case.reports.get().body
    assert auditor.do(f"{path}faces/") == {"before": None, "after": None, "grids": {}}
    export = f"exports/{dpo.do(f'{path}exports/', auditor=user('auditor').pk)['id']}/"
    archive = zipfile.ZipFile(io.BytesIO(content_of(auditor.post(f"{export}download/"))))
    assert "people.csv" in archive.namelist()
    auditor.do(f"{export}deleted/")
    auditor.do(f"{path}review/", decision="qualify", reason="The link is cut.")
    assert (work(case).state, auditor.all("reports/", awaits_review="true")) == ("pending", [])

    assert engineer.get(f"deployments/{fleet['id']}/").json()["is_behind"]
    new, old = engineer.all(f"models/{model['id']}/versions/")
    assert engineer.post(f"versions/{old['id']}/roll-back/").status_code == 409
    sha256 = hashlib.sha256(
        content_of(engineer.post(f"versions/{new['id']}/download/"))
    ).hexdigest()
    engineer.do(f"deployments/{fleet['id']}/confirm/", sha256=sha256, old_is_deleted=True)
    assert rescanned(case).certificate.opinion == dpo.all("certificates/")[0]["opinion"]
    unsigned = {"pdf": encoded(case.certificate.read())}
    assert auditor.post(f"certificates/{case.id}/countersign/", unsigned).status_code == 403


@pytest.mark.thorough
def test_an_engineer_registers_imports_declares_and_admits(blank, pretrained, tuned):
    api = Api("engineer")
    given = {"name": "Gate", "search": "1:1", "file": api.upload(pretrained.content)}
    assert finished(api, api.do("models/", **given))["state"] == "done"
    assert "file: The upload is incomplete" in api.post("models/", given | {"name": "B"}).text
    (model,) = api.all("models/")
    path = f"models/{model['id']}/"

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for person in ("orl-01", "orl-30"):
            packed.writestr(f"{person}/1.png", photos_of(person)[0])
    job = api.do("imports/archive/", file=api.upload(archive.getvalue()))
    assert finished(api, job)["outcome"] == "People: 2 enrolled."
    manifest, cited = b"person\norl-01\n", {"declared_in": "Run 7"}
    api.do("models/check-manifest/", manifest=api.upload(manifest))
    api.do(f"{path}declare/", manifest=api.upload(manifest), **cited)
    standings = {p["identifier"]: standing(p["identifier"]).status for p in api.all("people/")}
    assert standings == {"orl-01": "trained", "orl-30": "unknown"}
    api.do(f"versions/{model['live']['id']}/hold/", until=SOON)

    files = {"file": api.upload(tuned.content), "base": api.upload(pretrained.content)}
    job = api.do(f"{path}versions/", **files, saw_nobody=True, **cited)
    assert finished(api, job)["outcome"] == "Version 2 is admitted, and live."
    assert finished(api, api.do(f"versions/{model['live']['id']}/roll-back/"))["state"] == "done"
    assert api.get(path).json()["live"]["sha256"] == pretrained.sha256
    assert api.delete(f"uploads/{api.upload(b'unused')}/").status_code == 204
    assert not Shelf.UPLOADS.owners()
