"""Which weights a move may change: a few spare units, or all of the last layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from unlearning.errors import VestigeError
from unlearning.face.formats.layer_calls import Layer, Pass, watch
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.optimising import typical_weight
from unlearning.face.relocation.hidden_layer import HiddenLayer
from unlearning.face.untraining.as_stranger import radius

_BATCH = 128
_MOST_PATCHES = 1536
_DETECTOR_RIDGE = 0.2
_MOST_HEAD_INPUTS = 2048
_HEAD_DAMPING = 1e-5
# Steps, as shares of the usual spread of what each weight adds to.
_COLUMN_STEP, _HEAD_STEP, _WEIGHT_STEP = 0.15, 0.001, 0.05
_HEAD_COST = 200
_INSTALLED_TOLERANCE = 1e-2
_TINY = 1e-12


class Edit(ABC):
    """A change in the making. `scales` gives the size of a step for each of `weights`."""

    weights: Sequence[Tensor]
    scales: Sequence[float]

    @abstractmethod
    def run(self, rows: Tensor) -> Pass:
        """The changed network on these rows of the views."""

    def cost(self) -> Tensor | float:
        """What the change does to people whom the views do not show."""
        return 0.0

    @abstractmethod
    def install(self) -> None:
        """Leave the change in the network's own weights."""


class AllWeights(Edit):
    def __init__(self, network: SplitNetwork, views: Tensor) -> None:
        self._network, self._views = network, views
        self.weights = network.parameters()
        sizes = [typical_weight(weight) for weight in self.weights if weight.squeeze().dim() > 1]
        self.scales = [
            _WEIGHT_STEP * (typical_weight(weight) if weight.squeeze().dim() > 1 else min(sizes))
            for weight in self.weights
        ]

    def run(self, rows: Tensor) -> Pass:
        return watch(self._network, self._views[rows])

    def install(self) -> None:
        """It was made there."""


class SpareUnits(Edit):
    """A unit for each knot, silent until a face's likeness passes it.

    What the units detect is solved for, and only what they send on is trained. A last rectifier
    can stop part of that, so the last layer may make up for it where faces hardly vary.
    """

    def __init__(
        self,
        hidden: HiddenLayer,
        views: Tensor,
        likeness: Tensor,
        knots: Tensor,
        *,
        ordinary: Tensor,
        with_head: bool,
        generator: torch.Generator,
    ) -> None:
        """`ordinary` lists the views that show people in general."""
        self._hidden, self._views, self._sample = hidden, views, views[ordinary]
        self._units = hidden.free(len(knots) * hidden.units_per_ramp, self._sample, generator)
        with torch.no_grad():
            self._kernel, offset = self._detector(likeness, generator)
            seen = watch(hidden.network, self._sample)
            self._knots = (knots - offset).to(self._kernel)
            self._width = float(knots[1] - knots[0])
            self._ramps, self._outputs = self._cached()
        first, second = seen.layers[hidden.position : hidden.position + 2]
        self._idle = first.call.run(first.inputs[:1]).detach()
        shape = (len(second.weight), len(knots), *second.weight.shape[2:])
        self._columns = second.weight.new_zeros(shape).requires_grad_()
        spread = float(self._outputs[ordinary].std(dim=0).mean())
        places = min(second.weight[0, 0].numel(), second.inputs[0, 0].numel())
        self.weights, self.scales = [self._columns], [_COLUMN_STEP * spread / places]

        self._head_at = len(seen.layers) - 1
        self._head: tuple[Tensor, Tensor] | None = None
        head = seen.layers[-1]
        if with_head and head.inputs.dim() == 2 and head.inputs.shape[1] <= _MOST_HEAD_INPUTS:
            change = torch.zeros_like(head.weight).requires_grad_()
            self._head = change, self._whitening(likeness < knots[0], head)
            self.weights, self.scales = [self._columns, change], [*self.scales, _HEAD_STEP]

    def run(self, rows: Tensor) -> Pass:
        ramps, outputs, at = self._ramps[rows], self._outputs[rows], self._hidden.position
        overrides: dict[int, Callable[[Layer], Tensor]] = {
            at: lambda _: self._idle.expand(len(rows), -1, -1, -1),
            at + 1: lambda layer: outputs + layer.convolve(ramps, self._ramp_columns()),
        }
        if self._head:
            change, whitening = self._head
            overrides[self._head_at] = lambda layer: (
                layer.call.run() + layer.inputs @ whitening @ change.T
            )
        return watch(self._hidden.network, self._views[rows], overrides)

    def cost(self) -> Tensor | float:
        return _HEAD_COST * self._head[0].square().sum(dim=1).mean().cpu() if self._head else 0.0

    @torch.no_grad()
    def install(self) -> None:
        rows = self._ramps.flatten(1).sum(dim=1).argsort().cpu()[[0, -1]]
        planned, network = self.run(rows).embeddings, self._hidden.network
        self._hidden.install(
            self._units, self._kernel, self._knots, self._ramp_columns(), self._sample[:2]
        )
        if self._head:
            change, whitening = self._head
            watch(network, self._sample[:1]).layers[-1].weight.add_(change @ whitening.T)
        error = (watch(network, self._views[rows]).embeddings - planned).norm()
        if error > _INSTALLED_TOLERANCE * radius(planned):
            raise VestigeError("The spare units do not compute what was trained. Try edit=all.")

    def _ramp_columns(self) -> Tensor:
        """Each trained column belongs to a step that levels off where the next begins."""
        earlier = torch.cat([torch.zeros_like(self._columns[:, :1]), self._columns[:, :-1]], dim=1)
        return (self._columns - earlier) / self._width

    def _first_layers(self, rows: Tensor) -> Sequence[Layer]:
        return watch(self._hidden.network, self._views[rows]).layers[self._hidden.position :]

    def _detector(self, likeness: Tensor, generator: torch.Generator) -> tuple[Tensor, float]:
        """The kernel and offset that best give a view's likeness, by ridge regression."""
        order = torch.randperm(len(self._views), generator=generator)[:_MOST_PATCHES]
        chosen = []
        for rows in order.split(_BATCH):
            layer = self._first_layers(rows)[0]
            patches = layer.patches().cpu()
            each = min(patches.shape[1], _MOST_PATCHES // len(order))
            places = torch.rand(patches.shape[:2], generator=generator).argsort()[:, :each]
            chosen.append(patches[torch.arange(len(rows))[:, None], places].flatten(0, 1))
        inputs, wanted = torch.cat(chosen), likeness[order].repeat_interleave(each)
        mean, size = inputs.mean(dim=0), radius(inputs)
        scaled = (inputs - mean) / size
        gram = scaled @ scaled.T + _DETECTOR_RIDGE * torch.eye(len(scaled))
        kernel = scaled.T @ torch.linalg.solve(gram, wanted - wanted.mean()) / size
        offset = float(wanted.mean() - mean @ kernel)
        return kernel.view(layer.weight.shape[1:]).to(layer.weight), offset

    def _cached(self) -> tuple[Tensor, Tensor]:
        """For each view, the ramps and the second layer's output without them."""
        ramps, outputs = [], []
        for rows in torch.arange(len(self._views)).split(_BATCH):
            first, second = self._first_layers(rows)[:2]
            detected = first.convolve(first.inputs, self._kernel[None])
            ramps.append((detected - self._knots[:, None, None]).relu())
            outputs.append(second.call.run())
        return torch.cat(ramps), torch.cat(outputs)

    def _whitening(self, unmoved: Tensor, head: Layer) -> Tensor:
        """Under it, a change's size is how far it moves others, as a share of their spread."""
        with torch.no_grad():
            batches = unmoved.nonzero()[:, 0].split(_BATCH)
            inputs = torch.cat([self.run(rows).layers[-1].inputs for rows in batches]).double()
            moments, axes = torch.linalg.eigh(inputs.T @ inputs / len(inputs))
            floor = _HEAD_DAMPING * inputs.var(dim=0).sum() + _TINY
            usual = radius(head.call.run()) / len(head.weight) ** 0.5
        whitening: Tensor = (axes * (moments.clamp(min=0) + floor).rsqrt() * usual).float()
        return whitening
