"""Check a certificate offline. This needs no database, and no Django.

Success shows that the holder of a trusted key issued exactly this file. It does not show that
the key or the certificate is unrevoked, or that the issuer's measurements were honest.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from asn1crypto import cms, x509
from pyhanko.keys import load_certs_from_pemder_data
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.diff_analysis import ModificationLevel
from pyhanko.sign.validation import SignatureCoverageLevel, validate_pdf_signature
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature
from pyhanko.sign.validation.settings import KeyUsageConstraints
from pyhanko.sign.validation.status import PdfSignatureStatus
from pyhanko_certvalidator import ValidationContext

from unlearning.concept.sources import hashes_of
from unlearning.files import sha256_of
from vestige.certificates.sealing import check_seal, shape_of
from vestige.certificates.signing import COUNTERSIGNER, ISSUER
from vestige.certificates.statement import ATTACHMENT_NAME, Statement
from vestige.core.errors import InputError, VestigeError

KEY_USAGE = KeyUsageConstraints(key_usage={"digital_signature", "non_repudiation"})
_ADDED = "Something was added to the file after it was signed."


class VerificationError(VestigeError):
    """The certificate must not be relied on."""


@dataclass(frozen=True)
class Attestation:
    """A timestamp or a countersignature. Unless `is_trusted`, anybody could have made it."""

    by: str
    at: datetime | None
    is_trusted: bool


@dataclass(frozen=True)
class Verified:
    statement: Statement
    signer: str
    signer_expires_at: datetime
    timestamp: Attestation | None
    countersignature: Attestation | None


def verify_certificate(
    pdf: bytes,
    *,
    trust: bytes,
    model: bytes | Path | None = None,
    trust_others: bytes | None = None,
) -> Verified:
    """Raise at the first check that fails. They are numbered as in docs/certificates.md.

    `trust` vouches for the issuer, and `trust_others` for a timestamp and a countersignature.
    `model` is a file, its content, or a generator's folder.
    """
    roots, others = load_roots(trust), [] if trust_others is None else load_roots(trust_others)
    verified = check(pdf, roots, others)
    if model is not None:  # 7
        _check_model(verified.statement, model)
    return verified


def check(
    pdf: bytes, roots: Sequence[x509.Certificate] | None, others: Sequence[x509.Certificate] = ()
) -> Verified:
    """With no `roots`, who signed is not checked: for a file that is known to be our own."""
    with checking("The file is not a PDF with its issuer's signature."):  # 1
        reader = PdfFileReader(io.BytesIO(pdf))
        signature, *later = reader.embedded_signatures
        if signature.field_name != ISSUER:
            raise ValueError("another field")

    status = _status(signature, [], others)  # 2
    _, start, end, rest = signature.byte_range
    issued = pdf[: end + rest]

    with checking("The file holds no consistent statement that this release can read."):  # 3
        names = PdfFileReader(io.BytesIO(issued)).root["/Names"]["/EmbeddedFiles"]["/Names"]
        attachment = names[names.index(ATTACHMENT_NAME) + 1].get_object()
        statement = Statement.model_validate_json(attachment["/EF"]["/F"].data)

    stamp = status.timestamp_validity
    moment = stamp.timestamp if stamp and stamp.trusted else statement.issued_at
    if roots is not None and not _status(signature, roots, others, moment).trusted:  # 4
        raise VerificationError("The signer does not chain to the trusted root.")

    with checking("The signature's container was changed after signing."):  # 5
        container, written = cms.ContentInfo.load(signature.pkcs7_content).dump(), pdf[start:end]
        if written != b"<" + container.hex().upper().encode().ljust(len(written) - 2, b"0") + b">":
            raise ValueError("padding")
        if shape_of(container) != statement.signature.container_sha256:
            raise ValueError("shape")
        check_seal(container, signature.signer_cert)
        is_whole = not stamp or (stamp.intact and stamp.valid)
        if not is_whole or bool(stamp) != statement.signature.is_timestamped:
            raise ValueError("timestamp")

    countersignature = None  # 6
    if later or status.coverage != SignatureCoverageLevel.ENTIRE_FILE:
        countersignature = _countersignature(reader, signature, later, others)
    return Verified(
        statement=statement,
        signer=signature.signer_cert.subject.human_friendly,
        signer_expires_at=signature.signer_cert.not_valid_after,
        timestamp=Attestation(
            stamp.signing_cert.subject.human_friendly, stamp.timestamp, stamp.trusted
        )
        if stamp
        else None,
        countersignature=countersignature,
    )


def _status(
    signature: EmbeddedPdfSignature,
    roots: Sequence[x509.Certificate],
    stampers: Sequence[x509.Certificate],
    moment: datetime | None = None,
) -> PdfSignatureStatus:
    with checking("The signature cannot be read."):
        status = validate_pdf_signature(
            signature,
            ValidationContext(trust_roots=roots, allow_fetching=False, moment=moment),
            ValidationContext(trust_roots=stampers, allow_fetching=False),
            key_usage_settings=KEY_USAGE,
            skip_diff=True,
        )
    if not (status.intact and status.valid):
        raise VerificationError("The file was changed after it was signed.")
    return status


def _countersignature(
    reader: PdfFileReader,
    issuer: EmbeddedPdfSignature,
    later: Sequence[EmbeddedPdfSignature],
    roots: Sequence[x509.Certificate],
) -> Attestation:
    with checking(_ADDED):
        (signature,) = later
        _check_only_signed(reader, issuer, signature)
    status = _status(signature, roots, roots, signature.self_reported_timestamp)
    if status.coverage != SignatureCoverageLevel.ENTIRE_FILE:
        raise VerificationError(_ADDED)
    if signature.signer_cert.public_key.dump() == issuer.signer_cert.public_key.dump():
        raise VerificationError("The countersignature was made with the issuer's own key.")
    return Attestation(
        signature.signer_cert.subject.human_friendly,
        signature.self_reported_timestamp,
        status.trusted,
    )


def _check_only_signed(
    reader: PdfFileReader, issuer: EmbeddedPdfSignature, signature: EmbeddedPdfSignature
) -> None:
    """PDF lets a signer draw over the page, so we allow one invisible field to be filled."""
    revision = issuer.signed_revision
    issuer.compute_integrity_info(skip_diff=False)
    if (
        signature.field_name != COUNTERSIGNER
        or reader.total_revisions != revision + 2
        or issuer.coverage != SignatureCoverageLevel.ENTIRE_REVISION
        or issuer.diff_result.modification_level > ModificationLevel.FORM_FILLING
    ):
        raise ValueError("more than a signature")
    before, after = (reader.get_historical_resolver(n) for n in (revision, revision + 1))
    for key in ("/Root", "/Info"):
        if _entries(before.trailer_view).get(key) != _entries(after.trailer_view).get(key):
            raise ValueError("another document")
    field = signature.sig_field.container_ref
    for reference in reader.xrefs.explicit_refs_in_revision(revision + 1):
        if reader.xrefs.get_introducing_revision(reference) > revision:
            continue
        old, new = _entries(before(reference)), _entries(after(reference))
        if reference == field:
            del new["/V"]
        if old != new or hasattr(after(reference), "data"):
            raise ValueError("a changed object")


def _entries(dictionary: Any) -> dict[str, bytes]:
    written = {}
    for key in dictionary:
        dictionary.raw_get(key).write_to_stream(stream := io.BytesIO())
        written[key] = stream.getvalue()
    return written


def load_roots(trust: bytes) -> list[x509.Certificate]:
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
def checking(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Parsers raise all manner of things on a damaged file, and each means "not verified".
        raise VerificationError(failure) from error


def _check_model(statement: Statement, model: bytes | Path) -> None:
    if isinstance(model, Path) and model.is_dir():
        found: object = hashes_of(model)
        pairs: list[tuple[object, object]] = [
            (g.components_before, g.components) for g in statement.erased_generators
        ]
    else:
        found = sha256_of(model) if isinstance(model, Path) else hashlib.sha256(model).hexdigest()
        pairs = [(each.before_sha256, each.after_sha256) for each in statement.erasures]
        pairs += [(each.sha256, None) for each in statement.declarations if each.may_hold]
        if statement.erased_model is None:
            pairs += [(None, each.sha256) for each in statement.declarations]
    if any(found == before for before, _ in pairs):
        raise VerificationError("The model file is the one from before the erasure.")
    if not any(found == after for _, after in pairs):
        raise VerificationError(
            "The model file is none of those that the certificate speaks for. For a later release "
            "or a build, give its signed manifest too."
        )
