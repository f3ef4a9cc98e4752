"""What each release stored opens, whole. Never remake its folder to get a pass."""

import hashlib
import json
import zipfile
from pathlib import Path
from uuid import UUID

import pytest
from django.test import Client

from tests.service.calling import Api
from tests.service.installations import SERVER, Installation
from tests.service.steps import decide, do, filed, rescanned, unlike_anybody, work
from unlearning.progress import silent
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.holders import Holders
from vestige.cases.models import Case
from vestige.certificates.doubts import doubts, standing_of
from vestige.certificates.models import Certificate
from vestige.certificates.verifying import verify_certificate
from vestige.gallery.vault import Vault
from vestige.ledger.actions import Action
from vestige.ledger.chain import check_export
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints
from vestige.registry.models import RegisteredModel
from vestige.reviews.models import AuditReport
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.systems import tasks
from vestige.workflow.registry.generators import unpacked
from vestige.workflow.restores import restore

each_release = pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])
# What that release never asked about.
UNASKED = {"0.1.0": [tasks.CHECKPOINTS, tasks.TRAINING_PHOTOS], "0.2.0": [tasks.CHECKPOINTS]}


@pytest.fixture
def kept(version):
    return Path(__file__).parents[1] / "releases" / version


@pytest.fixture
def contents(kept):
    return json.loads((kept / "contents.json").read_text())


@each_release
def test_its_certificate_and_exported_ledger_verify(kept, contents):
    pdf, trust = ((kept / name).read_bytes() for name in ("certificate.pdf", "root.pem"))
    statement = verify_certificate(pdf, trust=trust).statement
    assert str(statement.request_id) == contents["requests"]["drawn-1"][0]
    lines = (kept / "ledger.jsonl").read_text().splitlines()
    assert check_export(lines, statement.ledger_key).sequence > statement.ledger_sequence


@each_release
@pytest.mark.slow
@pytest.mark.database
@pytest.mark.parametrize("way", ["home", "backup"])
def test_its_installation_opens_and_goes_on(version, kept, contents, way, tmp_path, client_of):
    with zipfile.ZipFile(kept / "home.zip") as archive:
        wanted = [name for name in archive.namelist() if way == "home" or name.startswith("keys/")]
        archive.extractall(tmp_path / "home", wanted)
    with Installation(tmp_path) as installation:
        if way == "home":
            ran = installation.run("move-to-postgres" if SERVER else "migrate")
            assert ran.returncode == 0, ran.stderr
        with installation.active():
            if way == "backup":
                assert restore(kept / "backup.zip", silent).warnings == []
                work()  # An erasure that was not yet released starts over.
            check_whole(contents, client_of("dpo"), reports=3 if way == "backup" else 2)
            waiting = Case.objects.get(state="in_review")
            if way == "home":
                decide(waiting, "again")
                assert work(waiting).reports.last().run == 2
            decide(waiting, "qualify")
            work(waiting)
            confirm(waiting, UNASKED.get(version, ()))
            assert waiting.state == "certified"
            (erased,) = waiting.certificate.content.erased_models
            assert (erased.photos_used is None) == (way == "home" and version in UNASKED)
            for certificate in Certificate.objects.all():
                verified = verify_certificate(
                    certificate.read(), trust=(kept / "root.pem").read_bytes()
                )
                assert verified.statement == certificate.content
                assert doubts(certificate) == []
                is_adjusted = bool(certificate.content.erasures)
                page = client_of("").get(f"/verify/{certificate.case_id}/").text
                assert ("The model was adjusted" in page) == is_adjusted
            assert {m.default_method for m in RegisteredModel.objects.all()} == {"untrain"}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.3.0"])
def test_its_model_in_shards_erases_the_next_person(kept, tmp_path):
    with zipfile.ZipFile(kept / "home-in-shards.zip") as archive:
        archive.extractall(tmp_path / "home")
    with Installation(tmp_path) as installation:
        ran = installation.run("move-to-postgres" if SERVER else "migrate")
        assert ran.returncode == 0, ran.stderr
        with installation.active():
            earlier = Certificate.objects.get()
            case = work(do(approval.approve, unlike_anybody(filed("drawn-2"))))
            decide(case, "qualify")
            (erased,) = work(case).certificate.content.erased_models
            assert erased.method == "exact"
            assert erased.before_sha256 == earlier.content.erased_model.after_sha256
            assert (doubts(earlier), standing_of(earlier).outcome.grade) == ([], "exact")


def confirm(case, systems):
    for system in systems:
        assert case.state == "pending"
        task = case.tasks.get(system=system)
        Api("dpo").do(
            f"tasks/{task.id}/confirm/", outcome="erased", identifiers=tasks.identifiers_of(case)
        )
        rescanned(case)


def check_whole(contents, officer, reports):
    assert (checkpoints.public_key(), checkpoints.check()[0] > 0) == (contents["ledger_key"], True)
    assert set(Entry.objects.values_list("action", flat=True)) <= set(Action)
    for person, hashes in contents["photos"].items():
        record = find_person(person)
        stored = (Vault(record.id).read(photo.vault_name) for photo in record.photos.all())
        assert sorted(hashlib.sha256(photo).hexdigest() for photo in stored) == hashes
    for case in Case.objects.exclude(model=None).filter(state="in_review"):
        assert Holders(case).may_hold(case.model.live.sha256)
    for case_id, concept in contents.get("briefs", {}).items():
        generator = RegisteredModel.objects.generators().get()
        assert ConceptRequest.read(UUID(case_id), generator.id).concept == concept
        with unpacked(generator.live.path) as opened:
            assert opened.family.name == generator.profile["family"]
    system = Client(
        SERVER_NAME="localhost", headers={"Authorization": f"Bearer {contents['api_key']}"}
    )
    for person, (case_id, state) in contents["requests"].items():
        assert system.get(f"/api/v1/requests/{case_id}/").json()["state"] == state
        case = Case.objects.get(id=case_id)
        assert person in officer.get(case.get_absolute_url()).text
    pages = [officer.get(report.get_absolute_url()) for report in AuditReport.objects.all()]
    assert [page.status_code for page in pages] == [200] * reports
