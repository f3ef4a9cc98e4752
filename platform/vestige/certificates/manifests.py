"""A release's signed manifest. Checking one needs no database, and no Django."""

import asyncio
import base64
import json
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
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
from vestige.certificates.statement import Statement
from vestige.certificates.verifying import KEY_USAGE, VerificationError, checking, load_roots

_ORIGINS = {
    "erasure": "was made by another erasure.",
    "key": "has a new key, and computes the same otherwise.",
    "shards": "was trained in shards by the issuer, on a list that Vestige made.",
    "training": "was trained further, on a declared list. Old templates may work again.",
}


class Ancestor(Record):
    model_version: int
    sha256: str
    origin: str


class Source(Record):
    """Where training began. `how` is one of the record's ways of making weights."""

    sha256: str
    how: str


class DeclaredList(Record):
    source: str
    declared_by: str
    is_complete: bool
    people_trained_on: int
    last_at: datetime


class Trial(Record):
    """One of the attacks in EDPB Opinion 28/2024, and how many audits of this file tried it."""

    family: str
    status: Literal["tested", "not_tested", "not_applicable"]
    audits: int


class Recipient(Record):
    name: str
    kind: str
    sha256: str
    at: datetime


class Dossier(Record):
    """All that is on record of one version. It names nobody whose data it speaks of."""

    began_from: list[Source]
    training_sets: list[str]
    lists: list[DeclaredList]
    # People by grade, and those whom it still `may_hold`.
    erasures: dict[str, int]
    # By finding, how many of this file's accepted audits had each result.
    findings: dict[str, dict[str, int]]
    attacks: list[Trial]
    recipients: list[Recipient]


class Release(Record):
    """`last_new_key` is the latest version up to this one that was given a new key.

    `ancestors` are the versions that it was made from, the nearest first.
    """

    format: Literal["vestige.release"] = "vestige.release"
    version: Literal[1] = 1
    organisation: str
    model: str
    model_version: int
    sha256: str
    origin: str
    last_new_key: int | None
    is_live: bool
    builds: dict[str, str] = {}
    ancestors: list[Ancestor] = []
    dossier: Dossier | None = None
    signed_at: datetime

    def name_of(self, sha256: str) -> str:
        """Empty unless it speaks for that file."""
        names = {build: f"the build {name} of " for name, build in self.builds.items()}
        own = (names | {self.sha256: ""}).get(sha256)
        return "" if own is None else f"{own}{self.model}, version {self.model_version}"


class _Manifest(BaseModel):
    """The signature is a detached CMS one in base64, over the release in RFC 8785's form."""

    release: dict[str, JsonValue]
    signature: str


def signed(release: Release, signer: Signer) -> bytes:
    content = release.model_dump(mode="json", exclude=None if release.dossier else {"dossier"})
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
    if model is not None and (model.is_dir() or not release.name_of(sha256_of(model))):
        raise VerificationError("The model file is not the one that the manifest speaks for.")
    return release


def descent_of(model: Path, statement: Statement, releases: Sequence[Release]) -> list[str]:
    """What signed manifests show of a file that is later than a certificate's."""
    sha256 = "" if model.is_dir() else sha256_of(model)
    if (release := next((each for each in releases if each.name_of(sha256)), None)) is None:
        raise VerificationError("The model file is none that these manifests speak for.")
    certified = {each.after_sha256 for each in statement.erasures}
    certified |= {each.sha256 for each in statement.declarations if not each.may_hold}
    line: list[Release | Ancestor] = [release, *release.ancestors]
    later = list(takewhile(lambda each: each.sha256 not in certified, line))
    if len(later) == len(line):
        raise VerificationError(
            f"The model file is {release.name_of(sha256)}, which was not made from a version that "
            f"the certificate speaks for. See {statement.verify_url} for what is known of it."
        )
    said = f"The model file is {release.name_of(sha256)}. The issuer has signed that it comes from "
    said += f"version {line[len(later)].model_version}, which the certificate speaks for."
    steps = (f"Version {each.model_version} {_ORIGINS[each.origin]}" for each in reversed(later))
    return [
        said,
        *steps,
        "The certificate's tests were not run on any later version, or on a build.",
    ]
