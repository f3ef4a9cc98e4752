"""The key that the installation signs with."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cryptography import x509
from django.conf import settings

from vestige.certificates import signers
from vestige.certificates.signing import Signatory
from vestige.certificates.signing_keys import KeyRecord, SigningKeys
from vestige.organisation.models import Organisation


@contextmanager
def signing_key() -> Iterator[tuple[Signatory, KeyRecord]]:
    keys, own = SigningKeys(settings.HOME), settings.SIGNING_KEY
    with (
        signers.opened(own, settings.SIGNING_PASSWORD)
        if own
        else nullcontext(signers.from_pkcs12(keys.generated(Organisation.current().name)))
    ) as signer:
        assert signer.signing_cert is not None
        certificate = x509.load_der_x509_certificate(signer.signing_cert.dump())
        yield (
            Signatory(signer, settings.TIMESTAMP_URL),
            keys.note(certificate, signers.origin_of(own)),
        )
