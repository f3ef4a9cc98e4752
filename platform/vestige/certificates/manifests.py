"""A release's signed manifest. Checking one needs no database, and no Django."""

import asyncio
import base64
import json
from datetime import datetime
from pathlib import Path
from typing import Literal

import rfc8785
from asn1crypto import cms
from pydantic import BaseModel, JsonValue
from pyhanko.sign.signers import Signer
from pyhanko.sign.validation import async_validate_detached_cms
from pyhanko_certvalidator import ValidationContext

from audits.findings import Record
from unlearning.files import sha256_of
from vestige.certificates.verifying import KEY_USAGE, VerificationError, checking, load_roots


class Release(Record):
    """`last_new_key` is the latest version up to this one that was given a new key."""

    format: Literal["vestige.release"] = "vestige.release"
    version: Literal[1] = 1
    organisation: str
    model: str
    model_version: int
    sha256: str
    origin: str
    last_new_key: int | None
    is_live: bool
    signed_at: datetime


class _Manifest(BaseModel):
    """The signature is a detached CMS one in base64, over the release in RFC 8785's form."""

    release: dict[str, JsonValue]
    signature: str


def signed(release: Release, signer: Signer) -> bytes:
    content = release.model_dump(mode="json")
    signature = asyncio.run(signer.async_sign_general_data(rfc8785.dumps(content), "sha256"))
    encoded = base64.b64encode(signature.dump()).decode()
    return _Manifest(release=content, signature=encoded).model_dump_json(indent=2).encode()


def is_manifest(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def verify_manifest(content: bytes, *, trust: bytes, model: Path | None = None) -> Release:
    roots = load_roots(trust)
    with checking("The file is no release manifest that this release of Vestige can read."):
        manifest = _Manifest.model_validate(json.loads(content))
        release = Release.model_validate(manifest.release)
        signature = cms.ContentInfo.load(base64.b64decode(manifest.signature))["content"]
        context = ValidationContext(
            trust_roots=roots, allow_fetching=False, moment=release.signed_at
        )
        status = asyncio.run(
            async_validate_detached_cms(
                rfc8785.dumps(manifest.release),
                signature,
                signer_validation_context=context,
                key_usage_settings=KEY_USAGE,
            )
        )
    if not (status.intact and status.valid):
        raise VerificationError("The manifest was changed after it was signed.")
    if not status.trusted:
        raise VerificationError("The signer does not chain to the trusted root.")
    if model is not None and (model.is_dir() or sha256_of(model) != release.sha256):
        raise VerificationError("The model file is not the one that the manifest speaks for.")
    return release
