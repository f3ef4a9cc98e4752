"""What is trained. Each can be switched off, so that no second model is held in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.concept.adapters import Adapters
from unlearning.concept.model import ConceptModel, parameters_of

Layer = nn.Linear | nn.Conv2d
_TIME_AND_OUTPUT = ("time_embedding", "timestep_embedder", "conv_out")


class Trainable(ABC):
    """Its parameters are float32, whatever the model's precision."""

    def __init__(self, model: ConceptModel, parameters: Sequence[nn.Parameter]) -> None:
        self.model, self.parameters = model, list(parameters)
        model.is_in_training = True

    @abstractmethod
    def switch(self) -> None:
        """From the model as it now is to the original, or back."""

    @contextmanager
    def off(self) -> Iterator[None]:
        self.switch()
        try:
            yield
        finally:
            self.switch()

    def finish(self) -> None:
        self.model.is_in_training = False
        for parameter in self.parameters:
            parameter.requires_grad_(False).grad = None


class Weights(Trainable):
    def __init__(self, model: ConceptModel, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__(model, parameters)
        model.make_room(is_whole=True)
        self._held_in = parameters[0].dtype
        # Both in float32: a switch to another type would cut a parameter off from its graph.
        self._others = [parameter.data.float() for parameter in parameters]
        for parameter in parameters:
            parameter.data = parameter.data.to(torch.float32, copy=True)
            parameter.requires_grad_()

    def switch(self) -> None:
        for number, parameter in enumerate(self.parameters):
            parameter.data, self._others[number] = self._others[number], parameter.data

    def finish(self) -> None:
        super().finish()
        self._others.clear()
        self.model.make_room(is_whole=False)
        for parameter in self.parameters:
            parameter.data = rounded(parameter.data, self.model.precision).to(self._held_in)


class LowRank(Trainable):
    """A LoRA on the layers of those weights, which is merged in at the end.

    Without a `scale`, a step of Adam moves a layer as far as it would move the whole weight.
    """

    def __init__(
        self, model: ConceptModel, weights: Sequence[Tensor], rank: int, scale: float = 0
    ) -> None:
        self._is_on, self._hooks, wanted = True, [], set(weights)
        self._factors: dict[Layer, tuple[nn.Parameter, nn.Parameter, float]] = {}
        for layer in model.denoiser.modules():
            if isinstance(layer, Layer) and layer.weight in wanted:
                outputs, *shape = layer.weight.shape
                inputs, device = layer.weight[0].numel(), layer.weight.device
                down = nn.Parameter((torch.randn(rank, *shape) / inputs**0.5).to(device))
                up = nn.Parameter(torch.zeros(outputs, rank, device=device))
                self._factors[layer] = down, up, scale or (inputs / rank) ** 0.5
                self._hooks.append(layer.register_forward_hook(partial(self._add, layer)))
        super().__init__(model, [factor for each in self._factors.values() for factor in each[:2]])

    def switch(self) -> None:
        self._is_on = not self._is_on

    def discard(self) -> None:
        super().finish()
        for hook in self._hooks:
            hook.remove()

    def finish(self) -> None:
        self.discard()
        for layer, (down, up, scale) in self._factors.items():
            change = scale * (up @ down.flatten(1)).view_as(layer.weight)
            layer.weight.copy_(rounded(layer.weight + change, self.model.precision))

    def _add(self, layer: Layer, _: object, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        if not self._is_on:
            return output
        down, up, scale = self._factors[layer]
        if isinstance(layer, nn.Linear):
            return output + functional.linear(functional.linear(inputs[0], down), scale * up)
        narrow = functional.conv2d(inputs[0], down, None, layer.stride, layer.padding)
        return output + functional.conv2d(narrow, scale * up[..., None, None])


class Adapted(Trainable):
    def __init__(self, model: ConceptModel, width: int) -> None:
        self.adapters = model.adapters = Adapters(model.denoiser, width)
        super().__init__(model, parameters_of([self.adapters]))

    def switch(self) -> None:
        self.adapters.is_on = not self.adapters.is_on


def in_scope(model: ConceptModel, scope: str) -> list[nn.Parameter]:
    """The denoiser's weights that a method's `scope` names."""
    family = model.family
    # However narrow the scope, every way by which the prompt comes in must be trained.
    entries = {*family.token_matrices(), *family.pooled_matrices()}

    def is_trained(name: str, parameter: Tensor) -> bool:
        if scope == "other":
            return not any(mark in name for mark in (family.attention, *_TIME_AND_OUTPUT))
        marks = {"cross-attention": [family.attention], "everything": [""]}
        return parameter in entries or any(
            mark in name for mark in marks.get(scope, family.keys_and_values)
        )

    return [p for name, p in model.denoiser.named_parameters() if is_trained(name, p)]


def rounded(values: Tensor, precision: torch.dtype) -> Tensor:
    """Up or down by chance, so that on average nothing is lost.

    Rounding to the nearest would take back every change of under half a step.
    """
    nearest = values.to(precision)
    if precision == values.dtype:
        return nearest
    missed = values - nearest
    other = nearest.nextafter((missed.sign() * torch.finfo(precision).max).to(precision))
    is_past = torch.rand_like(values) * (other.float() - nearest).abs() < missed.abs()
    return torch.where(is_past, other, nearest)
