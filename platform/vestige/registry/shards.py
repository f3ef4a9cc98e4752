"""The shards of models and of conversions. Each lies in a vault, under a key of its own."""

import json
import uuid
from collections.abc import Collection, Iterator, Set
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from pydantic import BaseModel

from audits.findings import Figure
from unlearning.face.shards.index import Shard, ShardIndex, ShardRecipe
from unlearning.face.shards.store import ShardStore
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.gallery.vault import Shelf, Vault
from vestige.registry.models import Conversion, ModelVersion, RegisteredModel

_PEOPLE = "people"
# A shard's id begins as its model's does, so that even a crashed writer's leavings are known.
_SHARED_DIGITS = 12


class StoredShard(BaseModel):
    """`sources` is a hash of the files that it was trained on, which were chosen at `listed_at`."""

    id: UUID
    shard: Shard
    sources: str
    listed_at: datetime

    @property
    def vault(self) -> Vault:
        return Vault(self.id, Shelf.SHARDS)

    @property
    def paths(self) -> list[StoredPath]:
        return [Shelf.SHARDS.folder / str(self.id) / name for name in (_PEOPLE, *self.shard.files)]

    @property
    def people(self) -> set[str]:
        """Their pseudonyms."""
        return set(json.loads(self.vault.read(_PEOPLE)))


class Sharding(BaseModel):
    """By number. A conversion's may lack some, and has `figures` once it has been measured.

    `merged` is the hash of the model that they give, before any key.
    """

    recipe: ShardRecipe
    shards: dict[int, StoredShard] = {}
    merged: str = ""
    figures: dict[str, Figure] = {}

    @classmethod
    def of(cls, version: ModelVersion) -> "Sharding | None":
        return cls.model_validate(version.sharding) if version.sharding else None

    @classmethod
    def trials_of(cls, conversion: Conversion) -> list["Sharding"]:
        return list(map(cls.model_validate, conversion.trials))

    @property
    def missing(self) -> list[int]:
        return [number for number in range(self.recipe.shards) if number not in self.shards]

    @property
    def photos(self) -> int:
        return sum(each.shard.photos for each in self.shards.values())

    @property
    def people(self) -> int:
        return sum(each.shard.people for each in self.shards.values())


class VaultShards(ShardStore):
    """To change them, take a `Draft`, and `keep` what it holds."""

    def __init__(self, sharding: Sharding) -> None:
        stored = [sharding.shards[number] for number in range(sharding.recipe.shards)]
        self._vaults = {name: each.vault for each in stored for name in each.shard.files}
        self._index = ShardIndex(
            recipe=sharding.recipe,
            shards=[each.shard for each in stored],
            merged=[sharding.merged] if sharding.merged else [],
        )

    def __str__(self) -> str:
        return "the model's shards"

    def find_index(self) -> ShardIndex:
        return self._index

    def _read(self, sha256: str) -> bytes | None:
        return self._vaults[sha256].find(sha256) if sha256 in self._vaults else None

    def save(self, index: ShardIndex, files: Collection[bytes] = ()) -> None:
        raise TypeError("Stored shards never change.")


def keep(
    model: RegisteredModel,
    store: ShardStore,
    number: int,
    *,
    people: Collection[str],
    sources: str,
    listed_at: datetime,
) -> StoredShard:
    """Under the model's lock, and in the transaction that comes to name it."""
    own = UUID(model.id.hex[:_SHARED_DIGITS] + uuid.uuid4().hex[_SHARED_DIGITS:])
    shard = store.index.shards[number]
    stored = StoredShard(id=own, shard=shard, sources=sources, listed_at=listed_at)
    stored.vault.create_key()
    stored.vault.write(_PEOPLE, json.dumps(sorted(people)).encode())
    for name in shard.files:
        stored.vault.write(name, store.read(name))
    return stored


def give(version: ModelVersion, sharding: Sharding | None) -> None:
    version.sharding = sharding and sharding.model_dump(mode="json", exclude={"figures"})
    version.save(update_fields=["sharding"])


def set_trials(conversion: Conversion, trials: Collection[Sharding]) -> None:
    conversion.trials = [trial.model_dump(mode="json") for trial in trials]
    conversion.save(update_fields=["trials"])


def destroy_unused(model: RegisteredModel, kept: Collection[ModelVersion]) -> None:
    """Under the model's lock: all but those of the `kept` versions, and of its conversion."""
    model.versions.exclude(id__in=[v.id for v in kept]).exclude(sharding=None).update(sharding=None)
    trials = (Sharding.trials_of(each) for each in Conversion.objects.filter(model=model))
    used = [*filter(None, map(Sharding.of, kept)), *(trial for own in trials for trial in own)]
    for owner in _owners(model) - {s.id for sharding in used for s in sharding.shards.values()}:
        Vault(owner, Shelf.SHARDS).destroy()


def listing(pseudonyms: Collection[str], passing_over: Set[UUID]) -> Iterator[str]:
    """Each shard that can still be opened, and that lists any of these people."""
    for model in RegisteredModel.objects.recognisers():
        for owner in sorted(_owners(model) - passing_over):
            with suppress(CorruptionError):
                if set(json.loads(Vault(owner, Shelf.SHARDS).read(_PEOPLE))).isdisjoint(pseudonyms):
                    continue
            # So does one that does not say who is in it.
            if Vault(owner, Shelf.SHARDS).has_key():
                yield f"a shard of {model}"


def _owners(model: RegisteredModel) -> set[UUID]:
    own = model.id.hex[:_SHARED_DIGITS]
    return {owner for owner in Shelf.SHARDS.owners() if owner.hex.startswith(own)}
