import io
import json
import random

import pytest
from pydantic import ValidationError
from pypdf import PdfReader, PdfWriter

from tests.service.installations import Installation
from tests.service.steps import decide, work
from unlearning.errors import InputError
from vestige.cases.models import ErasureRequest
from vestige.certificates.rendering import render_pdf
from vestige.certificates.signing import sign_pdf
from vestige.certificates.statement import Statement
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.home import Home


@pytest.fixture(scope="module")
def issued(tmp_path_factory, _audited):
    with Installation(tmp_path_factory.mktemp("issued"), _audited) as installation:
        with installation.active():
            case = ErasureRequest.objects.get()
            decide(case, "qualify")
            installation.pdf = work(case).certificate.read()
            installation.statement = case.certificate.statement
        installation.trust = installation.home.trust_root.read_bytes()
        yield installation


def test_the_pages_and_the_embedded_statement_agree(issued):
    reader = PdfReader(io.BytesIO(issued.pdf))
    assert json.loads(reader.attachments["certificate.json"][0]) == issued.statement
    first, *rest = (page.extract_text() for page in reader.pages)
    assert "Opinion: qualified" in first
    for name, finding in issued.statement["findings"].items():
        assert (f"FAILED: {name}" in first) == (finding["result"] == "fail")
    assert issued.statement["erased_model"]["after_sha256"] in "".join(rest)
    assert not any(word in first.lower() for word in ("anonymous", "guarantee", "orl-01"))
    assert not any(page.images for page in reader.pages)


def test_any_changed_byte_is_rejected(issued):
    pdf, generator = issued.pdf, random.Random(0)
    assert verify_certificate(pdf, trust=issued.trust).opinion == "qualified"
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
    with pytest.raises(VerificationError, match="exactly one signature"):
        verify_certificate(unsigned, trust=issued.trust)
    Home(tmp_path).create()
    forged = sign_pdf(unsigned, Home(tmp_path), issued.statement["organisation"])
    with pytest.raises(VerificationError, match="trusted root"):
        verify_certificate(forged, trust=issued.trust)


def test_the_trust_root_may_be_saved_any_way_but_must_be_one(issued):
    text = issued.trust.decode()
    for trust in (text.replace("\n", " \r\n").encode("utf-8-sig"), text.encode("utf-16")):
        assert verify_certificate(issued.pdf, trust=trust).opinion == "qualified"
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


def test_a_character_that_no_font_has_stops_the_certificate(issued):
    statement = Statement.model_validate(issued.statement | {"organisation": "Ltd \U0010fffd"})
    with pytest.raises(InputError, match=r"U\+10FFFD"):
        render_pdf(statement)
