"""The files that commands write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unlearning.files import write_atomically
from vestige.core.errors import InputError


def check_output(out: Path, inputs: list[Path | None], *, flag: str = "--out") -> None:
    if out.is_dir():
        raise InputError(f"{flag} {out} is a folder. Name the file to write.")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{flag} would overwrite an input, which is still needed.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{flag} {out} cannot be written: {folder} is not a writable folder.")


def write_output(path: Path, content: bytes) -> None:
    with explaining_failure(path):
        write_atomically(path, content)


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
