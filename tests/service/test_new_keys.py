"""A model's new key, on dlib's real network: our templates, other systems', crashes and backups."""

import io
import json
import pkgutil
import re
import shlex
import zipfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from django.conf import settings
from django.db import transaction
from pypdf import PdfReader

from tests.service.calling import Api, content_of
from tests.service.installations import new_machine
from tests.service.steps import (
    MEMBER,
    OTHER_MEMBER,
    approved,
    decide,
    do,
    enrol,
    filed,
    photos_of,
    rescanned,
    send,
    user,
    work,
)
from unlearning.face.keys import key_file
from unlearning.face.orl_testbed import TRAINING
from unlearning.files import sha256_of
from unlearning.progress import silent
from vestige.cases.discovery import discover
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.gallery import descriptions, model_keys, vectors
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.kinds import recogniser_export
from vestige.kinds.loading import open_version
from vestige.organisation.models import OutsideSystem
from vestige.recovery import backups
from vestige.registry.models import RegisteredModel
from vestige.workflow import restores
from vestige.workflow.casework.planning import retries
from vestige.workflow.casework.review import exports
from vestige.workflow.casework.systems import tasks
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry import deployments, new_keys
from vestige.workflow.registry.registration import keep_base

pytestmark = pytest.mark.real


def model():
    return RegisteredModel.objects.get()


def templates():
    with vectors.open_store() as store:
        entries = store.fetch(vectors.templates_collection(model().id))
    return np.array([entry.vector for entry in sorted(entries, key=lambda entry: entry.person)])


def from_photos():
    """What the live version makes of everybody now."""
    opened = open_version(model().live)
    people = sorted(Person.objects.filter(state="enrolled"), key=str)
    faces = (read_faces(person.photos.all(), opened.aligner()) for person in people)
    return np.array([opened.embed(np.stack([f.crop for f in own])).mean(axis=0) for own in faces])


def renewed():
    job = new_keys.request(actor=user("engineer"), model=model())
    work()
    job.refresh_from_db()
    return job


def any_file_holds(needle):
    files = (path for folder in settings.HOME.folders for path in folder.rglob("*"))
    return any(needle in path.read_bytes() for path in files if path.is_file())


@pytest.mark.slow
def test_templates_are_migrated_without_photos_and_the_key_then_goes(gallery, monkeypatch):
    old = templates()
    with monkeypatch.context() as patch:
        patch.setattr("unlearning.face.people.decode_photo", None)
        assert renewed().outcome == "Version 2 is live, with a new key."
    new = templates()
    np.testing.assert_allclose(new, from_photos(), atol=1e-5)
    np.testing.assert_allclose(new @ new.T, old @ old.T, atol=1e-5)
    assert np.linalg.norm(new - old, axis=1).min() > 1
    assert not any_file_holds(old[0].tobytes()[:64])
    assert model_keys.read(model().id, 1) is None
    assert model().live.key_destroyed_at

    enrol("again", photos_of("orl-21")[3:6])
    assert [c.person.pseudonym for c in discover(filed("again")).candidates] == [
        filed("orl-21").pseudonym
    ]


@pytest.mark.slow
def test_the_key_waits_for_each_system_in_the_order_of_keys(gallery, client_of):
    OutsideSystem.objects.create(name="Lockers")
    given = {"actor": user("engineer"), "version": model().live, "kind": "device"}
    deployments.record(name="Door", holds_templates=True, **given)
    deployments.record(name="Camera", **given)
    theirs, api = templates(), Api("engineer")
    renewed()
    api.do(f"models/{model().id}/new-key/")
    work()
    second, first = api.all(f"models/{model().id}/versions/")[:2]
    assert first["key_waits_for"] == ["Door", "Lockers"]
    assert "The key of version 3 is not yet destroyed" in (
        client_of("engineer").get(model().get_absolute_url()).text
    )

    keys = [content_of(api.post(f"versions/{each['id']}/key/")) for each in (first, second)]
    one, other = (np.load(io.BytesIO(key)) for key in keys)
    np.testing.assert_allclose(theirs @ one @ other, templates(), atol=1e-5)
    assert Api("viewer").post(f"versions/{first['id']}/key/").status_code == 403

    done = {"system": "Door", "outcome": "migrated", "key_is_deleted": True}
    address = f"versions/{first['id']}/key/confirm/"
    assert "earlier key" in api.post(f"versions/{second['id']}/key/confirm/", done).text
    assert api.post(address, done | {"key_is_deleted": False}).status_code == 422
    assert api.post(address, done | {"system": "Camera"}).status_code == 409
    api.do(address, **done)
    assert any_file_holds(keys[0][-64:])
    page = f"/models/versions/{first['id']}/key/confirm/"
    send(client_of("engineer"), page, **done | {"system": "Lockers", "outcome": "no_templates"})
    assert [any_file_holds(key[-64:]) for key in keys] == [False, True]
    assert api.post(f"versions/{first['id']}/key/").status_code == 409


class Killed(BaseException):
    pass


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("target", "calls"),
    [
        ("vestige.gallery.model_keys.keep_for_candidate", 1),
        ("vestige.recovery.journal.shard_copies", 1),
        ("vestige.gallery.model_keys.put_in_force", 1),
        ("vestige.gallery.descriptions.keep", 5),
        ("vestige.gallery.descriptions.index", 3),
        ("vestige.gallery.model_keys.destroy", 1),
    ],
)
def test_a_crash_never_leaves_templates_under_two_keys(gallery, target, calls):
    original, made, old = pkgutil.resolve_name(target), [], templates()

    def last_act(*arguments):
        made.append(original(*arguments))
        if len(made) == calls:
            raise Killed

    with mock.patch(target, last_act), pytest.raises(Killed):
        renewed()
    held = [descriptions.of_person(p.id) for p in sorted(Person.objects.all(), key=str)]
    read = np.array([descriptions.templates(own)[model().id] for own in held])
    np.testing.assert_allclose(read @ read.T, old @ old.T, atol=1e-5)
    for stored in templates():
        assert np.abs(read - stored).max(axis=1).min() < 1e-5
    if model().is_reindexing:
        with pytest.raises(ConflictError, match="just been replaced"):
            enrol("orl-30", photos_of("orl-30")[:1])

    Job.objects.filter(kind=Job.Kind.REKEY).update(state=Job.State.QUEUED)
    work()
    assert (model().live.number, model().is_reindexing) == (2, False)
    np.testing.assert_allclose(templates(), from_photos(), atol=1e-5)
    assert not any(path.read_bytes() for path in settings.HOME.keys.glob("model-keys/*/*"))


@pytest.mark.thorough
def test_a_backup_from_before_a_key_brings_no_old_template_back(gallery, tmp_path):
    backups.back_up(backup := tmp_path / "backup.zip", silent)
    renewed()
    with new_machine(gallery, tmp_path / "new"):
        (warning,) = restores.restore(backup, silent).warnings
        assert ("vestige reindex" in warning, len(templates())) == (True, 0)
        reindex([model()], silent)
        np.testing.assert_allclose(templates(), from_photos(), atol=1e-5)


@pytest.mark.thorough
def test_an_erasure_with_a_new_key_is_pending_until_that_is_destroyed(
    enrolled, untrained, trained, client_of, tmp_path
):
    """By retraining, which an outside auditor repeats from the export."""
    with transaction.atomic():
        keep_base(model(), untrained, trained)
    RegisteredModel.objects.update(renews_key=True)
    OutsideSystem.objects.create(name="Lockers")
    door = deployments.record(
        actor=user("engineer"), version=model().live, name="Door", kind="device"
    )
    case = work(approved(method="retrain", settings=TRAINING | {"epochs": 1}))
    report = case.reports.get()
    zipfile.ZipFile(io.BytesIO(b"".join(exports.archive(report)))).extractall(tmp_path / "export")
    readme = (tmp_path / "export" / "README.txt").read_text()
    (command,) = re.findall("^vestige erase .*", readme, re.MULTILINE)
    with chdir(tmp_path / "export"):
        assert main(shlex.split(command)[1:]) == 0
        assert sha256_of(Path("again.dat")) == report.erasure["recipe"]["trained_sha256"]
        key = np.load("key.npy")

    waiting = work(approved(OTHER_MEMBER))
    sealed = np.array(json.loads(waiting.vault.read(vectors.templates_collection(model().id))))
    assert "will differ all the same" in recogniser_export.note(report)
    do(retries.cancel, waiting)
    decide(case, "accept")
    done = {"outcome": "erased", "identifiers": [MEMBER]}
    tasks.complete(actor=user("dpo"), task_id=case.tasks.get().id, **done)
    assert work(case).state == "pending"
    assert "has a new key" in case.notices.get(kind="new_model").letter.body
    deployments.retire(actor=user("engineer"), deployment=door, is_deleted=True)
    assert "version 2, for Lockers" in case.stores_finding["summary"]
    assert "Confirm that Lockers has migrated" in (
        client_of("engineer").get(case.get_absolute_url()).text
    )
    now = json.loads(waiting.vault.read(vectors.templates_collection(model().id)))
    np.testing.assert_allclose(now, sealed @ key, atol=1e-5)

    given = {"system": "Lockers", "outcome": "migrated", "key_is_deleted": True}
    new_keys.confirm(actor=user("engineer"), version=model().live, **given)
    statement = rescanned(case).certificate.content
    assert (statement.opinion, statement.findings["revoked"].result) == ("unqualified", "pass")
    assert not any_file_holds(key_file(key)[-64:])
    page_one = " ".join(PdfReader(case.certificate.path).pages[0].extract_text().split())
    for words in ("the model's new key", "any other face model", "is held."):
        assert words in page_one
