"""Signed checkpoints. They lie in the key folder, out of reach of whoever edits the database."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.http import HttpResponseBase
from django.utils import timezone
from pydantic import ValidationError

from unlearning.files import write_atomically
from vestige.accounts.models import Duty, User
from vestige.core.downloads import download
from vestige.core.errors import CorruptionError
from vestige.ledger import chain
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.chain import GENESIS, Checkpoint, Header
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints, journal

_MOST_UNSIGNED = 300


def public_key() -> str:
    return _key().public_key().public_bytes_raw().hex()


def check(*, from_start: bool = True) -> tuple[int, str]:
    """Return the last entry's number and hash. Unless `from_start`, trust the last checkpoint."""
    signed = read_all() if from_start else read_all(last=1)
    heads = [(checkpoint.sequence, checkpoint.sha256) for checkpoint in signed]
    after = heads[-1] if heads and not from_start else (0, GENESIS)
    if after[0] and not Entry.objects.filter(sequence=after[0], sha256=after[1]).exists():
        return check()
    heads += [head] if (head := journal.last_entry())[0] else []
    entries = Entry.objects.filter(sequence__gt=after[0]).iterator()
    return chain.check((entry.fields for entry in entries), heads, after=after)


def make() -> Checkpoint | None:
    """Sign the ledger's head, once the entries since the last checkpoint have been checked."""
    sequence, sha256 = check(from_start=False)
    if not sequence:
        return None
    if not (path := _folder() / f"{sequence:012}.json").exists():
        # A restore must be able to bring back every entry that a checkpoint vouches for.
        journal.record_all()
        unsigned = Checkpoint(sequence=sequence, sha256=sha256, at=timezone.now().isoformat())
        write_atomically(path, unsigned.signed(_key()).model_dump_json().encode(), replace=False)
    return _read(path)


def make_if_far_behind() -> None:
    """Each certificate checks the entries since the last one, so those must stay few."""
    if ledger.head() - sum(each.sequence for each in read_all(last=1)) > _MOST_UNSIGNED:
        make()


def read_all(*, last: int | None = None) -> list[Checkpoint]:
    names = sorted(glob.glob("[0-9]*.json", root_dir=_folder()))  # noqa: PTH207
    return [_read(_folder() / name) for name in (names[-last:] if last else names)]


def export() -> Iterator[bytes]:
    """JSON Lines. The checkpoint is made now, so that a fault shows before anything is sent."""
    end = head.sequence if (head := make()) else 0
    header = Header(key=public_key(), checkpoints=[c for c in read_all() if c.sequence <= end])

    def lines() -> Iterator[bytes]:
        yield header.model_dump_json().encode() + b"\n"
        for entry in Entry.objects.filter(sequence__lte=end).iterator():
            yield json.dumps(entry.fields).encode() + b"\n"

    return lines()


def _read(path: Path) -> Checkpoint:
    try:
        checkpoint = Checkpoint.model_validate_json(path.read_bytes())
    except ValidationError:
        raise CorruptionError(f"The checkpoint {path.name} is damaged.") from None
    checkpoint.check(_key().public_key())
    return checkpoint


def _key() -> Ed25519PrivateKey:
    path: Path = settings.HOME.keys / "ledger.key"
    if not path.exists():
        write_atomically(path, Ed25519PrivateKey.generate().private_bytes_raw(), replace=False)
    return Ed25519PrivateKey.from_private_bytes(path.read_bytes())


def _folder() -> Path:
    folder: Path = settings.HOME.keys / "checkpoints"
    return folder


def exported(actor: User) -> HttpResponseBase:
    actor.require(Duty.INSPECT_LEDGER)
    ledger.append(Action.LEDGER_EXPORTED, actor=actor)
    return download(checkpoints.export(), "ledger.jsonl", "application/jsonl")
