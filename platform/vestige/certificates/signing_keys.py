"""The keys that have signed here. The record lies in the key folder, so no restore undoes it."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import NameOID
from filelock import FileLock
from pydantic import BaseModel

from unlearning.files import write_atomically
from vestige.certificates.statement import KeyOrigin
from vestige.core import ciphers
from vestige.core.errors import ConflictError
from vestige.core.home import Home

_VALID_FOR = timedelta(days=30 * 365)
_MAX_NAME_BYTES = 64


class KeyRecord(BaseModel):
    """`fingerprint` is the SHA-256 of its certificate. Only a generated key has its `root` here."""

    fingerprint: str
    origin: KeyOrigin
    subject: str
    expires_at: datetime
    first_seen_at: datetime
    revoked_at: datetime | None = None
    root: str = ""


class SigningKeys:
    def __init__(self, home: Home) -> None:
        self._home, self._generated = home, home.keys / "signer.p12"

    def all(self) -> list[KeyRecord]:
        paths = self._path("").parent.glob("[0-9a-f]*.json")
        records = (KeyRecord.model_validate_json(path.read_bytes()) for path in paths)
        return sorted(records, key=lambda record: record.first_seen_at, reverse=True)

    def find(self, fingerprint: str) -> KeyRecord | None:
        return next((record for record in self.all() if record.fingerprint == fingerprint), None)

    def note(self, certificate: x509.Certificate, origin: KeyOrigin, root: str = "") -> KeyRecord:
        """Put a key on record, unless it is. Refuses one that must not sign."""
        record = KeyRecord(
            fingerprint=certificate.fingerprint(hashes.SHA256()).hex(),
            origin=origin,
            subject=certificate.subject.rfc4514_string(),
            expires_at=certificate.not_valid_after_utc,
            first_seen_at=(now := datetime.now(UTC)),
            root=root,
        )
        if not certificate.not_valid_before_utc <= now <= record.expires_at:
            raise ConflictError("The signing key's certificate has expired, or is not valid yet.")
        path = self._path(record.fingerprint)
        write_atomically(path, record.model_dump_json().encode(), replace=False)
        if (record := KeyRecord.model_validate_json(path.read_bytes())).revoked_at:
            raise ConflictError(
                "The signing key is revoked. Name a new one in VESTIGE_SIGNING_KEY."
            )
        return record

    def generated(self, organisation: str) -> bytes:
        """The generated key as PKCS#12, made if need be."""
        with self._lock():
            if not self._generated.exists():
                self._generate(organisation)
            return self._generated.read_bytes()

    def rotate(self, organisation: str) -> None:
        """The old root stays trusted, so that its certificates still verify."""
        with self._lock():
            ciphers.shred(self._generated)
            self._generate(organisation)

    def revoke(self, record: KeyRecord) -> None:
        with self._lock():
            newest = next((key for key in self.all() if key.origin == "generated"), None)
            if newest and newest.fingerprint == record.fingerprint:
                ciphers.shred(self._generated)
            revoked = record.model_copy(
                update={"revoked_at": record.revoked_at or datetime.now(UTC)}
            )
            write_atomically(self._path(record.fingerprint), revoked.model_dump_json().encode())
            self._write_roots()

    def _generate(self, organisation: str) -> None:
        key, certificate, root = new_key(organisation)
        self.note(certificate, "generated", root.public_bytes(serialization.Encoding.PEM).decode())
        self._write_roots()
        # Last, so that no key signs whose root is not on record.
        packed = pkcs12.serialize_key_and_certificates(
            None, key, certificate, None, serialization.NoEncryption()
        )
        write_atomically(self._generated, packed)

    def _write_roots(self) -> None:
        roots = "".join(record.root for record in self.all() if not record.revoked_at)
        write_atomically(self._home.trust_root, roots.encode())

    def _path(self, fingerprint: str) -> Path:
        return self._home.keys / "signers" / f"{fingerprint}.json"

    def _lock(self) -> AbstractContextManager[object]:
        return FileLock(self._home.keys / ".signer.lock")


def new_key(
    organisation: str,
) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate, x509.Certificate]:
    """A signer's key and certificate, and their root. The root's own key is not kept."""
    root_key, signer_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    root_name, now = _name(organisation, "Vestige generated root"), datetime.now(UTC)

    def certify(name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
        is_root = key is root_key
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
        )

    signer = certify(_name(organisation, "Vestige generated signer"), signer_key)
    return signer_key, signer, certify(root_name, root_key)


def _name(organisation: str, common_name: str) -> x509.Name:
    shortened = organisation.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, shortened),
            x509.NameAttribute(NameOID.COMMON_NAME, common_name),
        ]
    )
