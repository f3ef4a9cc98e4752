"""The journal's documents, as they lie in the key folder.

Every scan looks at every file, so the numerous documents share packs, which stay small enough to be
written anew with each change. A document that an earlier release wrote keeps its own file.
"""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings
from filelock import FileLock

from unlearning.files import write_atomically
from vestige.core.errors import CorruptionError
from vestige.recovery import rows

FORMAT = 3
PACK = ".pack"
# By folder, how many letters the names in one pack share. Requests are spread over 4,096 packs,
# and the ledger has one for every hundred entries.
_SHARED_LETTERS = {"cases": 3, "ledger": 10}
_LONGEST_PACKED = 50_000


def read(pattern: str) -> Iterator[dict[str, Any]]:
    """In the order of their names. The pattern is a name, or a folder followed by `/*`."""
    loose = ((path.stem, path, path.read_bytes()) for path in _files(f"{pattern}.json"))
    for _, path, encoded in heapq.merge(loose, _packed(pattern)):
        try:
            content = json.loads(encoded)
        except ValueError:
            raise _damage_in(path) from None
        if content["format"] > FORMAT:
            raise CorruptionError("The journal was written by a later release of Vestige.")
        if content["format"] < 3:
            # It was `relocate` for models whose owner had never chosen that.
            content.get("model", {}).pop("default_method", None)
            for row in content.get("requests", ()):
                row["is_purged"], row["purge_on"] = row.pop("is_shed"), row.pop("shed_on")
        yield content


def write(name: str, **content: object) -> None:
    """Nothing stays of what the document held before."""
    encoded, loose = rows.encoded({"format": FORMAT, **content}), folder() / f"{name}.json"
    # The next entries would each write a long list's part again.
    is_long = name.startswith("ledger/") and len(encoded) > _LONGEST_PACKED
    if not (shared := _pack_of(name)) or is_long or loose.exists():
        write_atomically(loose, encoded)
        return
    pack, draft = folder() / shared, folder() / "drafts" / "pack"
    with FileLock(settings.HOME.keys / ".packs.lock"):
        # What a killed writer left has other documents too, which may since have been written anew.
        for left in draft.parent.glob("*"):
            left.unlink()
        # Damage to another line stays as it is, and does not stop erasures.
        start = f"{loose.stem} ".encode()
        others = [line for line in _lines_of(pack) if not line.startswith(start)]
        write_atomically(draft, b"\n".join([*others, start + encoded, b""]))
        pack.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.replace(pack)


def documents_in(pack: Path) -> dict[str, bytes]:
    """Each line has a document's name within its folder, a space, and its JSON."""
    lines = _lines_of(pack)
    parted = (line.partition(b" ") for line in lines if line.isascii())
    documents = {key.decode(): encoded for key, _, encoded in parted}
    if len(documents) < len(lines):
        raise _damage_in(pack)
    return documents


def lock() -> FileLock:
    return FileLock(settings.HOME.keys / ".journal.lock")


def folder() -> Path:
    path: Path = settings.HOME.keys / "journal"
    return path


def _pack_of(name: str) -> str | None:
    parent, _, key = name.rpartition("/")
    return f"{parent}/{key[: _SHARED_LETTERS[parent]]}{PACK}" if parent in _SHARED_LETTERS else None


def _packed(pattern: str) -> Iterator[tuple[str, Path, bytes]]:
    wanted = pattern.rpartition("/")[2]
    for pack in _files(shared) if (shared := _pack_of(pattern)) else ():
        for key, encoded in sorted(documents_in(pack).items()):
            if wanted in (key, "*"):
                yield key, pack, encoded


def _lines_of(pack: Path) -> list[bytes]:
    return pack.read_bytes().removesuffix(b"\n").split(b"\n") if pack.exists() else []


def _files(pattern: str) -> list[Path]:
    return sorted(folder().glob(pattern))


def _damage_in(path: Path) -> CorruptionError:
    return CorruptionError(f"The journal's file {path} is damaged.")
