"""Search every file for an erased person, by other means than the product's own scan."""

import json
import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import psycopg
import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import override_settings
from django.utils import timezone
from psycopg.conninfo import make_conninfo

from tests.service import steps
from tests.service.installations import SERVER, on_server
from tests.service.searching import files_with
from tests.service.steps import MEMBER, approved, filed, photos_of, work
from unlearning.face.people import Use, by_person, crops_of
from unlearning.progress import silent
from vectorstore.residue import vector_needles
from vestige.cases.evidence import Evidence
from vestige.gallery.identifiers import identifier_of, pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import open_store, templates_collection
from vestige.kinds.loading import open_version
from vestige.recovery.backups import back_up
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.moves import rescan_pending


def database_folders(installation):
    """Other tests' databases hold the same people, so of the server only this one's is searched."""
    if not SERVER:
        return []
    with psycopg.connect(installation.url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        data, own = connection.execute(
            "SELECT current_setting('data_directory'), oid FROM pg_database "
            "WHERE datname = current_database()"
        ).fetchone()
    shared = [path for path in Path(data).iterdir() if path.is_dir() and path.name != "base"]
    return [Path(data, "base", str(own)), Path(data, "base", "pgsql_tmp"), *shared]


def as_indexed(vectors, installation):
    """By the server's own arithmetic, with which the product's scan must agree."""
    if not SERVER:
        return []
    query = "SELECT l2_normalize(l2_normalize(%s::real[]::vector)::halfvec)::real[]"
    with psycopg.connect(installation.url) as connection:
        rows = [connection.execute(query, [v.tolist()], binary=True).fetchone()[0] for v in vectors]
    indexed = [np.float16(row).tobytes() for row in rows]
    for vector, content in zip(vectors, indexed, strict=True):
        assert any(needle in content for needle in vector_needles(vector))
    return indexed


@pytest.mark.thorough
@pytest.mark.database
@pytest.mark.real
def test_after_an_erasure_no_file_holds_the_person_and_everyone_else_matches(
    case, audited, faces, tmp_path, monkeypatch
):
    (temporary := tmp_path / "tmp").mkdir()
    letter, person = np.random.default_rng(0).bytes(4000), str(case.person_id)
    attachments.attach(
        actor=steps.user("dpo"), case_id=case.id, file=ContentFile(letter, "letter.pdf")
    )
    back_up(tmp_path / "backup.zip", silent)
    with open_store() as store:
        monkeypatch.setattr(f"{type(store).__module__}.INDEXED_FROM", 10)
        store.prepare(f"faces-{case.model_id}", "face")
        raw = [e.vector for name in store.collections() for e in store.fetch(name, people=[person])]
    raw = [vector for vector in raw if len(vector) == 128]
    vault = Vault(case.person_id)
    sealed = json.loads(vault.read(templates_collection(case.model_id)))
    as_stored = [vector.tobytes() for vector in (*raw, np.float32(sealed))]
    unit = [
        (v / np.linalg.norm(v.astype(float))).astype("<f4").tobytes() for v in map(np.float64, raw)
    ]
    # The vault hides photos from any search, so its files are sought as they are.
    encrypted = [path.read_bytes() for path in (audited.home.vault / person).glob("photo-*")]
    key = (audited.home.keys / "people" / person / "key").read_bytes()[-90:-25]
    folders = [tmp_path, *database_folders(audited)]
    assert all(files_with([content], folders) for content in (as_stored[0], encrypted[0], key))
    unit += as_indexed(raw, audited)
    assert bool(files_with(unit, folders)) == bool(SERVER)
    (temporary / "planted").write_bytes(photos_of(MEMBER)[0])
    assert files_with(photos_of(MEMBER), folders).split() == [str(temporary / "planted")]
    (temporary / "planted").unlink()

    steps.decide(case, "qualify")
    with (
        (tmp_path / "worker.log").open("w") as log,
        audited.running("worker", log=log, TMPDIR=str(temporary)),
    ):
        assert steps.wait_for_worker(case).state == "certified"
    assert "finalise" in (tmp_path / "worker.log").read_text()
    folders = [tmp_path, *database_folders(audited)]
    assert files_with([*as_stored, *unit, *photos_of(MEMBER), letter, key], folders) == ""
    assert files_with(encrypted, folders).split() == [str(tmp_path / "backup.zip")]

    model, people = open_version(case.model.live), by_person(faces)
    templates = open_store().fetch(templates_collection(case.model_id))
    assert len(templates) == 19
    for entry in templates:
        theirs = people[identifier_of(Person.objects.get(id=entry.person).id)]
        probes = model.embed(crops_of([face for face in theirs if face.use is Use.HOLDOUT]))
        assert model.rule.matches(probes, entry.vector[None]).all()


def test_an_attachment_is_encrypted_kept_from_others_and_destroyed(gallery, client_of):
    case, dpo, letter = filed("orl-21"), client_of("dpo"), np.random.default_rng(0).bytes(3_000_000)
    address, name = f"{case.get_absolute_url()}attach/", "<i>Zoë's letter.html"
    assert client_of("viewer").post(address).status_code == 403
    assert (
        dpo.post(address, {"file": SimpleUploadedFile("big", bytes(12 << 20))}).status_code == 400
    )
    page = dpo.post(address, {"file": SimpleUploadedFile(name, letter)}, follow=True)
    assert "&lt;i&gt;Zoë" in page.text
    (attached,) = Evidence(case.id).attachments()
    file = f"{case.get_absolute_url()}attachments/{attached.id}/"
    download = dpo.get(file)
    assert (download.getvalue(), download["Content-Type"]) == (letter, "application/octet-stream")
    assert client_of("auditor").get(file).status_code == 403
    assert files_with([letter], [gallery.home.root]) == ""
    work(approval.approve(actor=steps.user("dpo"), case_id=case.id))
    assert dpo.get(file).status_code == 404
    assert dpo.post(address, {"file": SimpleUploadedFile(name, b"late")}).status_code == 409


def test_declared_snapshots_keep_it_pending_until_the_last_has_expired(gallery, client_of, on_day):
    today = timezone.localdate()
    with override_settings(SNAPSHOT_DAYS=14):
        case = work(approved("orl-21"))
        assert (case.state, case.pending_until) == ("pending", today + timedelta(days=15))
        page = client_of("dpo").get(case.get_absolute_url()).text
        assert f"pending until {case.pending_until.day} {case.pending_until:%B %Y}" in page
        assert "Snapshots and log archives" in page
        assert f"pending until {case.pending_until.day} " in case.notices.get().letter.body
        for days, state in ((14, "pending"), (15, "certified")):
            on_day(days)
            rescan_pending()
            assert work(case).state == state


def test_a_log_that_is_archived_must_be_declared(gallery, monkeypatch):
    assert not open_store().has_copies_elsewhere()
    monkeypatch.setattr(type(open_store()), "has_copies_elsewhere", lambda store: True)
    case = work(approved("orl-21"))
    assert (case.state, "VESTIGE_SNAPSHOT_DAYS" in case.stores_finding["summary"]) == (
        "pending",
        True,
    )


def test_what_cannot_be_scrubbed_stays_pending_and_says_why(gallery, monkeypatch, tmp_path):
    with (without_rights if SERVER else during_a_long_read)(gallery, monkeypatch):
        case = work(approved("orl-21"))
        assert (case.state, case.pending_until > timezone.localdate()) == ("pending", True)
        assert ("grants the rights" if SERVER else "long read") in case.stores_finding["summary"]
    retries.retry(actor=steps.user("dpo"), case_id=case.id)
    assert work(case).state == "certified"
    assert "not inspected" not in steps.page_one(case)


@pytest.mark.postgres
def test_a_hosted_database_is_waited_for_and_page_one_says_so(gallery, monkeypatch, on_day):
    def own_files():
        query = "SELECT pg_relation_filepath(oid) FROM pg_class WHERE relname ~ '^vestige_vectors'"
        with psycopg.connect(gallery.url) as connection:
            return set(connection.execute(query))

    monkeypatch.setattr(settings, "HOSTED_DATABASE_DAYS", 7)
    before, needles = own_files(), [e.vector.tobytes() for e in vectors_of("orl-21")]
    assert files_with(needles, database_folders(gallery)[:1])
    with without_rights(gallery, monkeypatch):
        case = work(approved("orl-21"))
        assert (case.state, case.pending_until) == ("pending", timezone.localdate() + timedelta(8))
        assert own_files() != before
        assert files_with(needles, database_folders(gallery)[:1]) == ""
        on_day(8)
        rescan_pending()
        assert work(case).state == "certified"
    assert "its disk was not inspected" in steps.page_one(case)
    assert "for 7 days" in case.certificate.content.findings["stores"].summary


def vectors_of(identifier):
    person = str(Person.objects.get(pseudonym=pseudonym_of(identifier)).id)
    with open_store() as store:
        return [e for name in store.collections() for e in store.fetch(name, people=[person])]


@contextmanager
def during_a_long_read(installation, monkeypatch):
    monkeypatch.setattr("vectorstore.faiss_store._PATIENCE_SECONDS", 0.1)
    with closing(sqlite3.connect(installation.home.vectors / "vectors.sqlite3")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM collections")
        yield


@contextmanager
def without_rights(installation, monkeypatch):
    """An ordinary owner of the tables, who is then granted exactly what the deployment grants."""
    role = installation.name
    script = (Path(__file__).parents[2] / "deploy" / "postgres.sql").read_text()
    grants = " ".join(re.findall(r"GRANT [^;]+;", script)).replace("vestige", role)
    on_server(f"CREATE ROLE {role} LOGIN")
    with psycopg.connect(installation.url, autocommit=True) as admin:
        admin.execute(f"GRANT CREATE ON SCHEMA public TO {role}")
        for (table,) in admin.execute(
            "SELECT tablename FROM pg_tables WHERE tablename ~ '^vestige_'"
        ):
            admin.execute(f"ALTER TABLE {table} OWNER TO {role}")
        monkeypatch.setattr(settings, "DATABASE_URL", make_conninfo(installation.url, user=role))
        yield
        admin.execute(grants)
