"""Check a certificate offline. This needs no database, and no Django.

Success shows that the holder of a trusted key issued exactly this file. It does not show that
the key is unrevoked, or that the issuer's measurements were honest.
"""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager

from asn1crypto import cms, x509
from pyhanko.keys import load_certs_from_pemder_data
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import SignatureCoverageLevel, validate_pdf_signature
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature
from pyhanko_certvalidator import ValidationContext

from unlearning.errors import InputError, VestigeError
from vestige.certificates.statement import ATTACHMENT_NAME, Statement


class VerificationError(VestigeError):
    """The certificate must not be relied on."""


def verify_certificate(pdf: bytes, *, trust: bytes, model: bytes | None = None) -> Statement:
    """Return the statement, or raise at the first check that fails.

    The checks are numbered as in docs/certificates.md.
    """
    roots = _load_roots(trust)

    with _check("The file is not a PDF with exactly one signature."):  # 1
        reader = PdfFileReader(io.BytesIO(pdf))
        (signature,) = reader.embedded_signatures

    with _check("The signature cannot be read."):
        context = ValidationContext(trust_roots=roots, allow_fetching=False)
        status = validate_pdf_signature(signature, context, skip_diff=True)
    if not (status.intact and status.valid):  # 2
        raise VerificationError("The file was changed after it was signed.")
    if not status.trusted:  # 3
        raise VerificationError("The signer does not chain to the trusted root.")
    if status.coverage != SignatureCoverageLevel.ENTIRE_FILE:  # 4
        raise VerificationError("Something was added to the file after it was signed.")

    with _check("The signature's container was changed after signing."):  # 5
        _check_container(pdf, signature)

    with _check("The file holds no consistent statement that this release can read."):  # 6
        names = reader.root["/Names"]["/EmbeddedFiles"]["/Names"]
        attachment = names[names.index(ATTACHMENT_NAME) + 1].get_object()
        statement = Statement.model_validate_json(attachment["/EF"]["/F"].data)

    if model is not None:  # 7
        _check_model(statement, hashlib.sha256(model).hexdigest())
    return statement


def _load_roots(trust: bytes) -> list[x509.Certificate]:
    try:
        roots = list(load_certs_from_pemder_data(_from_any_editor(trust)))
        if roots and all(root.subject.native for root in roots):
            return roots
    except (ValueError, TypeError):
        pass
    raise InputError("The trust root is not an X.509 certificate in PEM or DER form.")


def _from_any_editor(trust: bytes) -> bytes:
    """PEM text as Notepad or a mail program saved it. DER passes through."""
    if trust.startswith((b"\xff\xfe", b"\xfe\xff")):
        trust = trust.decode("utf-16").encode()
    if b"-----BEGIN" not in trust:
        return trust
    return b"\n".join(line.strip() for line in trust[trust.index(b"-----BEGIN") :].splitlines())


@contextmanager
def _check(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Parsers raise all manner of things on a damaged file, and each means "not verified".
        raise VerificationError(failure) from error


def _check_container(pdf: bytes, signature: EmbeddedPdfSignature) -> None:
    """The container cannot sign itself, so demand the one form that its signed parts allow."""
    signer, certificate = signature.signer_info, signature.signer_cert
    digest = {"algorithm": signature.md_algorithm}
    identity = {"issuer": certificate.issuer, "serial_number": certificate.serial_number}
    mechanism = f"{signature.md_algorithm}_ecdsa"
    expected = cms.ContentInfo(
        {
            "content_type": "signed_data",
            "content": {
                "version": "v1",
                "digest_algorithms": [digest],
                "encap_content_info": {"content_type": "data"},
                "certificates": [certificate],
                "signer_infos": [
                    {
                        "version": "v1",
                        "sid": {"issuer_and_serial_number": identity},
                        "digest_algorithm": digest,
                        "signed_attrs": signer["signed_attrs"].untag(),
                        "signature_algorithm": {"algorithm": mechanism},
                        "signature": signer["signature"].native,
                    }
                ],
            },
        }
    ).dump()
    _, start, end, _ = signature.byte_range
    written = pdf[start:end]
    if written != b"<" + expected.hex().upper().encode().ljust(len(written) - 2, b"0") + b">":
        raise ValueError("not the canonical container")


def _check_model(statement: Statement, sha256: str) -> None:
    erased = statement.erased_model
    if erased is None:
        if sha256 not in {declaration.sha256 for declaration in statement.declarations}:
            raise VerificationError("The model file is none of those that the certificate names.")
    elif sha256 == erased.before_sha256:
        raise VerificationError("The model file is the one from before the erasure.")
    elif sha256 != erased.after_sha256:
        raise VerificationError("The model file is not the one that the certificate speaks for.")
