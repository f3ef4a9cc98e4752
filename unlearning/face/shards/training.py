"""Train a recogniser in shards, or bring its shards up to date."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from unlearning.errors import DivergedError, InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.record import ListedPhoto
from unlearning.face.shards.changes import merge
from unlearning.face.shards.index import (
    MIN_PEOPLE,
    Shard,
    ShardIndex,
    ShardList,
    ShardRecipe,
    recipe_for,
)
from unlearning.face.shards.runs import Trainer, train_left_out
from unlearning.face.shards.scale import choose_scale
from unlearning.face.shards.store import DamagedShardError, ShardStore
from unlearning.progress import Progress, silent


class WaitingError(InputError):
    """Some shards have yet to be trained by their owner."""


def train_in_shards(
    base: FaceModel,
    photos: Sequence[FacePhoto],
    store: ShardStore,
    *,
    shards: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    trainer: Trainer | None = None,
    progress: Progress = silent,
) -> FaceModel:
    """Return the model that the recipe gives on `photos`, less anybody erased from `store`.

    Only shards whose photos have changed are trained, so the same call resumes a run, takes in new
    people, and puts back a shard that was left out. A store keeps the recipe that it began with.
    """
    base.check_trainable()
    known = store.find_index()
    recipe = recipe_of(base, store, shards, settings or {}, seed, trainer is not None)
    erased, members = set(known.erased if known else ()), defaultdict[int, list[FacePhoto]](list)
    for photo in photos:
        if photo.use.may_be_trained and recipe.tag(photo.person) not in erased:
            members[recipe.shard_of(photo.person)].append(photo)
    if all(len({photo.person for photo in own}) < MIN_PEOPLE for own in members.values()):
        raise InputError(
            f"No shard would hold {MIN_PEOPLE} people to train on. Give more people, or fewer "
            "shards."
        )
    lists = {}
    for number in range(recipe.shards):
        progress("Listing the shards", number / recipe.shards)
        if not (known and _is_current(store, number, members[number])):
            lists[number] = list_for(base, members[number], recipe.tag)
    blank = [Shard.listing(ShardList())] * recipe.shards
    store.relist(lists, known or ShardIndex(recipe=recipe, shards=blank))
    train_left_out(base, store, photos, trainer, progress)
    if waiting := store.index.left_out:
        raise WaitingError(f"{len(waiting)} of {recipe.shards} shards have yet to be trained.")
    fix_scale(base, store, photos, progress)
    return merged_and_noted(base, store)


def list_for(
    base: FaceModel, photos: Sequence[FacePhoto], tag: Callable[[str], str] = str
) -> ShardList:
    """Without `tag`, the photos' people are tags already."""
    faces = list(base.embed(crops_of(photos))) if photos else []
    return ShardList.of(
        ListedPhoto(
            person=tag(photo.person),
            sha256=photo.digest,
            fingerprint=photo.fingerprint,
            face=base.metric.comparable(face).astype("<f2").tobytes().hex(),
        )
        for photo, face in zip(photos, faces, strict=True)
    )


def fix_scale(
    base: FaceModel, store: ShardStore, photos: Sequence[FacePhoto], progress: Progress
) -> None:
    """Unless the recipe has one. Without reference people it is 1, the plain mean."""
    if (recipe := store.index.recipe).settings.merge_scale is None:
        references = [photo for photo in photos if photo.use is Use.REFERENCE]
        chosen = choose_scale(base, store, references, progress)
        recipe = recipe.with_scale(chosen or 1, is_chosen=chosen is not None)
        store.save(store.index.model_copy(update={"recipe": recipe}))


def merged_and_noted(base: FaceModel, store: ShardStore) -> FaceModel:
    model, shape = merge(base, store), base.crop_shape
    if not np.isfinite(model.embed(np.full((1, shape.height, shape.width, 3), 99, np.uint8))).all():
        raise DivergedError(
            "The merged model gives NaN. Keep batch normalisation frozen in each shard, or start "
            "again with a lower merge_scale."
        )
    store.save(store.index.adding("merged", [model.sha256]))
    return model


def recipe_of(
    base: FaceModel,
    store: ShardStore,
    shards: int | None,
    settings: Mapping[str, object],
    seed: int | None,
    has_trainer: bool,
) -> ShardRecipe:
    """What is left out is as the store has it, and what is given must agree with that."""
    if (known := store.find_index()) is None:
        if shards is None:
            raise InputError(f"Say how many shards to train, since {store} has none yet.")
        return recipe_for(base.sha256, shards, settings, seed or 0, by_owner=has_trainer)
    old = known.recipe
    asked = recipe_for(
        base.sha256,
        old.shards if shards is None else shards,
        old.settings.model_dump() | dict(settings),
        old.seed if seed is None else seed,
        by_owner=has_trainer,
    )
    aspects = {
        "base_sha256": "another base",
        "shards": f"{old.shards} shards",
        "seed": f"the seed {old.seed}",
        "settings": "other settings",
        "is_trained_by_owner": "its owner's script" if old.is_trained_by_owner else "no script",
    }
    for name, words in aspects.items():
        if getattr(asked, name) != getattr(old, name):
            raise InputError(
                f"The recipe of {store} has {words}, and cannot change. For another recipe, name a "
                "new folder, and list nobody who was erased from this one."
            )
    return old


def _is_current(store: ShardStore, number: int, photos: Sequence[FacePhoto]) -> bool:
    """A damaged shard is not, so that training again mends it."""
    tag, weights = store.index.recipe.tag, store.index.shards[number].weights_sha256
    try:
        listed = [(photo.sha256, photo.person) for photo in store.list_of(number).photos]
        if weights:
            store.read(weights)
    except DamagedShardError:
        return False
    return listed == sorted((photo.digest, tag(photo.person)) for photo in photos)
