"""Sign answers and callbacks: SHA-256, with PKCS#1 v1.5 for an RSA key and ECDSA for a curve."""

import base64
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, pkcs12
from django.conf import settings
from django.utils import timezone

from unlearning.files import MEGABYTE, read_input, write_atomically
from vestige.certificates.signing_keys import new_key
from vestige.core.errors import InputError, VestigeError
from vestige.organisation.models import Organisation


class KeyUnusableError(VestigeError):
    """The operator's fault, and not the caller's."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"VESTIGE_OPENDSR_KEY cannot be used. {cause}")


@dataclass(frozen=True)
class _Signer:
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
    chain: list[x509.Certificate]


def domain() -> str:
    return str(urlsplit(settings.PUBLIC_URL).hostname)


def check_key() -> None:
    _signer()


def certificate_chain() -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in _signer().chain)


def signature(content: bytes) -> str:
    key = _signer().key
    if isinstance(key, rsa.RSAPrivateKey):
        return base64.b64encode(key.sign(content, padding.PKCS1v15(), hashes.SHA256())).decode()
    return base64.b64encode(key.sign(content, ec.ECDSA(hashes.SHA256()))).decode()


def headers(body: bytes) -> dict[str, str]:
    """The specification also asks for those of its earlier name."""
    values = {"Processor-Domain": domain(), "Signature": signature(body)}
    return {f"X-{name}-{k}": v for name in ("OpenDSR", "OpenGDPR") for k, v in values.items()}


def _signer() -> _Signer:
    if not settings.OPENDSR_KEY:
        return _opened(_generated(), "")
    try:
        content = read_input(Path(settings.OPENDSR_KEY), what="file", limit=MEGABYTE)
    except InputError:
        raise KeyUnusableError("The file cannot be read.") from None
    signer = _opened(content, settings.OPENDSR_PASSWORD)
    own = signer.chain[0]
    if own.issuer == own.subject:
        raise KeyUnusableError("OpenDSR allows no self-signed certificate.")
    if not own.not_valid_before_utc <= timezone.now() <= own.not_valid_after_utc:
        raise KeyUnusableError("Its certificate has expired, or is not valid yet.")
    if not {domain(), f"*.{domain().partition('.')[2]}"} & _names(own):
        raise KeyUnusableError("Its certificate is not for the host of VESTIGE_PUBLIC_URL.")
    return signer


@lru_cache(maxsize=2)
def _opened(content: bytes, password: str) -> _Signer:
    try:
        key, own, others = pkcs12.load_key_and_certificates(content, password.encode() or None)
    except ValueError:
        raise KeyUnusableError("It is no PKCS#12 file, or its password is wrong.") from None
    if own is None or not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise KeyUnusableError("It needs an RSA or elliptic-curve key, and its certificate.")
    return _Signer(key, [own, *others])


def _names(certificate: x509.Certificate) -> set[str]:
    names = [n.value for n in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += [name.value for name in extension.value]
    return {str(name).lower() for name in names}


def _generated() -> bytes:
    """For trying it out. It is not the certificates' key, since callers choose what it signs."""
    path: Path = settings.HOME.keys / "opendsr.p12"
    if not path.exists():
        key, own, root = new_key(Organisation.current().name)
        packed = pkcs12.serialize_key_and_certificates(None, key, own, [root], NoEncryption())
        write_atomically(path, packed, replace=False)
    return path.read_bytes()
