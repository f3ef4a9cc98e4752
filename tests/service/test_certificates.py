import io
import json
import random
import socket
import subprocess
import unicodedata

import cv2
import pytest
from pydantic import ValidationError
from pypdf import PdfReader, PdfWriter

from tests.service.installations import Installation
from tests.service.steps import approved, decide, do, filed, send, wait_for_worker, work
from tests.support import conforms_to_pdf_a, only_dejavu, program
from unlearning.errors import InputError
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.models import Case
from vestige.certificates import signers
from vestige.certificates.rendering import render_pdf
from vestige.certificates.signing import Signatory
from vestige.certificates.signing_keys import SigningKeys
from vestige.certificates.statement import Statement
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.core.home import Home
from vestige.organisation.models import Organisation
from vestige.registry.models import Deployment, RegisteredModel
from vestige.reviews.models import Review
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.planning.retries import retry
from vestige.workflow.erasure.statements import check_wording

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def issued(tmp_path_factory, states):
    with Installation(tmp_path_factory.mktemp("issued"), states("audited", True)) as installation:
        with installation.active():
            case = Case.objects.get()
            decide(case, "qualify")
            installation.pdf = work(case).certificate.read()
            installation.statement = case.certificate.statement
        installation.trust = installation.home.trust_root.read_bytes()
        yield installation


def test_the_pages_and_the_embedded_statement_agree(issued):
    reader = PdfReader(io.BytesIO(issued.pdf))
    assert json.loads(reader.attachments["certificate.json"][0]) == issued.statement
    first, *rest = (page.extract_text() for page in reader.pages)
    for words in (
        "The model was adjusted, with exceptions",
        "internal review",
        "Backups",
        "No old version of these models is held",
    ):
        assert words in first
    results = [finding["result"] for finding in issued.statement["findings"].values()]
    assert first.count("This claim failed its test") == results.count("fail")
    assert not any(word in first for word in ("no_trace", "embedding", "qualified"))
    assert issued.statement["erased_model"]["after_sha256"] in "".join(rest)
    assert not any(word in first.lower() for word in ("anonymous", "guarantee", "orl-01"))
    assert not any(page.images for page in reader.pages)


def test_any_changed_byte_is_rejected(issued):
    pdf, generator = issued.pdf, random.Random(0)
    assert verify_certificate(pdf, trust=issued.trust).statement.opinion == "qualified"
    _, start, end, _ = PdfReader(io.BytesIO(pdf)).get_fields()["Issuer"]["/V"]["/ByteRange"]
    # The signature's own container is the one part that it cannot cover.
    positions = [0, start, end - 2, end - 1, len(pdf) - 1, *range(start + 1, end, 7)]
    for position in positions + generator.sample(range(len(pdf)), 100):
        for flip in (0x01, 0x20):
            changed = bytearray(pdf)
            changed[position] ^= flip
            with pytest.raises(VerificationError):
                verify_certificate(bytes(changed), trust=issued.trust)


def test_additions_and_other_signers_are_rejected(issued, tmp_path):
    stamped, writer = io.BytesIO(), PdfWriter(io.BytesIO(issued.pdf), incremental=True)
    writer.add_metadata({"/Title": "Unqualified"})
    writer.write(stamped)
    for pdf in (issued.pdf + b"\n", stamped.getvalue()):
        with pytest.raises(VerificationError, match="added"):
            verify_certificate(pdf, trust=issued.trust)

    unsigned = render_pdf(Statement.model_validate(issued.statement))
    with pytest.raises(VerificationError, match="issuer's signature"):
        verify_certificate(unsigned, trust=issued.trust)
    Home(tmp_path).create()
    key = SigningKeys(Home(tmp_path)).generated(issued.statement["organisation"])
    forged = Signatory(signers.from_pkcs12(key)).sign(unsigned)
    with pytest.raises(VerificationError, match="trusted root"):
        verify_certificate(forged, trust=issued.trust)


def test_the_trust_root_may_be_saved_any_way_but_must_be_one(issued):
    text = issued.trust.decode()
    for trust in (text.replace("\n", " \r\n").encode("utf-8-sig"), text.encode("utf-16")):
        assert verify_certificate(issued.pdf, trust=trust).statement.opinion == "qualified"
    for trust in (b"", b"text", issued.trust[:200]):
        with pytest.raises(InputError, match="trust root"):
            verify_certificate(issued.pdf, trust=trust)


def test_a_statement_that_overclaims_cannot_be_built(issued):
    true = issued.statement
    failed = {"result": "fail", "summary": ""}
    for false in (
        {"opinion": "unqualified"},
        {"opinion": "unqualified", "review": true["review"] | {"decision": "accept"}},
        {"findings": true["findings"] | {"stores": failed}},
        {"review": None},
    ):
        with pytest.raises(ValidationError):
            Statement.model_validate(true | false)


def test_a_sign_that_no_font_has_is_printed_as_its_code(issued):
    name = "Ltd \U0010fffd"
    pdf = render_pdf(Statement.model_validate(issued.statement | {"organisation": name}))
    reader = PdfReader(io.BytesIO(pdf))
    assert "Ltd [U+10FFFD]" in reader.pages[0].extract_text()
    assert json.loads(reader.attachments["certificate.json"][0])["organisation"] == name


def test_the_command_names_a_failure_beside_the_opinion(issued, tmp_path, capsys):
    findings = issued.statement["findings"] | {"no_scar": {"result": "fail", "summary": "A scar."}}
    statement = Statement.model_validate(issued.statement | {"findings": findings})
    signatory = Signatory(signers.from_pkcs12(SigningKeys(issued.home).generated("")))
    (path := tmp_path / "c.pdf").write_bytes(signatory.sign(render_pdf(statement)))
    assert main(["verify", str(path), "--trust", str(issued.home.trust_root)]) == 0
    assert "This claim failed its test" in capsys.readouterr().out.partition("\n\n")[0]


@pytest.mark.thorough
def test_it_conforms_to_pdf_a_3(issued, tmp_path):
    assert conforms_to_pdf_a(issued.pdf, tmp_path)
    assert not conforms_to_pdf_a(issued.pdf.replace(b"%PDF-1.7", b"%PDF-9.9"), tmp_path)


def test_names_in_other_scripts_print_and_stay_text(issued, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        markup = f'<img src="http://127.0.0.1:{listener.getsockname()[1]}/">'
        names = {"organisation": "Ελληνική Τράπεζα 北京大学", "approved_by": f"محمد {markup}"}
        (tmp_path / "c.pdf").write_bytes(
            render_pdf(Statement.model_validate(issued.statement | names))
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    text = subprocess.check_output([program("pdftotext"), tmp_path / "c.pdf", "-"], text=True)
    assert all(word in text for word in ("Ελληνική Τράπεζα", "北京大学", "img src="))
    assert "محمد" in unicodedata.normalize("NFKC", text)


def test_the_renderer_fetches_nothing_even_if_its_page_asks(issued, tmp_path, monkeypatch):
    (tmp_path / "secret.txt").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        page = (
            f'<img src="http://127.0.0.1:{listener.getsockname()[1]}/">'
            f'<link rel="attachment" href="{(tmp_path / "secret.txt").as_uri()}">'
        )
        monkeypatch.setattr("vestige.certificates.rendering.render_to_string", lambda *_: page)
        pdf = render_pdf(Statement.model_validate(issued.statement))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(PdfReader(io.BytesIO(pdf)).attachments) == ["certificate.json"]


@pytest.mark.thorough
def test_without_its_font_a_script_stops_the_issue_and_the_font_is_named(gallery, tmp_path):
    Organisation(pk=1, name="北京大学").save()
    case = approved("orl-21")
    with gallery.running("worker", FONTCONFIG_FILE=only_dejavu(tmp_path)):
        assert wait_for_worker(case).state == "finalising"
    assert "Noto Sans CJK" in case.jobs.last().error
    assert work(do(retry, case)).state == "certified"


def test_a_letter_without_a_font_is_found_before_anything_is_destroyed(case, monkeypatch):
    def written(page):
        return b"", set(page) & {"北", "\U0001f6aa"}

    decide(case, "qualify")
    case.tasks.create(system="Archive")
    Deployment.objects.create(name="Doors \U0001f6aa", version=case.model.live)
    check_wording(case)
    monkeypatch.setattr("vestige.certificates.rendering._written", written)
    for rows, field, what in (
        (RegisteredModel.objects, "name", "a model's name"),
        (Deployment.objects, "name", "a deployment's name"),
        (case.tasks, "system", "a system's name"),
        (User.objects.filter(username="dpo"), "name", "a colleague's name"),
        (User.objects.filter(username="auditor"), "name", "a colleague's name"),
        (Review.objects, "reason", "the auditor's reason"),
    ):
        rows.update(**{field: "北"})
        with pytest.raises(ConflictError, match=f"U\\+5317 in {what}.*Noto Sans CJK"):
            check_wording(Case.objects.get())
        rows.update(**{field: "Plain"})
    case.frozen_plan["declarations"][0]["source"] = "北"
    with pytest.raises(ConflictError, match="in a declaration's citation"):
        check_wording(case)
    case.file.keep(Details(name="Ann Plain"))
    with pytest.raises(ConflictError, match="must not name"):
        check_wording(case)


def test_the_qr_code_leads_to_a_page_that_names_nobody_and_shows_revocation(
    gallery, client_of, tmp_path
):
    details = Details(name="Zoë Quill", email="zoe@example.org")
    case = work(do(approve, filed("orl-21", details=details)))
    subprocess.run(
        [
            program("pdftoppm"),
            "-png",
            "-r",
            "150",
            "-singlefile",
            case.certificate.path,
            tmp_path / "p",
        ],
        check=True,
    )
    corner = cv2.imread(str(tmp_path / "p.png"))[:400, 800:]
    # OpenCV misses a sound code at some sizes, as a phone does at some distances.
    sizes = [cv2.resize(corner, None, fx=scale, fy=scale) for scale in (1, 1.5, 2, 3)]
    (address,) = {cv2.QRCodeDetector().detectAndDecode(size)[0] for size in sizes} - {""}
    assert address == f"http://127.0.0.1:8000/verify/{case.id}/"
    page = client_of(None).get(address).text
    assert all(word in page for word in ("not revoked", case.certificate.sha256))
    assert not any(word in page for word in ("Zoë", "zoe@", "orl-21", case.pseudonym, "dpo"))

    send(
        client_of("dpo"), f"{case.get_absolute_url()}revoke/", ground="remnant", reason="Zoë's copy"
    )
    page = client_of(None).get(address).text
    assert ("Revoked on" in page, "not revoked" in page, "Zoë" in page) == (True, False, False)
    assert "do not rely on it" in case.notices.last().letter.body
