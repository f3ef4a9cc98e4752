"""The ledger's hashes, signatures and export. Checking an export needs no installation."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel

from vestige.core.errors import CorruptionError

GENESIS = "0" * 64
Fields = Mapping[str, Any]
"""An entry: sequence, at, action, actor, case, details, previous, and the sha256 of those."""
# For an entry's text and whole numbers this is RFC 8785, and it is quicker than the library.
_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


class Checkpoint(BaseModel):
    """At that time, the ledger ended in that entry."""

    sequence: int
    sha256: str
    at: str
    signature: str = ""

    def signed(self, key: Ed25519PrivateKey) -> "Checkpoint":
        return self.model_copy(update={"signature": key.sign(self._message()).hex()})

    def check(self, key: Ed25519PublicKey) -> None:
        try:
            key.verify(bytes.fromhex(self.signature), self._message())
        except (InvalidSignature, ValueError):
            raise CorruptionError(
                f"The checkpoint at entry {self.sequence} was edited, or signed with another key."
            ) from None

    def _message(self) -> bytes:
        return rfc8785.dumps(["vestige.ledger", self.sequence, self.sha256, self.at])


class Header(BaseModel):
    """An export's first line. Each further line is an entry."""

    format: Literal["vestige.ledger"] = "vestige.ledger"
    version: Literal[1] = 1
    key: str
    checkpoints: list[Checkpoint]


def hash_of(entry: Fields) -> str:
    covered = {name: value for name, value in entry.items() if name != "sha256"}
    return hashlib.sha256(_canonical(covered).encode()).hexdigest()


def check(
    entries: Iterable[Fields],
    heads: Iterable[tuple[int, str]],
    *,
    after: tuple[int, str] = (0, GENESIS),
) -> tuple[int, str]:
    """Return the last entry's number and hash, or raise at the first fault.

    `heads` were noted elsewhere. Without them, a cut or wholly rewritten chain would hold.
    """
    sequence, previous = after
    known: dict[int, set[str]] = {}
    for number, sha256 in heads:
        known.setdefault(number, set()).add(sha256)
    for entry in entries:
        sequence += 1
        if entry["sequence"] != sequence:
            raise CorruptionError(f"Ledger entry {sequence} is missing.")
        if entry["sha256"] != hash_of(entry):
            raise CorruptionError(f"Ledger entry {sequence} was edited.")
        if entry["previous"] != previous:
            raise CorruptionError(f"Ledger entry {sequence} does not follow the one before it.")
        previous = entry["sha256"]
        if known.get(sequence, {previous}) != {previous}:
            raise CorruptionError(f"The ledger was rewritten at or before entry {sequence}.")
    if (reach := max(known, default=0)) > sequence:
        raise CorruptionError(f"The ledger is cut short: it ends at entry {sequence} of {reach}.")
    return sequence, previous


def check_export(lines: Iterable[str], key: str) -> Checkpoint:
    """`key` must come from elsewhere, such as a certificate. Returns the last checkpoint."""
    rows = _parsed(lines)
    try:
        checkpoints = Header.model_validate(next(rows, None)).checkpoints
        public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
        for checkpoint in checkpoints:
            checkpoint.check(public)
        last = max(checkpoints, key=lambda checkpoint: checkpoint.sequence)
        end, _ = check(rows, [(c.sequence, c.sha256) for c in checkpoints])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CorruptionError("The file is damaged, or is no export of a ledger.") from None
    if end > last.sequence:
        raise CorruptionError(f"No checkpoint vouches for the entries after {last.sequence}.")
    return last


def _parsed(lines: Iterable[str]) -> Iterator[Any]:
    return (json.loads(line) for line in lines if line.strip())
