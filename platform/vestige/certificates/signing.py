"""PAdES signatures: the issuer's, and an outside auditor's after it."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager

from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign import fields, signers
from pyhanko.sign.timestamps import HTTPTimeStamper, TimestampRequestError

from vestige.certificates.sealing import DIGEST, SealingSigner, shape_of
from vestige.core.errors import ConflictError

ISSUER, COUNTERSIGNER = "Issuer", "Countersignature"
_TIMESTAMP_SECONDS = 10
# In hex digits. It cannot be told beforehand how long the chain of the unit that answers is.
_ROOM_WITH_TIMESTAMP = 1 << 16
_trials: dict[tuple[bytes, ...], bytes] = {}


class _Writer(IncrementalPdfFileWriter):
    def _update_meta(self) -> None:
        """A signature changes nothing else, so that verification can refuse whatever else has."""


class Signatory:
    def __init__(self, signer: signers.Signer, timestamp_url: str = "") -> None:
        self.signer = SealingSigner(signer)
        self.stamper = (
            HTTPTimeStamper(timestamp_url, timeout=_TIMESTAMP_SECONDS) if timestamp_url else None
        )

    def container_shape(self) -> str:
        return shape_of(self._trial())

    def _trial(self) -> bytes:
        """A container that signs nothing in particular. It depends on the certificates alone."""
        certificates = (self.signer.signing_cert, *self.signer.cert_registry)
        if (key := tuple(each.sha256 for each in certificates if each)) not in _trials:
            trial = self.signer.async_sign(bytes(32), DIGEST, dry_run=True, use_pades=True)
            _trials[key] = asyncio.run(trial).dump()
        return _trials[key]

    def sign(self, pdf: bytes) -> bytes:
        """Sign last: any later change but a countersignature fails verification."""
        writer = _Writer(io.BytesIO(pdf))
        fields.append_signature_field(writer, fields.SigFieldSpec(COUNTERSIGNER))
        return self._fill(writer, ISSUER)

    def countersign(self, pdf: bytes) -> bytes:
        return self._fill(_Writer(io.BytesIO(pdf)), COUNTERSIGNER)

    def _fill(self, writer: _Writer, field: str) -> bytes:
        metadata = signers.PdfSignatureMetadata(
            field_name=field, subfilter=fields.SigSeedSubFilter.PADES, md_algorithm=DIGEST
        )
        with _stamping():
            signers.sign_pdf(
                writer,
                metadata,
                self.signer,
                self.stamper,
                bytes_reserved=_ROOM_WITH_TIMESTAMP if self.stamper else 4 * len(self._trial()),
                output=(signed := io.BytesIO()),
            )
        return signed.getvalue()


@contextmanager
def _stamping() -> Iterator[None]:
    try:
        yield
    except (TimestampRequestError, TimeoutError):
        raise ConflictError(
            "The timestamp authority in VESTIGE_TIMESTAMP_URL gave no timestamp. Try again later."
        ) from None
