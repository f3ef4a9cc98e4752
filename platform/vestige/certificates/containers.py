"""A signature cannot cover its own container, so the signed statement pins the container's shape.

The shape is every byte but those that a signature or a timestamp vouches for.
"""

import hashlib
from collections.abc import Iterator

from asn1crypto import cms, parser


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
