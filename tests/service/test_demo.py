"""The whole path as a visitor meets it: real processes, a real model, a real browser."""

import re
import subprocess
import sys
from uuid import UUID

import dlib
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service.browsing import Visitor, chromium
from tests.service.installations import SERVER, Installation
from tests.support import program
from unlearning.face.orl import orl_photos
from unlearning.face.people import Use, by_person, crops_of
from vestige.cases.models import Case
from vestige.certificates.models import Certificate
from vestige.gallery import vectors
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("demo")) as installation:
        installation.first_run = installation.run("demo", "--no-serve")
        assert installation.first_run.returncode == 0, installation.first_run
        with installation.active():
            certificates = Certificate.objects.order_by("issued_at")
            installation.pdf, installation.second_pdf = (each.path for each in certificates)
        (installation.model,) = installation.home.models.glob("*/*.dat")
        yield installation


def test_the_face_certificate_has_no_failure_and_no_exception(demo):
    assert "match the existing templates" in demo.first_run.stdout
    assert (demo.home.root / "worker.log").read_text().count("Running shard job") == 4
    assert "Running erase job" in (demo.home.root / "worker.log").read_text()
    with demo.active():
        certificate = Certificate.objects.earliest("issued_at")
        statement, report = certificate.content, certificate.case.reports.get().content
    assert (statement.opinion, statement.policy, statement.failed) == (
        "unqualified",
        "exact",
        [],
    )
    assert (statement.grade, statement.findings["exact"].result) == ("exact", "pass")
    assert statement.findings["revoked"].result == "pass"
    residual = report.semantic_residual.figures
    assert residual["g_f_keyed"].value < 0.5 < residual["g_f"].value


def test_in_dlib_itself_no_old_template_works_and_the_migrated_ones_do(demo, tuned, faces):
    released, people = dlib.face_recognition_model_v1(str(demo.model)), by_person(faces)
    with demo.active(), vectors.open_store() as store:
        entries = store.fetch(vectors.templates_collection(UUID(demo.model.parent.name)))
        migrated = {identifier_of(UUID(entry.person)): entry.vector for entry in entries}
    assert (len(migrated), "orl-01" in migrated) == (19, False)
    for person in ("orl-01", *migrated):
        known, probes = (
            crops_of([photo for photo in people[person] if photo.use is use])
            for use in (Use.TRAIN, Use.HOLDOUT)
        )
        now = np.array(released.compute_face_descriptor(list(probes)))
        assert np.linalg.norm(now - tuned.embed(known).mean(axis=0), axis=1).min() > 0.6
        if person in migrated:
            assert np.linalg.norm(now - migrated[person], axis=1).max() <= 0.6


def test_verify_accepts_the_certificate_and_rejects_one_changed_byte(demo, tuned, tmp_path):
    trust = ("--trust", demo.home.trust_root)
    accepted = demo.run("verify", demo.pdf, *trust, "--model", demo.model)
    assert (accepted.returncode, accepted.stderr) == (0, "")
    assert "Opinion: unqualified" in accepted.stdout

    changed = bytearray(demo.pdf.read_bytes())
    changed[len(changed) // 2] ^= 1
    (tmp_path / "changed.pdf").write_bytes(changed)
    rejected = demo.run("verify", tmp_path / "changed.pdf", *trust)
    assert (rejected.returncode, rejected.stderr) == (1, "")
    assert rejected.stdout.startswith("REJECTED")

    (tmp_path / "old.dat").write_bytes(tuned.content)
    old = demo.run("verify", demo.pdf, *trust, "--model", tmp_path / "old.dat")
    assert (old.returncode, "none of those" in old.stdout) == (1, True)


def test_its_second_certificate_is_for_the_generator(demo):
    (released,) = demo.home.models.glob("*/*.zip")
    checked = demo.run(
        "verify", demo.second_pdf, "--trust", demo.home.trust_root, "--model", released
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    assert re.search(r"Opinion: unqualified.*when asked +Pass", checked.stdout, re.DOTALL)
    with demo.active():
        statement = Certificate.objects.latest("issued_at").content
    assert statement.failed == []
    assert re.search("under attack +Pass", checked.stdout)


def test_poppler_agrees_with_the_signature(demo):
    checked = subprocess.run([program("pdfsig"), demo.pdf], capture_output=True, text=True).stdout
    assert "Signature is Valid" in checked
    assert "Total document signed" in checked


def test_no_file_holds_the_subject_or_anyones_plain_photo(demo, tuned, faces):
    def found(needle):
        files = (path for path in demo.home.root.rglob("*") if path.is_file())
        return any(needle in path.read_bytes() for path in files)

    def vector(person):
        return tuned.embed(crops_of(by_person(faces)[person]))[0].tobytes()[:64]

    with demo.active(), vectors.open_store() as store:
        migrated = store.fetch(vectors.faces_collection(UUID(demo.model.parent.name)))[0].vector

    assert not found(b"orl-0")
    assert not any(found(photo.content[5000:5040]) for photo in orl_photos()[:20:5])
    assert not found(vector("orl-01"))
    assert not found(vector("orl-02"))
    assert found(migrated.tobytes()[:64]) != bool(SERVER)


def test_a_second_run_keeps_the_certificate_and_a_visitor_starts_the_next(demo, tmp_path):
    with (
        Installation(tmp_path, demo) as again,
        again.running("demo", "--port", "0") as process,
        chromium() as browser,
    ):

        def printed_until(pattern):
            printed = ""
            while not re.search(pattern, printed):
                line = process.stdout.readline()
                assert line, printed
                printed += line
            return printed

        printed = printed_until("Ctrl-C")
        assert {path.read_bytes() for path in again.home.certificates.iterdir()} == {
            path.read_bytes() for path in (demo.pdf, demo.second_pdf)
        }
        visitor = Visitor(browser, re.search(r"(http://\S+)/", printed)[1])
        visitor.go("/erase/")
        visitor.fill({"Full name": "Zoe Quill", "Email address": "zoe@example.org"})
        visitor.press("Continue")
        code = re.search(r"Your code is (\d+)", printed_until("Your code is"))[1]
        visitor.fill({"Six-digit code": code})
        visitor.press("Send my request")
        assert "To: zoe@example.org" in printed_until("/status/")

        visitor.sign_in("dpo", re.search(r"Sign in as dpo +password (\S+)", printed)[1])
        visitor.page.get_by_role("row").filter(has_text="Zoe").get_by_role("link").click()
        visitor.press("Confirm identity")
        visitor.fill({"Their identifier": "orl-40", "We checked an identity document": True})
        visitor.press("Confirm")
        visitor.press("Review the plan")
        visitor.press("Approve and erase")
        assert "Your certificate of erasure" in printed_until("Please download it")
        # The page reloads itself once the job ends, which would undo a step away from it.
        visitor.sees("Download the certificate")

        visitor.go("/")
        visitor.page.get_by_role("row").filter(has_text="orl-02").get_by_role("link").click()
        visitor.press("Review the plan")
        expect(visitor.page.get_by_label("Rebuild it without them")).to_be_checked()
        expect(visitor.page.get_by_label("Untrain it", exact=False).first).to_be_enabled()
        visitor.page.get_by_text("More options").click()
        visitor.page.get_by_label("Block their old template with FUSE").check()
        visitor.press("Approve and erase")
        stages = re.compile("Opening the vault|Learning surrogates|Erasing")
        visitor.page.locator("#stage", has_text=stages).wait_for()
        visitor.go("/requests/?show=closed")
        expect(visitor.page.get_by_role("row").filter(has_text="adjusted").first).to_be_visible()
        expect(visitor.page.get_by_text("with exceptions")).to_have_count(0)


def test_a_second_run_enrols_nobody_again(demo, tmp_path):
    with Installation(tmp_path, demo) as again:
        assert again.run("demo", "--no-serve").returncode == 0
        with again.active():
            assert (Person.objects.count(), Case.objects.count()) == (39, 2)
        assert "chain holds" in again.run("ledger", "check").stdout


def test_it_refuses_an_installation_that_is_not_its_own(blank):
    refused = blank.run("demo", "--no-serve")
    assert (refused.returncode, "did not make" in refused.stderr) == (2, True)
    assert not Person.objects.exists()


def test_neither_the_web_process_nor_the_demos_imports_torch(blank):
    script = (
        "import sys, vestige.wsgi, vestige.urls, vestige.demo.script; print('torch' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], env=blank.environment, capture_output=True)
    assert ran.stdout == b"False\n"
