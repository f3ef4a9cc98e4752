"""A backup restores, and brings nobody back."""

import io
import shutil
import zipfile

import pytest
from django.db import transaction

from tests.service.installations import SERVER, Installation, new_machine
from tests.service.steps import approved, decide, enrol, filed, photos_of, user, work
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.cases.discovery import discover
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, CorruptionError, ErasedError
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import open_store
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.models import Site
from vestige.recovery import checkpoints
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.workflow import restored_files
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval
from vestige.workflow.restores import restore

ANN, BOB = photos_of("orl-38"), photos_of("orl-39")


@pytest.fixture
def backup(tmp_path):
    def backup(name="backup.zip"):
        back_up(tmp_path / name, silent)
        return tmp_path / name

    return backup


def lasting_vectors():
    with open_store() as store:
        names = [name for name in store.collections() if not name.startswith("version-")]
        return {(name, e.key): e.vector.tobytes() for name in names for e in store.fetch(name)}


@pytest.mark.slow
@pytest.mark.database
@pytest.mark.real
def test_the_commands_give_back_everything_bit_for_bit(gallery, tmp_path):
    ann = enrol("Zoë 007", ANN[:3])
    case, vectors, head = filed("Zoë 007"), lasting_vectors(), Entry.objects.last()
    assert gallery.run("backup", tmp_path / "b.zip").returncode == 0
    assert "exists already" in gallery.run("backup", tmp_path / "b.zip").stderr
    with new_machine(gallery, tmp_path / "new") as new:
        assert "Restored 9 people" in new.run("restore", tmp_path / "b.zip").stdout
        assert "holds data" in new.run("restore", tmp_path / "b.zip").stderr
        assert (lasting_vectors(), identifier_of(ann.id)) == (vectors, "Zoë 007")
        assert Entry.objects.get(sequence=checkpoints.check()[0]).previous == head.sha256
        assert Case.objects.get().filed_at == case.filed_at
        approval.approve(actor=user("dpo"), case_id=case.id)
        assert work(case).state == "certified"


@pytest.mark.slow
@pytest.mark.database
def test_a_later_erasure_is_replayed_with_its_model_and_certificate(
    case, audited, backup, tmp_path
):
    old_weights, path = case.model.live.path.read_bytes(), backup()
    assert not any(
        old_weights in zipfile.ZipFile(path).read(n) for n in zipfile.ZipFile(path).namelist()
    )
    decide(case, "qualify")
    pdf, released, vectors = work(case).certificate.read(), case.model.live, lasting_vectors()
    with new_machine(audited, tmp_path / "new") as new:
        restored = restore(path, silent)
        assert (restored.people, restored.requests_replayed, restored.warnings) == (39, 1, [])
        case = Case.objects.get()
        assert (case.state, case.certificate.read()) == ("certified", pdf)
        assert checkpoints.check()[0] > case.certificate.statement["ledger_sequence"]
        assert open_version(case.model.live).sha256 == released.sha256
        assert [p.name for p in case.model.folder.iterdir() if p.is_file()] == [released.path.name]
        assert (lasting_vectors(), (new.home.vault / str(case.person_id)).exists()) == (
            vectors,
            False,
        )
        with pytest.raises(ErasedError):
            enrol("orl-01", photos_of("orl-01"))


@pytest.mark.slow
@pytest.mark.database
def test_an_erasure_under_way_starts_over_and_its_attempts_still_count(
    case, audited, backup, tmp_path
):
    path = backup()
    with new_machine(audited, tmp_path / "new"):
        restore(path, silent)
        case.refresh_from_db()
        assert (case.state, case.jobs.filter(kind="erase").count()) == ("sealing", 1)
        assert not [
            key for name, key in lasting_vectors() if key[:2] == (str(case.person_id), "template")
        ]
        with pytest.raises(ConflictError, match="model is gone"):
            decide(case, "qualify")


@pytest.mark.slow
@pytest.mark.database
def test_a_request_approved_after_the_backup_is_finished_after_the_restore(
    gallery, backup, tmp_path, monkeypatch
):
    path, case = backup(), approved("orl-21")
    with monkeypatch.context() as patch:
        patch.setattr(
            "vestige.workflow.erasure.destruction._destroy", lambda *a: Person.objects.get(id=None)
        )
        assert work(case).state == "finalising"
    with new_machine(gallery, tmp_path / "new"):
        assert restore(path, silent).requests_replayed == 1
        assert work(case).state == "certified"


@pytest.mark.slow
@pytest.mark.database
def test_a_misfiled_photo_dies_in_the_backup_and_the_rest_of_its_record_lives(
    gallery, backup, tmp_path
):
    _, bob = enrol("ann", ANN[:4]), enrol("bob", [*BOB[:3], ANN[0]])
    path, case = backup(), filed("ann")
    (misfiled,) = discover(case).candidates[0].photos
    lookalikes.decide(
        actor=user("dpo"),
        case_id=case.id,
        person_id=bob.id,
        verdict="some_photos",
        photos=[misfiled],
    )
    work(approval.approve(actor=user("dpo"), case_id=case.id))
    with new_machine(gallery, tmp_path / "new") as new:
        restore(path, silent)
        assert {Vault(bob.id).read(photo.vault_name) for photo in bob.photos.all()} == set(BOB[:3])
        name = Photo(id=misfiled).vault_name
        zipfile.ZipFile(path).extract(f"vault/{bob.id}/{name}", new.home.root)
        with pytest.raises(CorruptionError):
            Vault(bob.id).read(name)


@pytest.mark.slow
@pytest.mark.database
def test_an_erasure_reaches_a_backup_that_a_restore_passed_over(gallery, backup, tmp_path):
    earlier, lost = backup("earlier.zip"), enrol("ann", ANN[:3])
    later = backup("later.zip")
    with new_machine(gallery, tmp_path / "new"):
        restore(earlier, silent)
        enrol("ann", ANN[:3])
        assert Vault(lost.id).has_key()
        assert work(approved("ann")).state == "certified"
        assert not Vault(lost.id).has_key()
    with (
        new_machine(gallery, tmp_path / "third"),
        pytest.raises(ConflictError, match="left behind"),
    ):
        restore(later, silent)


@pytest.mark.slow
@pytest.mark.database
def test_a_home_that_a_restore_left_behind_keeps_an_erasure_pending(gallery, backup, tmp_path):
    path = backup()
    with new_machine(gallery, tmp_path / "new", is_lost=False):
        restore(path, silent)
        case = work(approved("orl-21"))
        summary = case.stores_finding.get("summary")
        # PostgreSQL's vectors do not lie in the home.
        assert (case.state, str(gallery.home.vectors) in summary) == (
            ("certified", False) if SERVER else ("pending", True)
        )


@pytest.mark.slow
@pytest.mark.database
def test_a_snapshot_put_back_by_hand_serves_nothing_until_it_is_replayed(gallery, states, tmp_path):
    snapshot = states("gallery", False)
    case = work(approved("orl-21"))
    with Installation(tmp_path / "old", snapshot, keys=gallery.home.keys) as old, old.active():
        assert "older than the journal" in old.run("serve", "--port", "0").stderr
        assert restore(None, silent).requests_replayed == 1
        assert not Person.objects.filter(id=case.person_id).exists()
        assert str(case.person_id) not in {key[0] for _, key in lasting_vectors()}
        assert old.run("ledger", "check").returncode == 0


@pytest.mark.slow
@pytest.mark.database
def test_a_restore_cut_short_serves_nothing_and_can_be_finished(
    gallery, backup, tmp_path, monkeypatch
):
    path = backup()
    work(approved("orl-21"))
    with new_machine(gallery, tmp_path / "new") as new:
        with monkeypatch.context() as patch:
            patch.setattr(restored_files, "settle", lambda: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                restore(path, silent)
        assert "cut short" in new.run("serve", "--port", "0").stderr
        assert restore(path, silent).people == 7
        assert RegisteredModel.objects.get().live.path.exists()


def test_a_damaged_backup_or_the_wrong_keys_change_nothing(gallery, backup, tmp_path):
    content = backup().read_bytes()
    largest = max(zipfile.ZipFile(io.BytesIO(content)).infolist(), key=lambda e: e.compress_size)
    at = largest.header_offset + largest.compress_size // 2
    flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    with new_machine(gallery, tmp_path / "new") as new:
        for damaged in (content[:-30], flipped, b""):
            (tmp_path / "bad.zip").write_bytes(damaged)
            with pytest.raises(InputError, match="damaged"):
                restore(tmp_path / "bad.zip", silent)
        assert not any(p.exists() for p in (new.home.vault, new.home.unfinished_restore))
    with Installation(tmp_path / "other") as other, other.active():
        with pytest.raises(InputError, match="another key folder"):
            restore(tmp_path / "backup.zip", silent)
        shutil.rmtree(other.home.keys)
        assert "does not hold this installation's keys" in other.run("reindex").stderr


@pytest.mark.slow
@pytest.mark.database
def test_a_change_to_a_journalled_table_needs_no_call_to_outlast_a_restore(gallery, tmp_path):
    back_up(tmp_path / "b.zip", silent)
    with transaction.atomic():
        ledger.append(Action.PERSON_ENROLLED)  # It is not journalled at once.
        Site.objects.create(name="North")
    RegisteredModel.objects.update(has_no_checkpoints=False, name="Renamed")
    with transaction.atomic():
        Site.objects.create(name="Rolled back")
        transaction.set_rollback(True)

    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        assert (Site.objects.get().name, RegisteredModel.objects.get().name) == ("North", "Renamed")
