"""What an erased model makes of a testbed's photos, without running unchanged layers again."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch

from audits.face.copies import Form
from audits.face.sightings import look
from benchmarks.audit_bench import Bench
from benchmarks.shared_front import SharedFront
from unlearning.face.arrays import Vectors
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

    def __call__(
        self, model: FaceModel, shown: Mapping[Form, Collection[FacePhoto]]
    ) -> Observation:
        """All the testbed's rows, which are NaN but for the photos `shown` in each form."""
        before, rows, parts = self._bench.before, [], []
        for form, photos in shown.items():
            row_of = self._bench.rows_by_form[form]
            in_order = sorted(photos, key=row_of.__getitem__)
            rows += [row_of[photo] for photo in in_order]
            parts.append(self._seen(model, in_order, form))
        seen = Observation.joined(parts)

        def spread(features: Vectors) -> Vectors:
            full = np.full((len(before.embeddings), features.shape[1]), np.nan, dtype=np.float32)
            full[rows] = features
            return full

        return Observation(
            spread(seen.embeddings), {d: spread(seen.inner[d]) for d in before.inner}
        )

    def _seen(self, model: FaceModel, photos: Sequence[FacePhoto], form: Form) -> Observation:
        depths = list(self._bench.before.inner)
        network, crops = model.split("late"), form.of(crops_of(photos[:_CHECKED]))
        if not torch.equal(network.activations(crops), self._unchanged.activations(crops)):
            progress = self._bench.progress
            return look(model, photos, depths, "Embedding", progress, form=form).observation
        batches = (photos[at : at + _BATCH] for at in range(0, len(photos), _BATCH))
        seen = Observation.joined([self._by_tail(network, batch, form) for batch in batches])
        native = model.observe(crops, depths)
        pairs = [(seen.inner[depth], native.inner[depth]) for depth in depths]
        for ours, theirs in (*pairs, (seen.embeddings, native.embeddings)):
            if not outputs_agree(ours[:_CHECKED], theirs):
                raise SystemExit("The short cut does not give what the file computes.")
        return seen

    @torch.no_grad()
    def _by_tail(
        self, network: SplitNetwork, photos: Sequence[FacePhoto], form: Form
    ) -> Observation:
        before, rows = self._bench.before, [self._bench.rows_by_form[form][p] for p in photos]
        seen = watch(network, self._shared.activations(form.of(crops_of(photos))))
        # The deepest tap is the last layer's input.
        frozen = max(before.inner) + 1 - len(seen.layers)
        inner = {
            depth: seen.layers[depth - frozen].features.numpy() if depth > frozen else old[rows]
            for depth, old in before.inner.items()
        }
        return Observation(seen.embeddings.numpy(), inner)

    @cached_property
    def _unchanged(self) -> SplitNetwork:
        return self._bench.model.split("late")

    @cached_property
    def _shared(self) -> SplitNetwork:
        return SharedFront.of(self._bench.model).split("late")
