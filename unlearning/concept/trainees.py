"""What a method trains. Each can be switched off, so that no second model is held in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.concept.adapters import Adapters
from unlearning.concept.model import ConceptModel, parameters_of

_TIME_AND_OUTPUT = ("time_embedding", "timestep_embedder", "conv_out")


class Trainee(ABC):
    parameters: list[nn.Parameter]

    @abstractmethod
    def off(self) -> AbstractContextManager[None]:
        """Within it, the model is the original."""

    def finish(self) -> None:
        for parameter in self.parameters:
            parameter.requires_grad_(False)


class Weights(Trainee):
    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        for parameter in parameters:
            parameter.requires_grad_()
        self._others = [parameter.detach().clone() for parameter in parameters]

    @classmethod
    def of_denoiser(cls, model: ConceptModel, scope: str) -> "Weights":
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

        return cls([p for name, p in model.denoiser.named_parameters() if is_trained(name, p)])

    @contextmanager
    def off(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for number, parameter in enumerate(self.parameters):
            parameter.data, self._others[number] = self._others[number], parameter.data


class LowRank(Trainee):
    """A LoRA with an alpha of 1 on the UNet's transformers, which is merged in at the end."""

    def __init__(self, model: ConceptModel, rank: int) -> None:
        self._is_on, self._scale, self._factors = True, 1 / rank, {}
        self._hooks, device = [], model.device.name
        for name, layer in model.denoiser.named_modules():
            if ".attentions." in name and isinstance(layer, nn.Linear | nn.Conv2d):
                outputs, inputs = layer.weight.shape[:2]
                down = nn.Parameter((torch.randn(rank, inputs) / inputs**0.5).to(device))
                self._factors[layer] = down, nn.Parameter(torch.zeros(outputs, rank, device=device))
                self._hooks.append(layer.register_forward_hook(partial(self._add, layer)))
        self.parameters = [factor for pair in self._factors.values() for factor in pair]

    @contextmanager
    def off(self) -> Iterator[None]:
        self._is_on = False
        try:
            yield
        finally:
            self._is_on = True

    @torch.no_grad()
    def finish(self) -> None:
        for hook in self._hooks:
            hook.remove()
        for layer, (down, up) in self._factors.items():
            layer.weight += self._scale * (up @ down).view_as(layer.weight)

    def _add(
        self, layer: nn.Linear | nn.Conv2d, _: object, inputs: tuple[Tensor], output: Tensor
    ) -> Tensor:
        if not self._is_on:
            return output
        down, up = self._factors[layer]
        # The transformers' only convolutions are one pixel wide.
        axis = 1 if isinstance(layer, nn.Conv2d) else -1
        added = functional.linear(functional.linear(inputs[0].movedim(axis, -1), down), up)
        return output + self._scale * added.movedim(-1, axis)


class Adapted(Trainee):
    def __init__(self, model: ConceptModel, width: int) -> None:
        self.adapters = model.adapters = Adapters(model.denoiser, width)
        self.parameters = parameters_of([self.adapters])

    @contextmanager
    def off(self) -> Iterator[None]:
        self.adapters.is_on = False
        try:
            yield
        finally:
            self.adapters.is_on = True
