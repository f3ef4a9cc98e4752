"""What a model's shards are made of. Free of torch."""

import hashlib
import hmac
from collections.abc import Iterable, Mapping
from typing import Literal, Self

from pydantic import Field

from unlearning.errors import InputError
from unlearning.face.record import Frozen, Hash, ListedPhoto
from unlearning.face.settings import ShardSettings, TrainingSettings, parse_as

MAX_SHARDS = 1024
# A margin loss learns by telling people apart.
MIN_PEOPLE = 2


class ShardList(Frozen):
    photos: list[ListedPhoto] = []

    @classmethod
    def of(cls, photos: Iterable[ListedPhoto]) -> Self:
        return cls(photos=sorted(photos, key=lambda photo: (photo.sha256, photo.person)))

    @property
    def content(self) -> bytes:
        return self.model_dump_json().encode()

    @property
    def people(self) -> set[str]:
        return {photo.person for photo in self.photos}


class Shard(Frozen):
    """Its two files are known by their hashes. `run_on` is empty if its owner trained it."""

    list_sha256: Hash
    people: int
    photos: int
    weights_sha256: Hash | None = None
    run_on: str = ""

    @classmethod
    def listing(cls, listed: ShardList) -> Self:
        sha256 = hashlib.sha256(listed.content).hexdigest()
        return cls(list_sha256=sha256, people=len(listed.people), photos=len(listed.photos))

    @property
    def is_left_out(self) -> bool:
        """Whether it waits to be trained."""
        return self.weights_sha256 is None and self.people >= MIN_PEOPLE

    @property
    def files(self) -> list[str]:
        return [self.list_sha256, *filter(None, [self.weights_sha256])]


class ShardRecipe(Frozen):
    """With the photos, all that decides the model's bytes.

    `is_scale_chosen` says that `settings.merge_scale` was chosen here, with everybody in.
    """

    base_sha256: Hash
    shards: int = Field(ge=1, le=MAX_SHARDS)
    seed: int
    settings: ShardSettings
    is_scale_chosen: bool = False
    is_trained_by_owner: bool = False

    def tag(self, identifier: str) -> str:
        return hmac.new(f"shards {self.seed}".encode(), identifier.encode(), "sha256").hexdigest()

    def shard_of(self, identifier: str) -> int:
        return int(self.tag(identifier), 16) % self.shards

    def with_scale(self, scale: float, *, is_chosen: bool) -> Self:
        settings = self.settings.model_copy(update={"merge_scale": scale})
        return self.model_copy(update={"settings": settings, "is_scale_chosen": is_chosen})


def recipe_for(
    base_sha256: str,
    shards: int,
    settings: Mapping[str, object],
    seed: int,
    *,
    by_owner: bool = False,
) -> ShardRecipe:
    """One shard is plain training, with its defaults."""
    if not 1 <= shards <= MAX_SHARDS:
        raise InputError(f"The number of shards is from 1 to {MAX_SHARDS}.")
    if shards == 1:
        settings = {**TrainingSettings().model_dump(), "merge_scale": 1, **settings}
    parsed = parse_as(ShardSettings, settings, "training in shards")
    if shards == 1 and parsed.merge_scale != 1:
        raise InputError("One shard is plain training, so its merge_scale is 1.")
    if shards > 1 and parsed.keep_classifier:
        raise InputError("Each shard has classes of its own, so no classifier can be kept.")
    return ShardRecipe(
        base_sha256=base_sha256,
        shards=shards,
        seed=seed,
        settings=parsed,
        is_trained_by_owner=by_owner,
    )


class ShardIndex(Frozen):
    """`erased` are people's tags, `destroyed` the hashes of weights that held somebody erased, and
    `merged` those of every model that it has given.
    """

    format: Literal["vestige.shards"] = "vestige.shards"
    version: Literal[1] = 1
    recipe: ShardRecipe
    shards: list[Shard]
    erased: list[Hash] = []
    destroyed: list[Hash] = []
    merged: list[Hash] = []

    @property
    def files(self) -> set[str]:
        return {name for shard in self.shards for name in shard.files}

    @property
    def left_out(self) -> list[int]:
        return [number for number, shard in enumerate(self.shards) if shard.is_left_out]

    def with_shards(self, changed: Mapping[int, Shard]) -> Self:
        shards = [changed.get(number, shard) for number, shard in enumerate(self.shards)]
        return self.model_copy(update={"shards": shards})

    def adding(self, field: Literal["erased", "destroyed", "merged"], more: Iterable[str]) -> Self:
        return self.model_copy(update={field: sorted({*getattr(self, field), *more})})
