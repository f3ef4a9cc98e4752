"""Is the model the merge of shards that never saw the person? Its evidence is how it was made."""

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from audits.face.list_search import Matches, search_lists
from audits.findings import Figure, Finding, Result, counted, failed, inconclusive
from audits.minimums import TOLERANCE
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.face.record import ListedPhoto
from unlearning.face.rekeying import key_between
from unlearning.face.shards.changes import merge, unpacked
from unlearning.face.shards.runs import ShardRun, Trainer, photos_of, run_on, trained
from unlearning.face.shards.store import ShardStore
from unlearning.face.shards.training import list_for
from unlearning.progress import Progress

_MOST_TRIED = 8


@dataclass(frozen=True)
class ShardEvidence:
    """`identifiers` are the subject's in the shards, and `different` those ruled to be others'.

    Their own shards are trained again, and `others` more. `fetch` gives a shard's photos, if the
    audit's own lack them. `distances` spares later audits of these shards the same training.
    """

    store: ShardStore
    trainer: Trainer | None = None
    identifiers: Collection[str] = ()
    different: Collection[str] = ()
    others: int = 1
    fetch: Callable[[int], Iterable[FacePhoto]] | None = None
    distances: dict[int, float | None] = field(default_factory=dict)

    def has_erased(self, subject: str) -> bool:
        index = self.store.index
        return any(index.recipe.tag(name) in index.erased for name in self.identifiers or [subject])


@dataclass(frozen=True)
class _Repeats:
    """`distances` are None for a shard that came out byte for byte."""

    distances: Mapping[int, float | None]
    lacking: bool
    lists: Mapping[int, Sequence[ListedPhoto]]


def exact(
    after: FaceModel,
    base: FaceModel | None,
    shards: ShardEvidence | None,
    photos: Sequence[FacePhoto],
    *,
    subject: str,
    unlisted: Sequence[ListedPhoto],
    seed: int,
    progress: Progress,
) -> tuple[Finding, list[str]]:
    """`unlisted` is what the erasure took off the lists.

    It also gives those who seem to have the person's photos: by name if `photos` has it, or by tag.
    """
    if shards is None or base is None:
        lacking = "its shards" if shards is None else "the base of its shards"
        return inconclusive(f"The audit was not given {lacking}."), []
    store, index = shards.store, shards.store.index
    names = shards.identifiers or [subject]
    # 1. The file is the merge of the shards that the index names, and no other shard is kept.
    progress("Merging the shards", 0)
    try:
        merged = merge(base, store)
        lists = {number: store.list_of(number).photos for number in range(len(index.shards))}
    except InputError as error:
        return failed(str(error)), []
    is_keyed = merged.sha256 != after.sha256
    if is_keyed and key_between(merged, after) is None:
        return failed("The model is not what its shards merge into."), []
    # 2. Shards that are trained again from their lists come out as they are.
    own = set(map(index.recipe.shard_of, names))
    repeats = _repeat(base, shards, photos, own, f"{after.sha256} {seed}", progress)
    # 3. No list has the person, by identifier, photo or face.
    tags = set(map(index.recipe.tag, names))
    matches = search_lists(
        [photo for listed in (lists | dict(repeats.lists)).values() for photo in listed],
        [
            *list_for(
                base, [p for p in photos if p.person in (subject, *names)], index.recipe.tag
            ).photos,
            *(photo for photo in unlisted if photo.person in tags),
        ],
        tags=tags,
        different=set(map(index.recipe.tag, shards.different)),
        base=base,
    )
    doubts = [*_faults(store, repeats), *matches.doubts]
    worst = min(doubts, key=lambda doubt: doubt.result is not Result.FAIL, default=None)
    found = worst or Finding(result=Result.PASS, summary=_passed(store, repeats, matches, is_keyed))
    found = found.model_copy(update={"figures": _figures(store, repeats, matches)})
    known = {index.recipe.tag(person): person for person in {photo.person for photo in photos}}
    return found, sorted(known.get(tag, tag) for tag in matches.suspects)


def limits(store: ShardStore) -> list[str]:
    """What the finding does not show."""
    recipe = store.index.recipe
    said = [
        "The base model is only declared never to have seen the person. Who was in its maker's "
        "training is unknown.",
        "A shard that the audit did not train again is taken to be what its list and its recorded "
        "hash say.",
        "Whoever holds the old model too can work out how the person's shard changed.",
    ]
    if recipe.is_trained_by_owner:
        said.append(
            "The model's owner trained its shards. That a shard learnt only from its list is the "
            "owner's word, unless the audit ran their script again."
        )
    if recipe.is_scale_chosen:
        said.append(
            f"One setting, the merge scale of {recipe.settings.merge_scale:g}, was chosen once by "
            "trying it on a model that still had everybody in it."
        )
    return said


def _in_turn(store: ShardStore, own: Collection[int], draw: str) -> Iterator[int]:
    """The person's, and then the others in an order that the audited file decides."""
    shards = store.index.shards
    order = random.Random(draw).sample(range(len(shards)), len(shards))
    return (n for n in sorted(order, key=lambda n: n not in own) if shards[n].weights_sha256)


def _repeat(
    base: FaceModel,
    shards: ShardEvidence,
    photos: Sequence[FacePhoto],
    own: Collection[int],
    draw: str,
    progress: Progress,
) -> _Repeats:
    store, recipe = shards.store, shards.store.index.recipe
    if recipe.is_trained_by_owner and shards.trainer is None:
        return _Repeats({}, False, {})
    in_turn, at_hand = list(_in_turn(store, own, draw)), {p.digest: p for p in photos}
    theirs = [number for number in in_turn if number in own]
    wanted, runs = min(len(in_turn), len(theirs) + shards.others), list[ShardRun]()
    for number in in_turn[: wanted + _MOST_TRIED] if shards.fetch else in_turn:
        if len(runs) < wanted:
            at_hand |= {p.digest: p for p in shards.fetch(number)} if shards.fetch else {}
            if listed := photos_of(store.list_of(number), at_hand):
                runs.append(ShardRun(number, listed))
    new = [run for run in runs if run.number not in shards.distances]
    trainer = shards.trainer if recipe.is_trained_by_owner else None
    for number, content in trained(base, recipe, new, trainer, progress):
        kept = store.read(store.index.shards[number].weights_sha256 or "")
        shards.distances[number] = (
            None if content == kept else _distance(base, store, kept, content)
        )
    distances = {r.number: shards.distances[r.number] for r in runs if r.number in shards.distances}
    # For these the search need not take a list's fingerprints and faces on trust.
    fresh = {run.number: list_for(base, run.photos).photos for run in runs}
    return _Repeats(distances, len(distances) < wanted or not distances.keys() >= {*theirs}, fresh)


def _distance(base: FaceModel, store: ShardStore, kept: bytes, again: bytes) -> float:
    old, new = (unpacked(base, content, store.index.recipe) for content in (kept, again))
    zero = torch.zeros(())
    apart = sum(float((old.get(n, zero) - new.get(n, zero)).square().sum()) for n in old | new)
    size = max(sum(float(change.square().sum()) for change in each.values()) for each in (old, new))
    return float((apart / size) ** 0.5) if size else 0


def _faults(store: ShardStore, repeats: _Repeats) -> Iterator[Finding]:
    index = store.index
    if strays := store.strays():
        yield failed(
            f"Files lie among the shards that are none of the present ones ({len(strays)}). "
            "An old shard still holds the person, so they must be deleted."
        )
    for number, shard in enumerate(index.shards):
        # One that learnt nothing is the same whoever was in it.
        if shard.weights_sha256 in index.destroyed and repeats.distances.get(number, 1) is not None:
            yield failed(f"Shard {number} is one that an erasure was to destroy.")
    for number, distance in sorted(repeats.distances.items()):
        if distance is None:
            continue
        first = index.shards[number].run_on
        differs = f"Trained again from its list, shard {number} differs by {distance:.2%}"
        if first == run_on(index.recipe):
            verdict = failed if distance > TOLERANCE else inconclusive
            yield verdict(f"{differs}. On this kind of machine it must come out the same.")
        elif distance > TOLERANCE:
            yield inconclusive(
                f"{differs}, and the tolerance is {TOLERANCE:.0%}. Repeat the audit where the "
                f"shard was trained{f', with {first}' * bool(first)}."
            )
    if repeats.lacking:
        yield inconclusive(
            "The audit lacks photos that are on the shards' lists, so it could not train the "
            "person's shard and another one again."
        )


def _passed(store: ShardStore, repeats: _Repeats, matches: Matches, is_keyed: bool) -> str:
    index, count = store.index, len(repeats.distances)
    parts = sum(shard.weights_sha256 is not None for shard in index.shards)
    how = ", but for its key," if is_keyed else ", byte for byte,"
    apart = [distance for distance in repeats.distances.values() if distance is not None]
    if apart:
        again = f"Trained again, {count} of them came out within {max(apart):.2%} of before."
    elif count:
        again = f"Trained again, {count} of them came out byte for byte."
    else:
        again = "Its owner trained them, so none was trained again." * bool(parts)
    merged = f"The model is{how} the merge of its base and {parts} separately trained shards."
    return " ".join(filter(None, (merged, again, matches.summary)))


def _figures(store: ShardStore, repeats: _Repeats, matches: Matches) -> dict[str, Figure]:
    return {
        "shards": counted("Shards", len(store.index.shards)),
        "left_out": counted("Shards that are left out of the model", len(store.index.left_out)),
        "repeated": counted("Shards that the audit trained again", len(repeats.distances)),
        "photos": counted("Photos on the shards' lists", matches.listed),
        "named": counted("Photos among them under the person's identifier", matches.named),
        "copies": counted("The person's photos among them, under any name", matches.copies),
        "lookalikes": counted("Photos among them that look like the person", matches.lookalikes),
    }
