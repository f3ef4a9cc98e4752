"""Deployments, held weights, rolling back, and admitting a freshly trained model."""

import io
import zipfile
from datetime import timedelta

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import override_settings
from django.utils import timezone

from tests.service.installations import new_machine
from tests.service.steps import (
    MEMBER,
    approved,
    decide,
    do,
    enrol,
    filed,
    listing,
    photos_of,
    rescanned,
    send,
    standing,
    user,
    work,
)
from tests.support import faceless_photo
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.progress import silent
from vestige.cases.models import Case
from vestige.certificates.doubts import doubts
from vestige.cli.main import main
from vestige.core.errors import ConflictError, ErasedError
from vestige.gallery.vault import Shelf
from vestige.gallery.vectors import open_store, templates_collection
from vestige.intake import uploads
from vestige.jobs.models import Job
from vestige.organisation.models import OutsideSystem
from vestige.recovery.backups import back_up
from vestige.registry.memberships import of_everybody
from vestige.registry.models import Deployment, RegisteredModel
from vestige.registry.services import read_base
from vestige.workflow.access.systems import add as add_system
from vestige.workflow.admitting import admit
from vestige.workflow.casework.delivery import deliver_due
from vestige.workflow.casework.endings.after_issue import revoke
from vestige.workflow.casework.handling import correspondence, holds, restrictions
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.registry import deployments, versions
from vestige.workflow.registry.declarations import declare
from vestige.workflow.registry.registration import register_model
from vestige.workflow.restores import restore


def deploy(name, version, **given):
    return deployments.record(
        actor=user("engineer"), version=version, name=name, **{"kind": "device"} | given
    )


def confirm(deployment, sha256, **given):
    deployments.confirm(
        actor=user("engineer"),
        deployment=deployment,
        sha256=sha256,
        **{"old_is_deleted": True} | given,
    )


def hold(version, days=3):
    versions.hold(actor=user("dpo"), version=version, until=timezone.localdate() + timedelta(days))


def templates():
    entries = open_store().fetch(templates_collection(RegisteredModel.objects.get().id))
    return np.array([entry.vector for entry in sorted(entries, key=lambda entry: entry.person)])


@pytest.mark.slow
def test_each_deployment_must_confirm_the_new_hash_and_the_deletion(case, mailbox, client_of):
    old, new = case.model.live, case.reports.get().candidate
    doors = deploy("Doors", old, contact="doors@example.org")
    build, partner = deploy("Phones", old, kind="build", sha256="a" * 64), deploy("Partner", old)
    decide(case, "qualify")
    assert (work(case).state, "Doors, Partner, Phones" in case.stores_finding["summary"]) == (
        "pending",
        True,
    )
    assert "Confirm what" in client_of("dpo").get(case.get_absolute_url()).text
    assert case.reference in client_of("engineer").get("/").text
    deliver_due()
    (told,) = mailbox.to("doors@example.org")
    assert (new.sha256 in told, MEMBER in told, case.reference in told) == (True, False, False)

    for deployment, sha256, given, cause in (
        (doors, old.sha256, {}, "had already"),
        (doors, "b" * 64, {}, "No released version"),
        (doors, new.sha256, {"old_is_deleted": False}, "deleted"),
        (build, "a" * 64, {"built_from": new.sha256}, "Build it again"),
    ):
        with pytest.raises(InputError, match=cause):
            confirm(deployment, sha256, **given)
    confirm(doors, f"{new.sha256.upper()}  model.dat")
    confirm(build, "c" * 64, built_from=new.sha256)
    with pytest.raises(ConflictError, match="may hold the person"):
        confirm(doors, old.sha256)
    assert rescanned(case).state == "pending"
    deployments.retire(actor=user("dpo"), deployment=partner, is_deleted=True)
    copies = rescanned(case).certificate.content.deployments
    assert [(copy.name, copy.sha256) for copy in copies] == [
        ("Doors", new.sha256),
        ("Phones", "c" * 64),
    ]

    page = client_of("viewer").get(case.model.get_absolute_url()).text
    assert (f">{case.reference}</a>" in page, "Received by Doors, Phones." in page) == (True, True)
    do(correspondence.name_recipients, case)
    assert "- Doors\n- Partner\n- Phones" in case.notices.last().letter.body
    deploy("Forgotten", old)
    assert "came to light" in doubts(case.certificate)[0]


def test_a_copy_recorded_after_the_last_scan_still_stops_the_certificate(case):
    old = case.model.live
    decide(case, "qualify")
    with override_settings(SIGNING_KEY="missing.p12"):
        assert work(case).stores_finding["result"] == "pass"
    late = deploy("Forgotten", old)
    assert "Forgotten has come to be on record" in work(do(retries.retry, case)).jobs.last().error
    confirm(late, case.model.live.sha256)
    assert work(do(retries.retry, case)).state == "certified"


@pytest.mark.slow
def test_held_weights_keep_it_pending_and_nothing_brings_them_back(
    case, on_day, trained, untrained
):
    hold(old := case.model.live)
    decide(case, "qualify")
    assert (work(case).state, case.pending_until) == (
        "pending",
        timezone.localdate() + timedelta(4),
    )
    with pytest.raises(ConflictError, match="may hold the person"):
        versions.roll_back(actor=user("engineer"), version=old)
    for days, is_held in ((3, True), (4, False)):
        on_day(days)
        assert (rescanned(case).state == "pending", old.path.exists()) == (is_held, is_held)

    declared = {"handed": listing(is_complete=True)}
    with pytest.raises(ConflictError, match="may hold the person"):
        register_model(name="copy", opened=trained, sample=[], **declared)
    with pytest.raises(ConflictError, match="not a freshly trained"):
        admit(case.model, opened=trained, **declared)
    with pytest.raises(ConflictError, match="may hold the person"):
        admit(case.model, opened=untrained, base=trained, **declared)
    with pytest.raises(ConflictError, match="may have learnt"):
        register_model(name="other", opened=untrained, base=trained, sample=[], **declared)
    admit(case.model, opened=untrained, **declared)
    assert "may be back" in doubts(case.certificate)[0]


def test_a_device_with_templates_gets_a_task_though_no_model_changes(gallery):
    deploy("Doors", RegisteredModel.objects.get().live, holds_templates=True)
    case = work(approved("orl-21"))
    assert (case.state, case.tasks.get().system) == ("pending", "Doors")


@pytest.mark.thorough
@pytest.mark.real
def test_a_fresh_model_is_admitted_only_without_the_erased_and_can_be_rolled_back(
    gallery, tuned, pretrained, tmp_path, capsys
):
    work(approved("orl-21"))
    with pytest.raises(ErasedError, match="needs its training manifest"):
        register_model(name="other", opened=tuned, sample=[])
    model, before, manifest = RegisteredModel.objects.get(), templates(), tmp_path / "people.csv"
    hold(first := model.live)
    (tmp_path / "new.dat").write_bytes(tuned.content)
    command = [
        "model",
        "admit",
        "dlib",
        "--model",
        f"{tmp_path}/new.dat",
        "--people",
        str(manifest),
        "--declared-in",
        "Run 7",
        "--base",
        f"{tmp_path}/base.dat",
    ]
    (tmp_path / "base.dat").write_bytes(pretrained.content)
    manifest.write_text("Person;Use\norl-22;train\n orl-21 ;train\n")
    assert (main(["model", "check-manifest", str(manifest)]), main(command)) == (1, 1)
    assert capsys.readouterr().out.startswith("Line 3: orl-21 is erased")
    manifest.write_text("person,use\norl-22,train\norl-21,reference\n")
    assert (main(["model", "check-manifest", str(manifest)]), main(command)) == (0, 0)

    live = model.live
    assert (live.number, live.origin, live.declared_in, live.parent) == (
        2,
        "training",
        "Run 7",
        first,
    )
    statuses = of_everybody(live).values()
    assert sorted(statuses) == ["not_trained"] * 6 + ["trained"]
    assert not np.allclose(templates(), before, atol=0.01)
    job = versions.roll_back(actor=user("engineer"), version=first)
    with pytest.raises(ConflictError, match="being indexed"):
        approved("orl-23")
    work()
    job.refresh_from_db()
    assert (job.state, model.live, live.path.exists()) == ("done", first, False)
    assert np.allclose(templates(), before, atol=1e-4)


@pytest.mark.thorough
@pytest.mark.real
def test_a_held_version_that_never_saw_them_is_named_on_the_certificate(gallery, tuned, client_of):
    hold((model := RegisteredModel.objects.get()).live)
    given = {
        "file": SimpleUploadedFile("m", b"not a model"),
        "saw_nobody": "on",
        "from_scratch": "on",
        "declared_in": "Run 7",
    }
    address, engineer = f"{model.get_absolute_url()}admit/", client_of("engineer")
    send(engineer, address, **given)
    work()
    assert "unknown format" in Job.objects.get().error
    upload = uploads.whole(user("engineer"), tuned.content)
    given = {"saw_nobody": "on", "declared_in": "Run 7", "file-upload": upload.id}
    assert "Say where its training began" in send(engineer, address, **given).text
    given["from_scratch"] = "on"
    assert "has expired" in send(client_of("admin"), address, **given).text
    send(engineer, address, **given)
    work()
    statement = work(approved("orl-21")).certificate.content
    assert [
        (held.version, statement.declarations[0].source) for held in statement.held_versions
    ] == [(1, "Run 7")]


def test_no_declaration_unsays_training(gallery):
    enrol("member", photos_of("orl-30")[:2], Use.TRAIN)
    enrol("unknown", photos_of("orl-31")[:2], Use.UNKNOWN)
    for is_complete, status in ((False, "unknown"), (True, "not_trained")):
        declare(
            RegisteredModel.objects.get().live.sha256, listing("orl-21", is_complete=is_complete)
        )
        assert [standing(each).status for each in ("member", "unknown")] == ["trained", status]


def test_an_upload_holds_certificates_back_and_its_remarks_go_with_the_next_erasure(
    gallery, client_of
):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("new/1.pgm", photos_of("orl-30")[0])
        packed.writestr("orl-22/wall.png", faceless_photo())
    engineer, upload = client_of("engineer"), uploads.whole(user("engineer"), archive.getvalue())
    case = work(approved("orl-21"))
    assert (case.state, "Uploads" in case.stores_finding["summary"]) == ("pending", True)
    send(
        engineer,
        "/models/photos/",
        **{"file-upload": upload.id, "model": RegisteredModel.objects.get().id},
    )
    work()
    job = Job.objects.get(kind="import")
    assert (job.outcome, "orl-22" in job.error) == ("People: 1 enrolled, 1 refused.", False)
    assert "orl-22/wall.png" in engineer.get(job.get_absolute_url()).text
    assert "orl-22" not in client_of("viewer").get(job.get_absolute_url()).text
    assert (rescanned(case).state, Shelf.UPLOADS.owners()) == ("certified", set())


@pytest.mark.slow
def test_a_restore_forgets_no_copy_hold_restriction_or_revocation(gallery, tmp_path):
    back_up(tmp_path / "backup.zip", silent)
    revoked = do(revoke, work(approved("orl-21")), ground="error", reason="A mistake.")
    deploy("Doors", RegisteredModel.objects.get().live)
    add_system(actor=user("dpo"), name="Badges")
    held = do(restrictions.restrict, filed("orl-22"))
    do(holds.place_hold, held, ground="claims", until=held.due, reason="A suit.")
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "backup.zip", silent)
        assert Case.objects.get(id=revoked.id).certificate.revoked_at
        assert (Deployment.objects.count(), OutsideSystem.objects.count(), len(templates())) == (
            1,
            1,
            6,
        )
        with pytest.raises(ConflictError, match="legal hold"):
            do(approval.approve, held)


@pytest.mark.thorough
@pytest.mark.real
def test_the_pages_check_a_manifest_keep_a_base_and_follow_a_deployment(gallery, tuned, client_of):
    work(approved("orl-21"))
    enrol("0042", photos_of("orl-30")[:1])
    engineer, model = client_of("engineer"), RegisteredModel.objects.get()
    for content, said in (
        (b"person\norl-22\norl-21", "first on line 3"),
        (b"person\norl-22", "lists nobody who is erased"),
        (b"person\n43\n42", "a number is written, first on line 3"),
        (b"name\norl-21", "no header row"),
    ):
        manifest = SimpleUploadedFile("people.csv", content)
        assert said in send(engineer, "/models/check-manifest/", manifest=manifest).text

    given = {
        "base-upload": uploads.whole(user("engineer"), tuned.content).id,
        "never_saw_them": "on",
    }
    send(engineer, f"{model.get_absolute_url()}base/", **given)
    work()
    assert read_base(RegisteredModel.objects.get()) == tuned.content

    given = {"name": "Phones", "kind": "build", "version": model.live.id}
    address = f"{model.get_absolute_url()}deploy/"
    assert "or the hash of its file" in send(engineer, address, **given).text
    assert "Up to date" in send(engineer, address, sha256="a" * 64, **given).text
    address = f"/models/deployments/{Deployment.objects.get().id}/retire/"
    assert "Retired" in send(engineer, address, is_deleted="on").text
