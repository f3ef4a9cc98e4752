"""The organisation's own keys, timestamps, countersignatures, rotation and revocation."""

import asyncio
import io
import subprocess
from pathlib import Path

import pkcs11
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import override_settings
from pkcs11.util.x509 import decode_x509_certificate
from pyhanko.pdf_utils import generic
from pyhanko.sign import fields
from pyhanko.sign import signers as hanko
from pypdf import PdfReader

from tests.service.calling import Api, content_of, encoded
from tests.service.installations import new_machine
from tests.service.peers import Identity, free_port, timestamp_authority
from tests.service.steps import approved, do, send, user, wait_for_worker, work
from tests.support import conforms_to_pdf_a, program
from unlearning.progress import silent
from vestige.certificates import services, signers
from vestige.certificates.models import Certificate
from vestige.certificates.sealing import shape_of
from vestige.certificates.signing import Signatory, _Writer
from vestige.certificates.signing_keys import SigningKeys
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.cli.main import main
from vestige.ledger import services as ledger
from vestige.recovery.backups import back_up
from vestige.workflow.casework.planning.retries import retry
from vestige.workflow.restores import restore

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root():
    return Identity("Example Root")


@pytest.fixture
def own_key(root, tmp_path):
    key = Identity("Example Ltd", Identity("Example Issuing", root, is_authority=True))
    path = key.saved(tmp_path / "own.p12", "secret")
    with override_settings(SIGNING_KEY=path, SIGNING_PASSWORD="secret"):
        yield path


def certified(subject="orl-21"):
    case = work(approved(subject))
    assert case.state == "certified", case.jobs.last().error
    return case.certificate


def poppler(pdf, folder):
    (folder / "seen.pdf").write_bytes(pdf)
    return subprocess.run(
        [program("pdfsig"), folder / "seen.pdf"], capture_output=True, text=True
    ).stdout


@pytest.mark.thorough
def test_an_own_key_with_its_chain_and_a_timestamp(gallery, root, own_key, tmp_path):
    clock = Identity("Example Time", time_root := Identity("Time Root"), stamps=True)
    with timestamp_authority(clock) as address, override_settings(TIMESTAMP_URL=address):
        pdf = certified().read()
    verified = verify_certificate(pdf, trust=root.pem, trust_others=time_root.pem)
    assert (verified.statement.signature.key, verified.timestamp.is_trusted) == ("pkcs12", True)
    assert not verify_certificate(pdf, trust=root.pem).timestamp.is_trusted
    assert "own key" in PdfReader(io.BytesIO(pdf)).pages[-1].extract_text()
    assert "Signature is Valid" in poppler(pdf, tmp_path)
    assert conforms_to_pdf_a(pdf, tmp_path)
    # A root for timestamps or auditors cannot stand in for the issuer's.
    with pytest.raises(VerificationError, match="trusted root"):
        verify_certificate(pdf, trust=time_root.pem, trust_others=root.pem)

    _, start, end, _ = PdfReader(io.BytesIO(pdf)).get_fields()["Issuer"]["/V"]["/ByteRange"]
    for position in range(start + 1, start + len(pdf[start : end - 1].rstrip(b"0")), 23):
        digit = b"1" if pdf[position] != ord("1") else b"2"
        with pytest.raises(VerificationError):
            verify_certificate(pdf[:position] + digit + pdf[position + 1 :], trust=root.pem)


def test_an_authority_with_several_units_stamps_every_certificate(gallery, root, own_key):
    time_root = Identity("Time Root")
    units = [Identity(f"Unit {'I' * number}", time_root, stamps=True) for number in (1, 2, 3)]
    with timestamp_authority(*units) as address, override_settings(TIMESTAMP_URL=address):
        pdfs = [certified(f"orl-{number}").read() for number in (21, 22, 23)]
    stamps = [verify_certificate(p, trust=root.pem, trust_others=time_root.pem) for p in pdfs]
    assert len({each.timestamp.by for each in stamps if each.timestamp.is_trusted}) == 3


def test_a_timestamp_without_a_seal_verifies_by_its_pinned_shape(
    gallery, root, own_key, monkeypatch
):
    """As release 0.1.0 signed."""

    def with_timestamp(signatory):
        trial = signatory.signer.async_sign(
            bytes(32), "sha256", use_pades=True, timestamper=signatory.stamper
        )
        return shape_of(asyncio.run(trial).dump())

    monkeypatch.setattr("vestige.certificates.signing.SealingSigner", lambda signer: signer)
    monkeypatch.setattr(Signatory, "container_shape", with_timestamp)
    clock = Identity("Example Time", Identity("Time Root"), stamps=True)
    with timestamp_authority(clock) as address, override_settings(TIMESTAMP_URL=address):
        assert verify_certificate(certified().read(), trust=root.pem).timestamp


def test_no_certificate_goes_out_without_the_timestamp_or_the_key_that_was_asked_for(
    gallery, root, own_key, tmp_path
):
    expired = Identity("Old", root, days=-1).saved(tmp_path / "old.p12", "secret")
    case = approved("orl-21")
    for setting, cause in (
        ({"TIMESTAMP_URL": f"http://127.0.0.1:{free_port()}/"}, "gave no timestamp"),
        ({"SIGNING_PASSWORD": "wrong"}, "does not open it"),
        ({"SIGNING_KEY": expired}, "expired"),
    ):
        with override_settings(**setting):
            assert cause in work(case).jobs.last().error
        do(retry, case)
    assert work(case).state == "certified"


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["rsa", "ec"])
def test_a_key_on_a_token(gallery, root, tmp_path, kind):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "hsm.conf").write_text(f"directories.tokendir = {tmp_path / 'tokens'}\n")
    key = Identity(
        "On a token", root, key=ec.generate_private_key(ec.SECP256R1()) if kind == "ec" else None
    )
    module, environment = fill_token(key, tmp_path)
    uri = f"pkcs11:token=Our%20seal;object=seal?module-path={module}"
    with gallery.running(
        "worker", VESTIGE_SIGNING_KEY=uri, VESTIGE_SIGNING_PASSWORD="0000", **environment
    ) as refused:
        assert refused.wait() == 2
    case = approved("orl-21")
    with gallery.running(
        "worker", VESTIGE_SIGNING_KEY=uri, VESTIGE_SIGNING_PASSWORD="1234", **environment
    ):
        assert wait_for_worker(case).state == "certified", case.jobs.last().error
    assert (
        verify_certificate(case.certificate.read(), trust=root.pem).statement.signature.key
        == "pkcs11"
    )


def fill_token(key, folder):
    tool, environment = program("softhsm2-util"), {"SOFTHSM2_CONF": str(folder / "hsm.conf")}
    module = Path(tool).parents[1] / "lib" / "softhsm" / "libsofthsm2.so"
    (folder / "key.pem").write_bytes(key.key_pem)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", environment["SOFTHSM2_CONF"])
        for arguments in (
            ["--init-token", "--free", "--label", "Our seal", "--so-pin", "4321"],
            [
                "--import",
                folder / "key.pem",
                "--token",
                "Our seal",
                "--label",
                "seal",
                "--id",
                "01",
            ],
        ):
            subprocess.run([tool, *arguments, "--pin", "1234"], check=True)
        library = pkcs11.lib(str(module))
        library.reinitialize()
        with library.get_token(token_label="Our seal").open(rw=True, user_pin="1234") as session:
            stored = {pkcs11.Attribute.LABEL: "seal", pkcs11.Attribute.TOKEN: True}
            session.create_object(decode_x509_certificate(key.der) | stored)
    return module, environment


@pytest.mark.thorough
def test_a_countersignature_is_the_one_change_that_verifies(
    gallery, root, tmp_path, monkeypatch, capsys, client_of
):
    certificate, trust = certified(), ["--trust", str(gallery.home.trust_root)]
    issued, out = certificate.read(), tmp_path / "countersigned.pdf"
    key = Identity("Outside Audit", root).saved(tmp_path / "auditor.p12", "secret")
    (tmp_path / "auditors.pem").write_bytes(root.pem)
    monkeypatch.setenv("VESTIGE_SIGNING_PASSWORD", "secret")
    assert (
        main(["countersign", str(certificate.path), *trust, "--key", key, "--out", str(out)]) == 0
    )
    for others, is_vouched in (
        ([], False),
        (["--trust-others", str(tmp_path / "auditors.pem")], True),
    ):
        assert main(["verify", str(out), *trust, *others]) == 0
        said = capsys.readouterr().out
        assert ("Outside Audit" in said, "counts for nothing" not in said) == (True, is_vouched)
        assert "Revocation was not checked" in said
    assert poppler(out.read_bytes(), tmp_path).count("Signature is Valid") == 2
    assert conforms_to_pdf_a(out.read_bytes(), tmp_path)

    auditor, address = client_of("auditor"), f"{certificate.case.get_absolute_url()}countersign/"
    for content, said in ((issued, "has no countersignature"), (out.read_bytes(), "now carry")):
        assert said in send(auditor, address, file=SimpleUploadedFile("c.pdf", content)).text
    assert auditor.get(address.replace("countersign", "certificate")).getvalue() == out.read_bytes()


def countersigned(pdf, identity, folder):
    with signers.opened(identity.saved(folder / "auditor.p12", "x"), "x") as signer:
        return Signatory(signer).countersign(pdf)


@pytest.fixture
def trusting(root, tmp_path):
    (path := tmp_path / "auditors.pem").write_bytes(root.pem)
    return override_settings(AUDITOR_ROOTS=str(path))


@pytest.fixture
def described(client_of):
    def described(case):
        """Whether it counts, which the request's page, the public page and the API agree on."""
        own, public = (
            client_of("dpo").get(f"/{a}/{case.id}/").text for a in ("requests", "verify")
        )
        (counts,) = {
            ", and is countersigned" in own,
            "<dt>Countersigned" in public,
            *("counts for nothing" not in page for page in (own, public)),
        }
        assert (
            Api("dpo").get(f"certificates/{case.id}/").json()["countersignature"]["counts"]
            == counts
        )
        return counts

    return described


@pytest.mark.thorough
def test_a_countersignature_that_counts_for_nothing_is_called_so_and_gives_way(
    gallery, root, trusting, described, tmp_path
):
    case, api = certified().case, Api("auditor")
    issued, path = case.certificate.read(), f"certificates/{case.id}/"
    own_making, vouched = (
        {"pdf": encoded(countersigned(issued, Identity("Outside Audit", by), tmp_path))}
        for by in (Identity("Anybody"), root)
    )
    api.do(f"{path}countersign/", **own_making)
    assert not described(case)
    assert content_of(api.get(f"{path}pdf/", as_issued="true")) == issued
    back_up(tmp_path / "b.zip", silent)

    with trusting:
        assert "count for nothing" in api.post(f"{path}countersign/", own_making).text
        api.do(f"{path}countersign/", **vouched)
        assert described(case)
        assert api.post(f"{path}countersign/", own_making).status_code == 409
    with override_settings(AUDITOR_ROOTS=str(tmp_path / "lost.pem")):
        assert not described(case)
        assert api.post(f"{path}countersign/", own_making).status_code == 422
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        restored = Certificate.objects.get()
        assert (encoded(restored.read()), restored.read_as_issued()) == (vouched["pdf"], issued)


def test_the_reviewer_s_countersignature_is_no_outsider_s(
    gallery, root, trusting, described, tmp_path, client_of
):
    case, auditor = certified().case, client_of("auditor")
    pdf = countersigned(case.certificate.read(), Identity("Outside Audit", root), tmp_path)
    address = f"{case.get_absolute_url()}countersign/"
    with trusting:
        send(auditor, address, file=SimpleUploadedFile("c.pdf", pdf))
        # Release 0.1.0 took one from the reviewer.
        ledger.append("audit.accept", actor=user("auditor"), case_id=case.id)
        assert not described(case)
        assert address not in auditor.get(case.get_absolute_url()).text
        assert send(auditor, address, file=SimpleUploadedFile("c.pdf", pdf)).status_code == 403


def blank_the_page(writer):
    page = writer.find_page_for_modification(0)[0].get_object()
    page["/Contents"] = writer.add_object(generic.StreamObject(stream_data=b""))
    writer.update_container(page)


def show_the_field(writer):
    field = next(
        f for name, _, f in fields.enumerate_sig_fields(writer) if name == "Countersignature"
    )
    field.get_object()["/Rect"] = generic.ArrayObject(map(generic.NumberObject, (0, 0, 600, 800)))
    writer.mark_update(field)


def retitle(writer):
    writer.set_info(
        generic.DictionaryObject({generic.NameObject("/Title"): generic.pdf_string("Other")})
    )


def add_a_field(writer):
    fields.append_signature_field(writer, fields.SigFieldSpec("Cover", box=(0, 0, 600, 800)))


def test_a_countersignature_carries_no_other_change_in(gallery, root, tmp_path):
    issued, trust = certified().read(), gallery.home.trust_root.read_bytes()
    with signers.opened(Identity("Outside", root).saved(tmp_path / "a.p12", "x"), "x") as signer:
        honest, forged = Signatory(signer).countersign(issued), []
        for change in (blank_the_page, show_the_field, retitle, add_a_field):
            change(writer := _Writer(io.BytesIO(issued)))
            metadata = hanko.PdfSignatureMetadata(field_name="Countersignature")
            forged.append(hanko.sign_pdf(writer, metadata, signer).getvalue())
    assert verify_certificate(honest, trust=trust).countersignature
    for pdf in (*forged, honest + b"\n"):
        with pytest.raises(VerificationError, match="added"):
            verify_certificate(pdf, trust=trust)
    ours = signers.from_pkcs12(SigningKeys(gallery.home).generated(""))
    with pytest.raises(VerificationError, match="issuer's own key"):
        verify_certificate(Signatory(ours).countersign(issued), trust=trust)


def test_rotation_keeps_old_certificates_and_revocation_shows_on_them(gallery, client_of):
    old, admin = certified(), client_of("admin")
    send(admin, "/settings/keys/rotate/")
    new, trust = certified("orl-22"), gallery.home.trust_root
    first, second = (
        verify_certificate(c.read(), trust=trust.read_bytes()).statement for c in (old, new)
    )
    assert first.signature.fingerprint != second.signature.fingerprint

    send(admin, f"/settings/keys/{second.signature.fingerprint}/revoke/")
    pages = [client_of(None).get(f"/verify/{c.pk}/").text for c in (old, new)]
    assert ["has been revoked" in page for page in pages] == [False, True]
    third = certified("orl-24")
    assert verify_certificate(third.read(), trust=trust.read_bytes())
    with pytest.raises(VerificationError, match="trusted root"):
        verify_certificate(new.read(), trust=trust.read_bytes())


def test_a_revoked_own_key_signs_nothing_more(gallery, own_key):
    certified()
    services.revoke_key(actor=user("admin"), key=SigningKeys(gallery.home).all()[0])
    assert "is revoked" in work(approved("orl-22")).jobs.last().error
