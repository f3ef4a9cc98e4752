"""Changes to layers' weights, made where other people's faces feel them least."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from unlearning.face.formats.layer_calls import Layer, Overrides, watch
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.optimising import typical_weight

_DAMPING = 0.05
_MOST_CHANNELS = 4096
_TINY = 1e-12


class WhitenedChanges:
    """A change for each layer from `first` on, over inputs whose channels have been whitened.

    Plain gradients mostly follow what all faces share, and so move everybody. Biases stay.
    """

    def __init__(self, network: SplitNetwork, sample: Tensor, first: int) -> None:
        self._network, self._sample = network, sample[:1]
        with torch.no_grad():
            layers = dict(enumerate(watch(network, sample).layers))
        layers = {at: layer for at, layer in layers.items() if at >= first}
        self._whitenings = {at: _whitening(layer) for at, layer in layers.items()}
        # With the input channels last, whitening is one matrix product.
        self._changes: Mapping[int, Tensor] = {
            at: layer.weight.new_zeros(layer.weight.movedim(1, -1).shape).requires_grad_()
            for at, layer in layers.items()
        }
        self.weights = list(self._changes.values())
        self.scales = [typical_weight(layer.weight) for layer in layers.values()]

    @property
    def overrides(self) -> Overrides:
        return {at: partial(self._changed_output, at) for at in self._changes}

    @torch.no_grad()
    def install(self) -> None:
        layers = watch(self._network, self._sample).layers
        for at in self._changes:
            layers[at].weight.add_(self._change(at))

    def _changed_output(self, at: int, layer: Layer) -> Tensor:
        return layer.run_with(layer.weight + self._change(at))

    def _change(self, at: int) -> Tensor:
        change, whitening = self._changes[at], self._whitenings[at]
        return (change if whitening is None else change @ whitening).movedim(-1, 1)


def _whitening(layer: Layer) -> Tensor | None:
    """It leaves a channel of average size as it is. None for a grouped or very wide layer."""
    inputs = layer.inputs.movedim(1, -1) if layer.is_convolution else layer.inputs
    channels = inputs.shape[-1]
    if channels != layer.weight.shape[1] or channels > _MOST_CHANNELS:
        return None
    rows = inputs.reshape(-1, channels)
    moments, axes = _principal_axes(rows)
    usual = rows.var(dim=0, correction=0).mean() + _TINY
    # Directions that no row takes have only the damping.
    gains = (moments / usual + _DAMPING).rsqrt() - (rest := _DAMPING**-0.5)
    whitening: Tensor = axes * gains @ axes.T
    whitening.diagonal().add_(rest)
    return whitening.float()


def _principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Their second moments, and the axes as columns. Few rows have few axes, which are quick."""
    if len(rows) < rows.shape[1]:
        axes, lengths, _ = torch.linalg.svd(rows.T.double(), full_matrices=False)
        return lengths.square() / len(rows), axes
    moments, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    return moments.clamp(min=0), axes
