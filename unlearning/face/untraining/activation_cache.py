"""The cohort's activations at each cut of a network, without running the frozen layers twice."""

import torch
from torch import Tensor

from unlearning.face.arrays import Pixels
from unlearning.face.formats.layer_calls import watch
from unlearning.face.formats.split import SplitNetwork, in_batches
from unlearning.progress import Progress, chunks

_CHUNK = 64
_TOLERANCE = 1e-4


class ActivationCache:
    def __init__(self, crops: Pixels, progress: Progress) -> None:
        self._crops, self._progress = crops, progress
        self._earlier: tuple[SplitNetwork, Tensor] | None = None

    def of(self, network: SplitNetwork) -> Tensor:
        activations = self._from_earlier(network)
        if activations is None:
            self._earlier = None
            batches = chunks(self._crops, _CHUNK, "Caching faces", self._progress)
            activations = torch.cat([network.activations(batch) for batch in batches])
        self._earlier = network, activations
        return activations

    @torch.no_grad()
    def _from_earlier(self, network: SplitNetwork) -> Tensor | None:
        """An earlier, longer tail may pass through this cut on its way to one of its layers."""
        if self._earlier is None or self._earlier[1].dtype == torch.uint8:
            return None  # From pixels, the model's own runtime is the quicker.
        longer, theirs = self._earlier
        wanted = network.activations(self._crops[[0, -1]])
        passed = [layer.inputs.cpu() for layer in watch(longer, theirs[[0, -1]]).layers]
        at = next((at for at, inputs in enumerate(passed) if _agree(inputs, wanted)), None)
        if at is None:
            return None
        return in_batches(lambda rows: watch(longer, rows).layers[at].inputs.cpu(), theirs)


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).norm() < _TOLERANCE * theirs.norm())
