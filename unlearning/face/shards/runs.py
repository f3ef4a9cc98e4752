"""Train shards from their lists, side by side."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import torch

from unlearning.devices import best_device, exact_convolutions
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use
from unlearning.face.shards.changes import packed
from unlearning.face.shards.index import ShardList, ShardRecipe
from unlearning.face.shards.store import ShardStore
from unlearning.face.training import train_face
from unlearning.progress import Progress

Trainer = Callable[[FaceModel, Sequence[FacePhoto], int], FaceModel | None]
"""An owner's own: from the base, a shard's photos and a seed. None leaves the shard out."""

_ON_A_GPU = 4
_REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class ShardRun:
    number: int
    photos: Sequence[FacePhoto]
    checkpoint: Path | None = None


def photos_of(listed: ShardList, at_hand: Mapping[str, FacePhoto]) -> list[FacePhoto] | None:
    """`at_hand` are by digest. Whose they are is the list's to say. None if any is missing."""
    if not all(photo.sha256 in at_hand for photo in listed.photos):
        return None
    return [replace(at_hand[p.sha256], person=p.person, use=Use.TRAIN) for p in listed.photos]


def run_on(recipe: ShardRecipe) -> str:
    """All that decides how a shard is trained, and how the arithmetic rounds."""
    if (device := best_device().name) == "cuda":
        processor = torch.cuda.get_device_name()
    else:
        cpu = torch.cpu.get_capabilities()["cpu_name"]
        processor = f"{cpu} with {torch.backends.cpu.get_cpu_capability()}"
    threads = f", {torch.get_num_threads()} threads" * (recipe.shards == 1 and device == "cpu")
    return f"Vestige {version('vestige')}, torch {torch.__version__}, {processor}{threads}"


def train_left_out(
    base: FaceModel,
    store: ShardStore,
    photos: Iterable[FacePhoto],
    trainer: Trainer | None,
    progress: Progress,
) -> list[int]:
    """Train each shard that waits, if all its photos are at hand. Returns their numbers."""
    recipe, at_hand, done = store.index.recipe, {photo.digest: photo for photo in photos}, []
    if trainer and not recipe.is_trained_by_owner:
        raise InputError(f"Vestige trained the shards of {store}, so it takes no other trainer.")
    runs = [
        ShardRun(number, own, store.checkpoint(store.index.shards[number]))
        for number in store.index.left_out
        if trainer or not recipe.is_trained_by_owner
        if (own := photos_of(store.list_of(number), at_hand))
    ]
    machine = "" if trainer else run_on(recipe)
    for number, content in trained(base, recipe, runs, trainer, progress):
        if (sha256 := hashlib.sha256(content).hexdigest()) in store.index.destroyed and trainer:
            raise InputError(
                f"The weights for shard {number} are those of a shard that held somebody who was "
                "erased. Train it again from the base, on its new list."
            )
        made = {"weights_sha256": sha256, "run_on": machine}
        shard = store.index.shards[number].model_copy(update=made)
        store.save(store.index.with_shards({number: shard}), [content])
        done.append(number)
    return sorted(done)


def trained(
    base: FaceModel,
    recipe: ShardRecipe,
    runs: Sequence[ShardRun],
    trainer: Trainer | None,
    progress: Progress,
) -> Iterator[tuple[int, bytes]]:
    """Each shard's number and weights, as it ends."""

    def train(run: ShardRun, report: Progress) -> bytes | None:
        seed = _seed_of(recipe, run.photos)
        if trainer:
            model = trainer(base, run.photos, seed)
        else:
            model = train_face(
                base,
                run.photos,
                settings=recipe.settings.model_dump(exclude={"merge_scale"}),
                seed=seed,
                checkpoint=run.checkpoint,
                progress=report,
            )
        return packed(base, model, recipe) if model else None

    # An owner's script may not bear being run twice at once.
    if trainer or recipe.shards == 1:
        made = ((run, train(run, progress)) for run in runs)
        yield from ((run.number, content) for run, content in made if content)
    elif runs:
        base.check_trainable()
        yield from _side_by_side(train, runs, progress)


def _side_by_side(
    train: Callable[[ShardRun, Progress], bytes | None],
    runs: Sequence[ShardRun],
    progress: Progress,
) -> Iterator[tuple[int, bytes]]:
    """Each has one thread, so that its bytes do not depend on the number of cores."""
    cores, stop = torch.get_num_threads(), threading.Event()

    def go_on(stage: str, done: float) -> None:
        if stop.is_set():
            raise CancelledError

    at_once = cores if best_device().name == "cpu" else min(cores, _ON_A_GPU)
    pool = ThreadPoolExecutor(at_once, initializer=torch.set_num_threads, initargs=(1,))
    try:
        with exact_convolutions():
            largest_first = sorted(runs, key=lambda run: -len(run.photos))
            waiting = {pool.submit(train, run, go_on): run.number for run in largest_first}
            while waiting:
                progress("Training shards", 1 - len(waiting) / len(runs))
                for ended in wait(waiting, _REPORT_SECONDS, FIRST_COMPLETED).done:
                    yield waiting.pop(ended), ended.result() or b""
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _seed_of(recipe: ShardRecipe, photos: Sequence[FacePhoto]) -> int:
    if recipe.shards == 1:
        return recipe.seed
    own = repr((recipe.seed, [photo.digest for photo in photos])).encode()
    return int.from_bytes(hashlib.sha256(own).digest()[:4])
