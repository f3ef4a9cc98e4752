"""Where a model's shards are kept. Free of torch."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path

from filelock import FileLock

from unlearning.errors import InputError
from unlearning.face.shards.index import Shard, ShardIndex, ShardList
from unlearning.files import MEGABYTE, read_input, write_atomically

INDEX = "shards.json"
_LOCK = ".lock"
_HARMLESS = (INDEX, _LOCK, ".DS_Store", "Thumbs.db", "desktop.ini")
_OURS = re.compile(rf"\.?([0-9a-f]{{64}}\.(shard|checkpoint)|{INDEX})(\..+\.partial)?")


class DamagedShardError(InputError):
    """A file is missing, or is not the one that the index names."""


def file_name(sha256: str) -> str:
    return f"{sha256}.shard"


class ShardStore(ABC):
    """An index, and the files that it names by their hashes."""

    @abstractmethod
    def find_index(self) -> ShardIndex | None: ...

    @abstractmethod
    def _read(self, sha256: str) -> bytes | None: ...

    @abstractmethod
    def save(self, index: ShardIndex, files: Collection[bytes] = ()) -> None:
        """Add the files, put the index in place, and destroy whatever it does not name."""

    def strays(self) -> list[str]:
        """What else lies here, and so may be an old shard."""
        return []

    def checkpoint(self, shard: Shard) -> Path | None:
        return None

    @property
    def index(self) -> ShardIndex:
        if (index := self.find_index()) is None:
            raise InputError(f"{self} holds no shards. Train the model in shards first.")
        return index

    def read(self, sha256: str) -> bytes:
        if (content := self._read(sha256)) is None:
            raise DamagedShardError(f"The file {file_name(sha256)} of {self} is missing.")
        if hashlib.sha256(content).hexdigest() != sha256:
            raise DamagedShardError(
                f"The file {file_name(sha256)} of {self} is not the one that was written."
            )
        return content

    def list_of(self, number: int) -> ShardList:
        return ShardList.model_validate_json(self.read(self.index.shards[number].list_sha256))

    def relist(self, lists: Mapping[int, ShardList], index: ShardIndex | None = None) -> None:
        """Give some shards new lists. Their weights go, since those learnt from the old ones."""
        changed = {number: Shard.listing(listed) for number, listed in lists.items()}
        self.save((index or self.index).with_shards(changed), [x.content for x in lists.values()])


class ShardFolder(ShardStore):
    """A crash leaves the old index or the new one, each with all of its files."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._index = self._on_disk()

    def __str__(self) -> str:
        return f"the shard folder {self.path}"

    def find_index(self) -> ShardIndex | None:
        return self._index

    def _read(self, sha256: str) -> bytes | None:
        if (path := self.path / file_name(sha256)).exists():
            return read_input(path, what="shard", limit=4096 * MEGABYTE)
        self._check_unchanged()
        return None

    def save(self, index: ShardIndex, files: Collection[bytes] = ()) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path / _LOCK):
                self._check_unchanged()
                for content in files:
                    name = file_name(hashlib.sha256(content).hexdigest())
                    write_atomically(self.path / name, content)
                write_atomically(self.path / INDEX, index.model_dump_json(indent=1).encode())
                self._index = index
                self._destroy_unnamed()
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None

    def strays(self) -> list[str]:
        named = {*_HARMLESS, *map(file_name, self._index.files if self._index else ())}
        held = (path for path in self.path.rglob("*") if path.is_symlink() or not path.is_dir())
        return sorted({str(path.relative_to(self.path)) for path in held} - named)

    def foreign_files(self) -> list[str]:
        return [name for name in self.strays() if not _OURS.fullmatch(name)]

    def checkpoint(self, shard: Shard) -> Path:
        return self.path / f"{shard.list_sha256}.checkpoint"

    def _check_unchanged(self) -> None:
        """Saving over another run's erasure would bring its person back."""
        if self._on_disk() != self._index:
            raise InputError(f"Another run has changed {self}. Run this one again.")

    def _destroy_unnamed(self) -> None:
        waiting = {self.index.shards[number].list_sha256 for number in self.index.left_out}
        for name in filter(_OURS.fullmatch, self.strays()):
            if not (".checkpoint" in name and name.lstrip(".")[:64] in waiting):
                (self.path / name).unlink(missing_ok=True)

    def _on_disk(self) -> ShardIndex | None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The shard folder {self.path} is a file.")
        if not (path := self.path / INDEX).exists():
            return None
        content = read_input(path, what="index of shards", limit=256 * MEGABYTE)
        try:
            index = ShardIndex.model_validate(json.loads(content))
        except ValueError:
            index = None
        if index is None or len(index.shards) != index.recipe.shards:
            raise InputError(f"{path} is damaged, or is not an index that this release reads.")
        return index


class Draft(ShardStore):
    """Changes to a store, held in memory until `commit`."""

    def __init__(self, store: ShardStore | None = None) -> None:
        self._store, self._index = store, store.find_index() if store else None
        self.files: dict[str, bytes] = {}

    def __str__(self) -> str:
        return str(self._store or "the draft")

    def find_index(self) -> ShardIndex | None:
        return self._index

    def _read(self, sha256: str) -> bytes | None:
        return self.files.get(sha256) or (self._store._read(sha256) if self._store else None)

    def save(self, index: ShardIndex, files: Collection[bytes] = ()) -> None:
        held = self.files | {hashlib.sha256(content).hexdigest(): content for content in files}
        self._index, self.files = index, {name: held[name] for name in held.keys() & index.files}

    def commit(self) -> None:
        if self._store:
            self._store.save(self.index, self.files.values())
