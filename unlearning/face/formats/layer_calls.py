"""Watch, or stand in for, each layer of a running network, whichever format it came from.

A layer is a convolution or a product whose second argument is a trainable weight.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from unlearning.devices import Device
from unlearning.face.formats.split import SplitNetwork

_LAYERS = ("conv2d", "linear", "matmul", "__matmul__")
_RECTIFIERS = ("relu", "leaky_relu", "prelu")


@dataclass(frozen=True)
class Call:
    function: Callable[..., Tensor]
    arguments: Sequence[Any]
    options: Mapping[str, Any]

    @property
    def inputs(self) -> Tensor:
        inputs: Tensor = self.arguments[0]
        return inputs

    def run(self, inputs: Tensor | None = None) -> Tensor:
        given = self.inputs if inputs is None else inputs
        return self.function(given, *self.arguments[1:], **self.options)


@dataclass
class Layer:
    """`rectifier` is the first between this layer and the next, if there is one."""

    call: Call
    rectifier: Call | None = None

    @property
    def inputs(self) -> Tensor:
        return self.call.inputs

    @property
    def features(self) -> Tensor:
        """What flows in, on the CPU, with each channel's mean in place of its map."""
        rows = self.inputs.mean(dim=(2, 3)) if self.inputs.dim() == 4 else self.inputs.flatten(1)
        return rows.cpu()

    @property
    def weight(self) -> Tensor:
        """[outputs, inputs, ...]. Writing to it changes the network."""
        weight: Tensor = self.call.arguments[1].detach()
        return self._as_given(weight)

    def run_with(self, weight: Tensor) -> Tensor:
        """The layer's output, had it this in place of `weight`."""
        call = self.call
        return call.function(
            call.inputs, self._as_given(weight), *call.arguments[2:], **call.options
        )

    @property
    def is_convolution(self) -> bool:
        return self.inputs.dim() == 4 and self.call.function.__name__ == "conv2d"

    def convolve(self, inputs: Tensor, kernels: Tensor) -> Tensor:
        """Other kernels, slid as this layer slides its own."""
        return functional.conv2d(inputs, kernels, None, *self.call.arguments[3:6])

    def patches(self) -> Tensor:
        """What the kernels meet: [photos, places, numbers in a kernel]."""
        stride, padding, dilation = self.call.arguments[3:6]
        size = (self.weight.shape[2], self.weight.shape[3])
        return functional.unfold(self.inputs, size, dilation, padding, stride).mT

    def _as_given(self, weight: Tensor) -> Tensor:
        return weight.mT if "matmul" in self.call.function.__name__ else weight


@dataclass(frozen=True)
class Pass:
    embeddings: Tensor
    layers: Sequence[Layer]


Overrides = Mapping[int, Callable[[Layer], Tensor]]
"""What gives a layer's output in its place, by the layer's position in running order."""


def watch(network: SplitNetwork, activations: Tensor, overrides: Overrides | None = None) -> Pass:
    """In full float32, since what training leaves of a person is finer than bfloat16."""
    with _Watcher(overrides or {}) as watcher:
        embeddings = Device(network.device.name).run(network.tail, activations)
    return Pass(embeddings, watcher.layers)


class _Watcher(TorchFunctionMode):
    def __init__(self, overrides: Overrides) -> None:
        super().__init__()
        self.layers: list[Layer] = []
        self._overrides = overrides

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        call, name = Call(function, arguments, options or {}), getattr(function, "__name__", "")
        if name in _LAYERS and _is_weight(arguments[1]):
            self.layers.append(Layer(call))
            if override := self._overrides.get(len(self.layers) - 1):
                return override(self.layers[-1])
        elif name in _RECTIFIERS and self.layers and self.layers[-1].rectifier is None:
            self.layers[-1].rectifier = call
        return function(*arguments, **call.options)


def _is_weight(tensor: Tensor) -> bool:
    """It may have been transposed or reshaped on the way."""
    return isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)
