"""Machines that share a database, a key folder and a bucket, and no home."""

import io
import os
import zipfile
from dataclasses import replace

import pytest
from django.core.management import call_command
from django.test import override_settings

from tests.service import steps
from tests.service.fakes import Peer
from tests.service.installations import Installation
from tests.service.steps import decide, do, filed, listing, photos_of, unlike_anybody, work
from unlearning.face.people import Use
from unlearning.progress import silent
from vestige.accounts.models import STAFF
from vestige.cases.models import Case
from vestige.core import file_storage
from vestige.core.buckets import Bucket, Object
from vestige.core.ciphers import PIECE_BYTES
from vestige.core.errors import CorruptionError, StorageError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.recovery.backups import back_up
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.registry.declarations import declare
from vestige.workflow.registry.registration import register_model
from vestige.workflow.restores import restore

pytestmark = pytest.mark.slow


@pytest.fixture
def shared(tmp_path, new_bucket, untrained):
    installation = Installation(tmp_path, keys=tmp_path / "keys", is_tiny=True, bucket=new_bucket())
    with installation, installation.active():
        call_command("migrate", verbosity=0)
        for role in STAFF:
            issue_credentials(username=role.value, role=role)
        live = register_model(name="dlib", opened=untrained)
        steps.keep_no_training_sets()
        for person in (people := [f"orl-{number}" for number in range(21, 25)]):
            steps.enrol(person, photos_of(person)[:3])
        declare(live.sha256, listing(*people[:3], is_complete=True))
        yield installation


def keys_in(bucket):
    return {file_storage.name_within(bucket, place) for place in file_storage.files_under(bucket)}


def test_a_large_file_is_written_whole_or_not_at_all_and_read_from_anywhere(new_bucket):
    place, file = (bucket := new_bucket()) / "a" / "large.zip", io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("first", os.urandom(35 << 20))
        archive.writestr("last", b"the end")

    def broken(error):
        yield file.getvalue()
        assert file_storage.unfinished_uploads(bucket)
        raise error

    for error in (ZeroDivisionError, KeyboardInterrupt):
        with pytest.raises(error):
            file_storage.write(place, broken(error))
        assert (place.exists(), file_storage.unfinished_uploads(bucket)) == (False, [])
    file_storage.write(place, file.getvalue())
    assert (place.read_bytes() == file.getvalue(), (bucket / "a").exists()) == (True, False)
    with place.open("rb") as opened, zipfile.ZipFile(opened) as archive:
        assert (archive.read("last"), archive.testzip()) == (b"the end", None)


def test_a_listing_follows_every_page_and_one_that_breaks_off_is_refused():
    def page(call):
        number = int(call.query.get("continuation-token", 0))
        following = f"<NextContinuationToken>{number + 1}</NextContinuationToken>"
        return 200, (
            f"<ListBucketResult><Contents><Key>{number}</Key></Contents>"
            f"<IsTruncated>{str(number < last).lower()}</IsTruncated>"
            f"{following * (number < 2)}</ListBucketResult>"
        ).encode()

    with Peer() as server:
        server.answer, last = page, 2
        root = Object(Bucket(server.url, "faces", "us-east-1", "id", "secret"))
        assert [each["Key"] for each in root.listing()] == ["0", "1", "2"]
        last = 3
        with pytest.raises(StorageError, match="broke off"):
            list(root.listing())


def test_a_missing_bucket_or_a_wrong_key_never_reads_as_a_missing_file(new_bucket):
    place = new_bucket() / "file"
    with pytest.raises(FileNotFoundError):
        place.read_bytes()
    for fault in ({"name": "no-such-bucket"}, {"secret": "wrong"}):
        wrong = replace(place, bucket=replace(place.bucket, **fault))
        for look in (wrong.exists, wrong.read_bytes):
            with pytest.raises(StorageError):
                look()
    with pytest.raises(StorageError):
        wrong.write([b"new"])


@pytest.mark.thorough
@pytest.mark.parametrize("size", [0, PIECE_BYTES, 2 * PIECE_BYTES + 5])
def test_weights_are_encrypted_and_what_the_store_keeps_dies_with_their_key(shared, size):
    place, content = shared.home.models / "model" / "v1.onnx", os.urandom(size)
    file_storage.write(place, [content[:7], content[7:]])
    as_it_lies = shared.home.bucket / "models" / "model" / "v1.onnx"
    kept = as_it_lies.read_bytes()
    assert not size or content[:32] not in kept
    with place.open("rb") as file:
        assert (file.read() == content, file.seek(0, io.SEEK_END)) == (True, size)
        assert (file.seek(size // 2), file.read(9))[1] == content[size // 2 :][:9]
    file_storage.write(as_it_lies, kept[:-1])
    with pytest.raises(CorruptionError):
        place.read_bytes()
    place.unlink(missing_ok=True)
    file_storage.write(as_it_lies, kept)  # As soft deletion would bring it back.
    with pytest.raises(FileNotFoundError):
        place.read_bytes()


@pytest.mark.thorough
def test_weights_that_lie_in_the_clear_open_and_are_then_encrypted(shared):
    live = RegisteredModel.objects.get().live
    as_it_lies, content = Object(live.path.bucket, live.path.key), registry.read_weights(live)
    live.path.unlink(missing_ok=True)
    file_storage.write(as_it_lies, content)
    assert registry.read_weights(live) == content
    registry.encrypt_plain_weights()
    assert (content in as_it_lies.read_bytes(), registry.read_weights(live)) == (False, content)


@pytest.mark.thorough
def test_a_scan_fetches_nobody_elses_objects_twice_but_sees_one_replaced(shared, monkeypatch):
    assert work(do(approval.approve, unlike_anybody(filed("orl-24")))).state == "certified"
    other = Person.objects.first()
    steps.enrol("new", photos_of("orl-30")[:1], use=Use.REFERENCE)
    planted = shared.home.vault / str(other.id) / other.photos.first().vault_name
    case, fetched, call = do(approval.approve, unlike_anybody(filed("new"))), [], Bucket.call

    def noted(bucket, operation, **given):
        fetched.extend([given["Key"]] if operation == "get_object" else [])
        return call(bucket, operation, **given)

    file_storage.write(planted, photos_of("orl-30")[0])
    monkeypatch.setattr(Bucket, "call", noted)
    assert str(planted) in work(case).stores_finding["summary"]
    others = [str(person.id) for person in Person.objects.exclude(id=case.person_id)]
    assert {key for key in fetched if any(each in key for each in others)} == {planted.key}


def test_an_erasure_reaches_the_bucket_and_its_backups(shared, tmp_path, new_bucket):
    bucket, old = shared.home.bucket, RegisteredModel.objects.get().live
    back_up(tmp_path / "backup.zip", silent)
    file_storage.write(stray := bucket / "stray", photos_of("orl-21")[0])
    bucket.bucket.call("create_multipart_upload", Key=(old.model.folder / "v9.dat").key)
    plan = {"policy": "unrecognisable", "method": "disperse", "settings": {"steps": 2}}
    decide(case := work(do(approval.approve, unlike_anybody(filed("orl-21")), **plan)), "qualify")
    assert (work(case).state, str(stray) in case.stores_finding["summary"]) == ("pending", True)
    assert case.stores_finding["figures"]["weights"]["before"] == 2
    stray.unlink(missing_ok=True)

    elsewhere = replace(shared.home, root=tmp_path / "another machine")
    elsewhere.create()
    # The embedded vector store lies in the home.
    (elsewhere.root / "vectors").symlink_to(shared.home.vectors)
    with override_settings(HOME=elsewhere):
        assert work(do(retries.retry, case)).state == "certified"
    assert file_storage.files_in(old.model.folder) == [old.model.live.path]
    assert (file_storage.has_key(old.path), file_storage.has_key(old.model.live.path)) == (
        False,
        True,
    )
    assert not any(str(case.person_id) in key for key in keys_in(bucket))
    assert not {"vault", "models", "certificates"} & {p.name for p in shared.home.root.iterdir()}
    certificate = case.certificate.read()

    new = Installation(tmp_path / "new", keys=shared.home.keys, is_tiny=True, bucket=new_bucket())
    with new, new.active():
        assert restore(tmp_path / "backup.zip", silent).warnings == []
        assert Case.objects.get().certificate.read() == certificate
        assert not Vault(case.person_id).exists()
        assert [len(Vault(person.id).names()) > 3 for person in Person.objects.all()] == [True] * 3
        registry.check_weights(RegisteredModel.objects.get().live)


@pytest.mark.thorough
def test_a_bucket_that_is_away_or_keeps_old_versions_holds_the_certificate_back(shared):
    case, bucket = do(approval.approve, unlike_anybody(filed("orl-24"))), shared.home.bucket
    away = replace(bucket, bucket=replace(bucket.bucket, secret="wrong"))
    with override_settings(HOME=replace(shared.home, bucket=away)):
        assert work(case).jobs.get().stage == "Waiting for the bucket"
    case.jobs.update(not_before=None)
    bucket.bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    assert work(case).state == "pending"
    assert "versioning" in case.stores_finding["summary"]

    shared.environment["VESTIGE_BUCKET_URL"] = ""
    assert "VESTIGE_BUCKET_URL" in shared.run("scheduler").stderr
