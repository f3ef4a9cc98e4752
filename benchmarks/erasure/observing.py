"""What an erased model makes of a testbed's photos, without running unchanged layers again."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from audits.face.sightings import look
from benchmarks.audit_bench import Bench
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.formats.layer_calls import watch
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.formats.taps import Observation
from unlearning.face.people import FacePhoto, crops_of

_BATCH = 64
_CHECKED = 4


class Observer:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def __call__(self, model: FaceModel, photos: Sequence[FacePhoto]) -> Observation:
        """Rows for all the testbed's photos, which are NaN but for `photos`."""
        bench, before = self._bench, self._bench.before
        rows, depths = [bench.rows[photo] for photo in photos], list(before.inner)
        network, crops = model.split("late"), crops_of(photos[:_CHECKED])
        if torch.equal(network.activations(crops), self._late.activations(crops)):
            seen = self._from_cache(network, rows)
            native = model.observe(crops, depths)
            pairs = [(seen.inner[depth], native.inner[depth]) for depth in depths]
            for ours, theirs in (*pairs, (seen.embeddings, native.embeddings)):
                if not outputs_agree(ours[:_CHECKED], theirs):
                    raise SystemExit("The short cut does not give what the file computes.")
        else:
            seen = look(model, photos, depths, "Embedding", bench.progress).observation

        def spread(features: np.ndarray) -> np.ndarray:
            full = np.full((len(bench.photos), features.shape[1]), np.nan, dtype=np.float32)
            full[rows] = features
            return full

        return Observation(spread(seen.embeddings), {d: spread(seen.inner[d]) for d in depths})

    def _from_cache(self, network: SplitNetwork, rows: list[int]) -> Observation:
        before, batches = self._bench.before, []
        with torch.no_grad():
            for batch in torch.tensor(rows).split(_BATCH):
                seen = watch(network, self._activations[batch])
                # The deepest tap is the last layer's input.
                frozen = max(before.inner) + 1 - len(seen.layers)
                inner = {
                    depth: seen.layers[depth - frozen].features.numpy()
                    if depth > frozen
                    else old[batch.numpy()]
                    for depth, old in before.inner.items()
                }
                batches.append(Observation(seen.embeddings.numpy(), inner))
        return Observation.joined(batches)

    @cached_property
    def _late(self) -> SplitNetwork:
        return self._bench.model.split("late")

    @cached_property
    def _activations(self) -> Tensor:
        bench = self._bench
        path = bench.work / f"late-activations-{bench.model.sha256[:16]}.npy"
        if not path.exists():
            chunks = (bench.photos[at : at + _BATCH] for at in range(0, len(bench.photos), _BATCH))
            np.save(path, torch.cat([self._late.activations(crops_of(c)) for c in chunks]))
        return torch.from_numpy(np.load(path))
