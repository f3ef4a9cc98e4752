"""The journal's documents, as they lie in the key folder."""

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


def read(pattern: str) -> Iterator[dict[str, Any]]:
    for path in sorted(folder().glob(f"{pattern}.json")):
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            raise CorruptionError(f"The journal's file {path} is damaged.") from None
        if content["format"] > FORMAT:
            raise CorruptionError("The journal was written by a later release of Vestige.")
        if content["format"] < 3:
            # It was `relocate` for models whose owner had never chosen that.
            content.get("model", {}).pop("default_method", None)
            for row in content.get("requests", ()):
                row["is_purged"], row["purge_on"] = row.pop("is_shed"), row.pop("shed_on")
        yield content


def write(name: str, **content: object) -> None:
    write_atomically(folder() / f"{name}.json", rows.encoded({"format": FORMAT, **content}))


def lock() -> FileLock:
    return FileLock(settings.HOME.keys / ".journal.lock")


def folder() -> Path:
    path: Path = settings.HOME.keys / "journal"
    return path
