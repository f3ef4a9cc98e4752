"""List the files that an inventory has not cleared.

A stamp changes with anything that is done to a file, and with any name that a folder gains or
loses. An inventory has every path, with the stamp that a file had when it was cleared, or that a
folder had when all of its names were entered. Each listing checks the stamp of every path.

This runs as a program, on the standard library alone. In a busy process, each of a million calls
to the system would wait its turn for the interpreter. Paths are bytes, which is quickest.
"""
# ruff: noqa: PTH114, PTH116, PTH120, PTH121, PTH208

import json
import marshal
import os
import sys
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from stat import S_ISDIR, S_ISREG

STAMP_TYPE = "q"
_NO_STAMP, _CHECKSUM_BYTES = 0, 4
# The change time cannot be set by hand, as the modification time can.
_STAMPED = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
# Others, such as a file server or a mounted bucket, may leave a folder's times as they were.
_EXACT_FILE_SYSTEMS = {"ext4", "xfs", "zfs", "tmpfs", "overlay"}


class Inventory:
    """Nothing that was changed since `settled` is known by its stamp, as it could change again."""

    def __init__(self, stamps: dict[bytes, int], cleared: set[int], settled: int) -> None:
        self._stamps, self._cleared, self._settled = stamps, cleared, settled
        self._exact_devices = _exact_devices()

    def uncleared(self, folders: list[str]) -> Iterator[tuple[str, int | None]]:
        """Follow links, since a store may be one, and fail on a folder that cannot be listed."""
        stamps, waiting = self._stamps, self._changed()
        waiting += self._entered(list(map(os.fsencode, folders)))
        while waiting:
            try:
                status = os.stat(path := waiting.pop())
                stamps[path] = _NO_STAMP
                stamp = hash(_STAMPED(status)) if status.st_ctime_ns < self._settled else None
                if S_ISDIR(status.st_mode) and not self._leads_in_a_circle(path):
                    waiting += self._entered([b"%s/%s" % (path, n) for n in os.listdir(path)])
                    if stamp and status.st_dev in self._exact_devices:
                        stamps[path] = stamp
                elif S_ISREG(status.st_mode) and stamp and stamp in self._cleared:
                    stamps[path] = stamp
                elif S_ISREG(status.st_mode):
                    yield os.fsdecode(path), stamp
            except (FileNotFoundError, NotADirectoryError):
                del stamps[path]
                # A broken link can come to life with no change to its folder.
                if (folder := os.path.dirname(path)) in stamps:
                    stamps[folder] = _NO_STAMP

    def _changed(self) -> list[bytes]:
        changed, stat = [], os.stat
        for path, stamp in self._stamps.items():
            try:
                if stamp == _NO_STAMP or stamp != hash(_STAMPED(stat(path))):
                    changed.append(path)
            except OSError:
                changed.append(path)
        return changed

    def _entered(self, paths: list[bytes]) -> list[bytes]:
        """Those that are new."""
        new = dict.fromkeys((path for path in paths if path not in self._stamps), _NO_STAMP)
        self._stamps.update(new)
        return list(new)

    def _leads_in_a_circle(self, folder: bytes) -> bool:
        if not os.path.islink(folder):
            return False
        above = map(os.fsencode, Path(os.fsdecode(folder)).parents)
        return any(each in self._stamps and os.path.samefile(each, folder) for each in above)


def files_under(folder: str) -> list[str]:
    return [path for path, _ in Inventory({}, set(), 0).uncleared([folder])]


def read_stamps(row: Path) -> set[int]:
    stamps = array(STAMP_TYPE)
    with suppress(FileNotFoundError):
        content = row.read_bytes()
        stamps.frombytes(content[: len(content) - len(content) % stamps.itemsize])
    return set(stamps)


def _exact_devices() -> set[int]:
    try:
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return set()
    exact = (m for m in mounts if m.partition(" - ")[2].partition(" ")[0] in _EXACT_FILE_SYSTEMS)
    return {os.makedev(*map(int, mount.split()[2].split(":"))) for mount in exact}


def _load(inventory: Path) -> tuple[list[str], dict[bytes, int]]:
    """Nothing of one that is damaged, since a path that it had lost would not be looked at."""
    with suppress(FileNotFoundError, ValueError, EOFError), inventory.open("rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if int.from_bytes(checksum) == zlib.crc32(content):
            folders, stamps = marshal.loads(content)
            return folders, stamps
    return [], {}


def _main(inventory: Path, newly_cleared: Path, settled: int, folders: list[str]) -> None:
    (earlier, stamps), cleared = _load(inventory), read_stamps(newly_cleared)
    if earlier != folders:
        cleared, stamps = cleared | set(stamps.values()), {}
    for row in Inventory(stamps, cleared, settled).uncleared(folders):
        print(json.dumps(row))
    with inventory.open("wb") as file:
        content = marshal.dumps((folders, stamps))
        file.writelines([zlib.crc32(content).to_bytes(_CHECKSUM_BYTES), content])
    newly_cleared.write_bytes(b"")


if __name__ == "__main__":
    _main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
