"""PAdES signatures: the issuer's, and an outside auditor's after it."""

import asyncio
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager

from asn1crypto import cms, parser
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign import fields, signers
from pyhanko.sign.timestamps import HTTPTimeStamper, TimestampRequestError

from vestige.core.errors import ConflictError

ISSUER, COUNTERSIGNER = "Issuer", "Countersignature"
_DIGEST = "sha256"
_TIMESTAMP_SECONDS = 10


class _Writer(IncrementalPdfFileWriter):
    def _update_meta(self) -> None:
        """A signature changes nothing else, so that verification can refuse whatever else has."""


class Pen:
    def __init__(self, signer: signers.Signer, timestamp_url: str = "") -> None:
        self.signer = signer
        self.stamper = (
            HTTPTimeStamper(timestamp_url, timeout=_TIMESTAMP_SECONDS) if timestamp_url else None
        )

    def container_shape(self) -> str:
        """Found by signing nothing in particular."""
        with _stamping():
            trial = self.signer.async_sign(
                bytes(32), _DIGEST, use_pades=True, timestamper=self.stamper
            )
            return shape_of(asyncio.run(trial).dump())

    def sign(self, pdf: bytes) -> bytes:
        """Sign last: any later change but a countersignature fails verification."""
        writer = _Writer(io.BytesIO(pdf))
        fields.append_signature_field(writer, fields.SigFieldSpec(COUNTERSIGNER))
        return self._fill(writer, ISSUER)

    def countersign(self, pdf: bytes) -> bytes:
        return self._fill(_Writer(io.BytesIO(pdf)), COUNTERSIGNER)

    def _fill(self, writer: _Writer, field: str) -> bytes:
        metadata = signers.PdfSignatureMetadata(
            field_name=field, subfilter=fields.SigSeedSubFilter.PADES, md_algorithm=_DIGEST
        )
        with _stamping():
            signers.sign_pdf(
                writer, metadata, self.signer, self.stamper, output=(signed := io.BytesIO())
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


def shape_of(container: bytes) -> str:
    vouched = set(_vouched_for(cms.ContentInfo.load(container, strict=True)))
    return hashlib.sha256(b"".join(_walk(container, vouched))).hexdigest()


def _vouched_for(container: cms.ContentInfo) -> Iterator[bytes]:
    signed = container["content"]
    (signer,) = signed["signer_infos"]
    yield signer["signed_attrs"].dump()
    yield signer["signature"].dump()
    if content := signed["encap_content_info"]["content"].contents:
        yield parser.emit(0, 0, 4, content)
    for attribute in signer["unsigned_attrs"] or ():
        if attribute["type"].native == "signature_time_stamp_token":
            yield from _vouched_for(attribute["values"][0])


def _walk(encoded: bytes, vouched: set[bytes]) -> Iterator[bytes]:
    """Lengths are left out, since a signature's varies, so only the shortest form will do."""
    while encoded:
        kind, is_nested, tag, _, content, _ = parser.parse(encoded)
        whole = parser.emit(kind, is_nested, tag, content)
        if not encoded.startswith(whole):
            raise ValueError("not DER")
        encoded = encoded[len(whole) :]
        yield f"({kind} {is_nested} {tag} ".encode()
        if whole in vouched:
            yield b"*"
        elif is_nested:
            yield from _walk(content, vouched)
        else:
            yield content.hex().encode()
        yield b")"
