import shutil
import uuid

import pytest

from tests.service.steps import standing
from tests.support import faceless_photo
from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.orl import orl_photos
from unlearning.face.people import Use
from vestige.core.errors import ConflictError, CorruptionError
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import open_store
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.registry.registration import register_model


@pytest.fixture
def enroller(blank, pretrained):
    return Enroller(register_model(name="dlib", opened=pretrained))


@pytest.fixture
def uploads():
    return [Upload(photo.content) for photo in orl_photos()[:4]]


def test_without_a_declaration_membership_is_unknown_and_probes_are_set_aside(enroller, uploads):
    person = enroller.enrol(identifier="Zoë 007", uploads=uploads)
    assert identifier_of(person.id) == "Zoë 007"
    assert standing("Zoë 007").status == "unknown"
    assert person.photos.filter(use=Use.HOLDOUT).count() == 2
    stored = {Vault(person.id).read(photo.vault_name) for photo in person.photos.all()}
    assert stored == {upload.content for upload in uploads}
    with pytest.raises(ConflictError):
        enroller.enrol(identifier="Zoë 007", uploads=uploads)


def test_a_photo_with_no_face_changes_nothing(blank, enroller, uploads):
    with pytest.raises(InputError, match="Photo 5: No face"):
        enroller.enrol(identifier="1", uploads=[*uploads, Upload(faceless_photo())])
    with pytest.raises(InputError, match="Cite the manifest"):
        enroller.enrol(identifier="1", uploads=[Upload(uploads[0].content, Use.TRAIN)])
    assert not Person.objects.exists()
    assert not blank.home.vault.exists()
    assert open_store().collections() == []


def test_a_truncated_model_changes_nothing(blank, pretrained):
    with pytest.raises(InputError, match="truncated"):
        register_model(name="dlib", opened=read_model(pretrained.content[:-1000]))
    assert not RegisteredModel.objects.exists()
    assert not blank.home.models.exists()


def test_an_enrolment_cut_short_leaves_no_orphan(blank, enroller, uploads, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("vestige.ledger.services.append", lambda *a, **k: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            enroller.enrol(identifier="1", uploads=uploads)
    person = enroller.enrol(identifier="1", uploads=uploads[:1])
    assert [path.name for path in blank.home.vault.iterdir()] == [str(person.id)]
    assert len(Vault(person.id).names()) == 3
    store = open_store()
    assert sum(len(store.fetch(name)) for name in store.collections()) == 5


def test_vault_files_open_only_for_their_own_person_and_name(blank):
    one, two = uuid.uuid4(), uuid.uuid4()
    for person in (one, two):
        Vault(person).create_key()
        Vault(person).write("photo", b"a plain photo")
    file = blank.home.vault / str(one) / "photo"
    assert b"plain" not in file.read_bytes()
    assert file.stat().st_mode & 0o077 == 0
    shutil.copy(file, file.with_name("renamed"))
    shutil.copy(file, blank.home.vault / str(two) / "photo")
    for person, name in ((one, "renamed"), (two, "photo")):
        with pytest.raises(CorruptionError):
            Vault(person).read(name)


def test_a_backup_of_the_vault_is_useless_once_the_key_is_gone(blank, tmp_path):
    vault = Vault(uuid.uuid4())
    vault.create_key()
    vault.write("photo", b"a photo")
    shutil.copytree(blank.home.vault, tmp_path / "backup")
    vault.destroy()
    assert not vault.exists()
    shutil.copytree(tmp_path / "backup", blank.home.vault, dirs_exist_ok=True)
    with pytest.raises(CorruptionError, match=r"key .* is gone"):
        vault.read("photo")
