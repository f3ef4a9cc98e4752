"""How far a shard moves under another instruction set, and how far one more photo moves it."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

from audits.face.exact import _distance
from benchmarks.erasure.results import Figures
from benchmarks.exact.testbed import Testbed
from unlearning.face.formats import read_model
from unlearning.face.people import FacePhoto
from unlearning.face.shards.index import ShardRecipe
from unlearning.face.shards.runs import ShardRun, photos_of, trained
from unlearning.progress import silent

_OLDER_PROCESSOR = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
}


def distances(testbed: Testbed, shards: int, count: int) -> Figures:
    """As the audit measures them, for the first `count` shards."""
    store, base = testbed.sharded(shards), testbed.base
    at_hand, recipe = {photo.digest: photo for photo in testbed.members}, store.index.recipe
    lists = [photos_of(store.list_of(number), at_hand) or [] for number in range(count)]
    with (
        patch.dict(os.environ, _OLDER_PROCESSOR),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        elsewhere = pool.submit(_trained, base.content, recipe, lists).result()
    added = testbed.faces(testbed.split.onlookers[:count])
    larger = [[*own, photo] for own, photo in zip(lists, added, strict=True)]
    kept = [store.read(shard.weights_sha256 or "") for shard in store.index.shards[:count]]
    return {
        name: sorted(_distance(base, store, kept[n], content) for n, content in again.items())
        for name, again in (
            ("another instruction set", elsewhere),
            ("one more photo", _trained(base.content, recipe, larger)),
        )
    }


def _trained(
    base: bytes, recipe: ShardRecipe, lists: Sequence[Sequence[FacePhoto]]
) -> dict[int, bytes]:
    runs = [ShardRun(number, own) for number, own in enumerate(lists)]
    return dict(trained(read_model(base), recipe, runs, None, silent))
