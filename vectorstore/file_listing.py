"""List the files that an inventory does not know, and take from it those that are gone.

An inventory is a row of 8-byte stamps. A file's stamp changes with anything that is done to it.

This runs as a program, on the standard library alone. In a busy process, each of a million calls
to the system would wait its turn for the interpreter.
"""

import json
import os
import sys
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

STAMP_TYPE = "q"


def files_under(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Follow links, since a store may be one, and fail on a folder that cannot be listed."""
    waiting, visited = [folder], set[tuple[int, int]]()
    while waiting:
        try:
            handle = os.open(parent := waiting.pop(), os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            continue
        try:
            own = os.fstat(handle)
            names = [] if (own.st_dev, own.st_ino) in visited else _names_in(handle)
            visited.add((own.st_dev, own.st_ino))
            for name, is_folder in names:
                if is_folder:
                    waiting.append(f"{parent}/{name}")
                    continue
                try:
                    status = os.stat(name, dir_fd=handle)
                except FileNotFoundError:
                    continue
                if S_ISREG(status.st_mode):
                    yield f"{parent}/{name}", status
                elif S_ISDIR(status.st_mode):
                    waiting.append(f"{parent}/{name}")
        finally:
            os.close(handle)


def _names_in(handle: int) -> list[tuple[str, bool]]:
    try:
        return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(handle)]
    except FileNotFoundError:
        return []


def read_stamps(inventory: Path) -> set[int]:
    stamps = array(STAMP_TYPE)
    with suppress(FileNotFoundError):
        content = inventory.read_bytes()
        stamps.frombytes(content[: len(content) - len(content) % stamps.itemsize])
    return set(stamps)


def _main(inventory: Path, folders: list[str]) -> None:
    known, kept = read_stamps(inventory), array(STAMP_TYPE)
    for folder in folders:
        for path, status in files_under(folder):
            # The change time cannot be set by hand, as the modification time can.
            changed = status.st_ctime_ns
            stamp = hash((status.st_ino, status.st_size, status.st_mtime_ns, changed))
            if stamp in known:
                kept.append(stamp)
            else:
                print(json.dumps([path, stamp, changed]))
    # If this is cut short, the files that it loses are only read again.
    inventory.write_bytes(kept)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2:])
