"""The installation's signing key, and a PAdES signature made with it."""

import io
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID
from filelock import FileLock
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign import signers
from pyhanko.sign.fields import SigSeedSubFilter

from unlearning.files import write_atomically
from vestige.errors import CorruptionError
from vestige.home import Home

_VALID_FOR = timedelta(days=30 * 365)
_MAX_NAME_BYTES = 64


def sign_pdf(pdf: bytes, home: Home, organisation: str) -> bytes:
    """Sign last: any later change to the file fails verification."""
    key_path, certificate_path = home.keys / "signer.key", home.keys / "signer.pem"
    with FileLock(home.keys / ".signer.lock"):
        # The root is written last, so its presence means that the set is whole.
        if not home.trust_root.exists():
            key, certificate, root = _generate(organisation)
            write_atomically(key_path, key)
            write_atomically(certificate_path, certificate)
            write_atomically(home.trust_root, root)
    signer = signers.SimpleSigner.load(key_path, certificate_path)
    if signer is None:
        raise CorruptionError("The signing key in keys/ is missing or damaged.")
    metadata = signers.PdfSignatureMetadata(
        field_name="Issuer", subfilter=SigSeedSubFilter.PADES, md_algorithm="sha256"
    )
    signed = io.BytesIO()
    signers.sign_pdf(IncrementalPdfFileWriter(io.BytesIO(pdf)), metadata, signer, output=signed)
    return signed.getvalue()


def _generate(organisation: str) -> tuple[bytes, bytes, bytes]:
    """A signer's key and certificate, and their root. The root's own key is not kept."""
    root_key, signer_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    root_name = _name(organisation, "Vestige generated root")

    def certify(name: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_root: bool) -> bytes:
        now = datetime.now(UTC)
        usage = x509.KeyUsage(
            digital_signature=not is_root,
            content_commitment=not is_root,
            key_cert_sign=is_root,
            crl_sign=is_root,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(root_name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + _VALID_FOR)
            .add_extension(x509.BasicConstraints(ca=is_root, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(authority, critical=False)
            .sign(root_key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )

    return (
        signer_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
        certify(_name(organisation, "Vestige generated signer"), signer_key, is_root=False),
        certify(root_name, root_key, is_root=True),
    )


def _name(organisation: str, common_name: str) -> x509.Name:
    shortened = organisation.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, shortened),
            x509.NameAttribute(NameOID.COMMON_NAME, common_name),
        ]
    )
