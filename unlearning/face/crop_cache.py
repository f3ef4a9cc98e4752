"""Aligned crops on disk, so that a large set is aligned once and need not fit in memory."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from unlearning.errors import InputError
from unlearning.face.alignment import Aligner
from unlearning.face.crops import CropShape
from unlearning.face.people import FacePhoto, Use

_HASH = (np.uint8, 32)


class CropCache:
    """The crops are people's faces, unencrypted. `made_by` names the detector, or its absence."""

    def __init__(self, folder: Path, shape: CropShape, made_by: str) -> None:
        kind = hashlib.sha256(repr((shape, made_by)).encode()).hexdigest()[:16]
        self._path = folder / f"crops-{kind}.bin"
        self._record = np.dtype(
            [
                ("fingerprint", _HASH),
                ("crop", np.uint8, (shape.height, shape.width, 3)),
                ("file", _HASH),
            ]
        )

    @contextmanager
    def room_for(self, photos: int) -> Iterator[None]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
        except OSError as error:
            raise InputError(
                f"The cache {self._path} cannot be written: {error.strerror}."
            ) from None
        with FileLock(self._path.with_suffix(".lock")):
            held = self._path.stat().st_size // self._record.itemsize
            keys = self._mapped(held)["file"] if held else ()
            # A record's key is written last, so one without a key is free.
            self._rows = {key.tobytes(): row for row, key in enumerate(keys) if key.any()}
            self._free = max(self._rows.values(), default=-1) + 1
            self._records = self._mapped(self._free + max(photos, 1))
            yield

    def photo(self, content: bytes, *, person: str, use: Use, align: Aligner) -> FacePhoto:
        key, records = hashlib.sha256(content).digest(), self._records
        if key not in self._rows:
            made = FacePhoto.from_file(content, person=person, use=use, align=align)
            self._append(bytes.fromhex(made.fingerprint) + made.crop.tobytes() + key)
            self._rows[key], self._free = self._free, self._free + 1
        row = self._rows[key]
        return FacePhoto(
            person, use, records["crop"][row], records["fingerprint"][row].tobytes().hex()
        )

    def _append(self, record: bytes) -> None:
        # Not through the mapping, where a full disk would kill the process.
        try:
            with self._path.open("r+b") as file:
                file.seek(self._free * len(record))
                file.write(record)
        except OSError as error:
            raise InputError(
                f"The cache {self._path} cannot be written: {error.strerror}."
            ) from None

    def _mapped(self, records: int) -> np.memmap:
        size = records * self._record.itemsize
        if self._path.stat().st_size < size:
            os.truncate(self._path, size)
        return np.memmap(self._path, self._record, mode="r", shape=records)
