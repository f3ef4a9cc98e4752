"""Tell a machine's troubles from a job's own, since each is dealt with differently."""

import errno
import sys
from collections.abc import Iterator

from django.db import InterfaceError, OperationalError

from vestige.core.errors import StorageError, VestigeError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# SQLite, PostgreSQL, FAISS and safetensors each have their own words, and no error number.
_FULL = ("disk is full", "no space left")
_NO_MEMORY = ("out of memory", "can't allocate memory", "failed to allocate memory", "bad_alloc")


def transient_cause(error: BaseException) -> str:
    """What stands in the way, if it is something that the job need only wait out."""
    for cause in _chain(error):
        if getattr(cause, "errno", None) in _NO_ROOM or _says(cause, _FULL):
            return "Waiting for room on the disk"
    if isinstance(error, StorageError):
        return "Waiting for the bucket"
    kinds: tuple[type[Exception], ...] = (OperationalError, InterfaceError)
    # The vector store has a connection of its own.
    if psycopg := sys.modules.get("psycopg"):
        kinds += (psycopg.OperationalError, psycopg.InterfaceError)
    return "Waiting for the database" if isinstance(error, kinds) else ""


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(c, MemoryError) or _says(c, _NO_MEMORY) for c in _chain(error))


def _says(error: BaseException, phrases: tuple[str, ...]) -> bool:
    """Our own errors may quote a user's words."""
    return not isinstance(error, VestigeError) and any(p in str(error).lower() for p in phrases)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__
