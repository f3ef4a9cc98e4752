"""Make a change to any byte of a signature's container show, though no signature covers it.

The statement pins the container's shape. A timestamp cannot be pinned beforehand, since any of an
authority's units may sign it, so the issuer signs it once it has come. That is its seal.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from asn1crypto import cms, core, parser, x509
from pyhanko.sign.signers import Signer
from pyhanko_certvalidator.sig_validate import DefaultSignatureValidator, SignatureValidationContext

DIGEST = "sha256"
# An identifier made from a UUID, which needs no registry (ITU-T X.667).
_SEAL = "2.25.9578358783639126052563766594502806775"
_SEALED = b"Vestige timestamp seal\0"
_LONGEST_SIGNATURE = 1024
_TIMESTAMP = "signature_time_stamp_token"


class SealingSigner(Signer):
    def __init__(self, signer: Signer) -> None:
        super().__init__(
            signing_cert=signer.signing_cert,
            cert_registry=signer.cert_registry,
            signature_mechanism=signer.get_signature_mechanism_for_digest(DIGEST),
        )
        self._signer = signer

    async def async_sign_raw(
        self, data: bytes, digest_algorithm: str, dry_run: bool = False
    ) -> bytes:
        if dry_run:
            return bytes(_LONGEST_SIGNATURE)
        signature: bytes = await self._signer.async_sign_raw(data, digest_algorithm)
        return signature

    async def unsigned_attrs(self, *given: Any, **named: Any) -> cms.CMSAttributes | None:
        if not (attributes := await super().unsigned_attrs(*given, **named)):
            return None
        (stamp,) = attributes
        return _with_seal(stamp, await self.async_sign_raw(_SEALED + stamp.dump(), DIGEST))


def shape_of(container: bytes) -> str:
    """Without a sealed timestamp. Release 0.1.0 sealed none, and pinned its shape too."""
    loaded = cms.ContentInfo.load(container, strict=True)
    (signer,) = loaded["content"]["signer_infos"]
    left_out = signer["unsigned_attrs"].dump() if _SEAL in _unsigned(signer) else b""
    walked = _walk(container, set(_vouched_for(loaded)), left_out)
    return hashlib.sha256(b"".join(walked)).hexdigest()


def check_seal(container: bytes, issuer: x509.Certificate) -> None:
    """If there is one. Raises whatever the parser or the signature's check does."""
    (signer,) = cms.ContentInfo.load(container, strict=True)["content"]["signer_infos"]
    if _SEAL in (attributes := _unsigned(signer)):
        stamp, seal = attributes[_TIMESTAMP], attributes[_SEAL]["values"][0].parse(core.OctetString)
        if _with_seal(stamp, seal.native).contents != signer["unsigned_attrs"].contents:
            raise ValueError("more than a timestamp and its seal")
        DefaultSignatureValidator().validate_signature(
            seal.native,
            _SEALED + stamp.dump(),
            issuer.public_key,
            signer["signature_algorithm"],
            SignatureValidationContext(contextual_md_algorithm=DIGEST),
        )


def _with_seal(stamp: cms.CMSAttribute, seal: bytes) -> cms.CMSAttributes:
    own = cms.CMSAttribute({"type": _SEAL, "values": [core.OctetString(seal)]})
    # In the order that DER gives a set, and with the timestamp's bytes as they are.
    return cms.CMSAttributes(contents=b"".join(sorted([stamp.dump(), own.dump()])))


def _unsigned(signer: cms.SignerInfo) -> dict[str, cms.CMSAttribute]:
    return {each["type"].native: each for each in signer["unsigned_attrs"] or ()}


def _vouched_for(container: cms.ContentInfo) -> Iterator[bytes]:
    signed = container["content"]
    (signer,) = signed["signer_infos"]
    yield signer["signed_attrs"].dump()
    yield signer["signature"].dump()
    if content := signed["encap_content_info"]["content"].contents:
        yield parser.emit(0, 0, 4, content)
    if stamp := _unsigned(signer).get(_TIMESTAMP):
        yield from _vouched_for(stamp["values"][0])


def _walk(encoded: bytes, vouched: set[bytes], left_out: bytes) -> Iterator[bytes]:
    """Lengths are left out, since a signature's varies, so only the shortest form will do."""
    while encoded:
        kind, is_nested, tag, _, content, _ = parser.parse(encoded)
        whole = parser.emit(kind, is_nested, tag, content)
        if not encoded.startswith(whole):
            raise ValueError("not DER")
        encoded = encoded[len(whole) :]
        if whole == left_out:
            continue
        yield f"({kind} {is_nested} {tag} ".encode()
        if whole in vouched:
            yield b"*"
        elif is_nested:
            yield from _walk(content, vouched, left_out)
        else:
            yield content.hex().encode()
        yield b")"
