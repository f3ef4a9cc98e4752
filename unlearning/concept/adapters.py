"""Receler's adapters: h + Up(GELU(Down(h))) after each cross-attention. They cannot be merged."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from torch import Tensor, nn

from unlearning.devices import best_device


def cross_attentions(unet: Any) -> dict[str, Any]:
    return {name: part for name, part in unet.named_modules() if name.endswith("attn2")}


class Adapters(nn.ModuleDict):
    """`additions` has what each of them last added, by its layer's name."""

    def __init__(self, unet: Any, width: int) -> None:
        super().__init__()
        self.is_on, self.additions = True, dict[str, Tensor]()
        for name, attention in cross_attentions(unet).items():
            up = nn.Linear(width, attention.query_dim)
            nn.init.zeros_(up.weight)
            nn.init.zeros_(up.bias)
            key = name.replace(".", "/")
            self[key] = nn.Sequential(nn.Linear(attention.query_dim, width), nn.GELU(), up)
            attention.register_forward_hook(partial(self._add, name, self[key]))
        self.to(best_device().name)

    @classmethod
    def restored(cls, unet: Any, weights: Mapping[str, Tensor]) -> Self:
        width = next(len(tensor) for name, tensor in weights.items() if name.endswith(".0.bias"))
        adapters = cls(unet, width)
        adapters.load_state_dict(weights)
        return adapters.requires_grad_(False)

    def _add(self, name: str, adapter: nn.Module, _: object, __: object, output: Tensor) -> Tensor:
        if not self.is_on:
            return output
        self.additions[name] = adapter(output)
        return output + self.additions[name]
