"""Take people out of a model's shards, and merge it anew."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.keys import ModelKey
from unlearning.face.people import FacePhoto
from unlearning.face.record import ListedPhoto, Rebuild, UsedPhoto
from unlearning.face.rekeying import key_between, noise_for, rekeyed
from unlearning.face.shards.changes import merge
from unlearning.face.shards.index import ShardList
from unlearning.face.shards.runs import Trainer, train_left_out
from unlearning.face.shards.store import ShardStore
from unlearning.face.shards.training import merged_and_noted
from unlearning.progress import Progress


@dataclass(frozen=True)
class Rebuilt:
    model: FaceModel
    rebuild: Rebuild
    photos: list[UsedPhoto]
    unlisted: list[ListedPhoto]
    warnings: list[str]


def rebuilt_without(
    model: FaceModel,
    base: FaceModel,
    store: ShardStore,
    photos: Sequence[FacePhoto],
    *,
    subjects: Collection[str],
    trainer: Trainer | None,
    progress: Progress,
) -> Rebuilt:
    """It also trains any shard that was left out before, if its photos are at hand."""
    key, index = _key_of(model, base, store), store.index
    tags = {index.recipe.tag(subject): subject for subject in subjects}
    lists = {number: store.list_of(number) for number in map(index.recipe.shard_of, subjects)}
    known = {*index.erased, *(person for listed in lists.values() for person in listed.people)}
    for tag in tags.keys() - known:
        raise InputError(f"Unknown subject {tags[tag]!r}: no shard of {store} lists that person.")
    kept = {
        number: ShardList.of(photo for photo in listed.photos if photo.person not in tags)
        for number, listed in lists.items()
        if listed.people & tags.keys()
    }
    destroyed = filter(None, (index.shards[number].weights_sha256 for number in kept))
    store.relist(kept, index.adding("erased", tags).adding("destroyed", destroyed))
    again = train_left_out(base, store, photos, trainer, progress)
    progress("Merging the shards", 0)
    merged = merged_and_noted(base, store)
    gone = [photo for listed in lists.values() for photo in listed.photos if photo.person in tags]
    used = [photo for number in again for photo in store.list_of(number).photos]
    return Rebuilt(
        merged if key is None else rekeyed(merged, key, noise_for(merged)),
        Rebuild(
            merged_sha256=merged.sha256,
            shards=len(index.shards),
            trained_again=again,
            left_out=store.index.left_out,
        ),
        [
            UsedPhoto(sha256=p.sha256, fingerprint=p.fingerprint, erased=p.person in tags)
            for p in (*gone, *used)
        ],
        gone,
        _warnings(store),
    )


def _key_of(model: FaceModel, base: FaceModel, store: ShardStore) -> ModelKey | None:
    """All the keys that the model has had, as one. Its templates need the new model under it."""
    if base.sha256 == store.index.recipe.base_sha256 and model.sha256 in store.index.merged:
        return None
    if (key := key_between(merge(base, store), model)) is None:
        raise InputError(
            f"This model is not one that {store} has given. Name the newest that it gave."
        )
    return key


def _warnings(store: ShardStore) -> list[str]:
    index, warnings = store.index, []
    if left_out := index.left_out:
        people = sum(index.shards[number].people for number in left_out)
        warnings.append(
            f"{len(left_out)} of the {len(index.shards)} shards, with {people} other people, are "
            "left out of the model. A later run that has their photos puts them back."
        )
    if index.recipe.is_trained_by_owner:
        warnings.append(
            "The files and lists from which an owner's old shards were taken still hold the "
            "subjects. Delete them."
        )
    return warnings
