"""A rectified layer between two convolutions, some of whose units can be given new work.

Everything is measured by running the network, so that no format needs to be known.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.errors import InputError
from unlearning.face.formats.layer_calls import Layer, Pass, watch
from unlearning.face.formats.split import SplitNetwork

# A unit that is hardly ever on, or hardly ever off, may be what moves somebody erased earlier.
_SELDOM = 0.1
_DAMPING = 0.02
_TINY = 1e-12


@dataclass(frozen=True)
class HiddenLayer:
    """Layer `position` feeds the next alone, through `gains`, a shift, and a rectifier.

    Adding 1 to a unit's entry in `bias` adds `bias_gains` to its shift. `leaks` are the
    rectifier's slopes below zero.
    """

    network: SplitNetwork
    position: int
    gains: Tensor
    leaks: Tensor
    bias: Tensor
    bias_gains: Tensor

    @classmethod
    def last_of(cls, network: SplitNetwork, sample: Tensor) -> "HiddenLayer | None":
        """`sample` holds the activations of a few photos."""
        seen = watch(network, sample)
        found = (
            _examined(network, sample, seen, at) for at in reversed(range(len(seen.layers) - 1))
        )
        return next((layer for layer in found if layer), None)

    def free(self, count: int, sample: Tensor, generator: torch.Generator) -> list[int]:
        """Silence the units whose work on these photos the rest can best take over.

        This is Optimal Brain Surgeon (Hassibi and Stork, 1993), a whole unit at a time.
        """
        seen = watch(self.network, sample)
        first, second = seen.layers[self.position : self.position + 2]
        nudge = torch.randn(seen.embeddings.shape, generator=generator)
        (effect,) = torch.autograd.grad(seen.embeddings, second.inputs, nudge)
        on = _by_unit(_entering(first) > 0).float().mean(dim=0)
        usable = ((on > _SELDOM) & (on < 1 - _SELDOM)).nonzero()[:, 0]
        if len(usable) < 2 * count:
            raise InputError(
                "The model's last hidden layer has no units to spare. Retrain it, or use the "
                "setting edit=all, which can undo earlier erasures."
            )
        outputs = _by_unit(second.inputs.detach())[:, usable].double()
        moments = outputs.T @ outputs / len(outputs)
        inverse = torch.linalg.inv(moments + _DAMPING * outputs.var(dim=0).diag())
        weights = _by_unit(effect)[:, usable].square().mean(dim=0).double()
        freed: list[int] = []
        for _ in range(count):
            costs = weights / inverse.diag().clamp(min=_TINY)
            costs[freed] = torch.inf
            freed.append(unit := int(costs.argmin()))
            shares = inverse[unit] / inverse[unit, unit]
            lost = second.weight[:, usable[unit]].clone()
            second.weight[:, usable] -= lost[:, None] * shares.float()[:, None, None]
            inverse = inverse - inverse[:, unit, None] * shares
        second.weight[:, usable[freed]] = 0
        units: list[int] = usable[freed].tolist()
        return units

    @property
    def units_per_ramp(self) -> int:
        """A leaky unit needs a mirror image, to cancel what it lets through."""
        return 2 if self.leaks.any() else 1

    @torch.no_grad()
    def install(
        self, units: list[int], kernel: Tensor, knots: Tensor, columns: Tensor, sample: Tensor
    ) -> None:
        """Make `units` compute max(0, `kernel` * input - knot), and send that along `columns`."""
        first, second = watch(self.network, sample).layers[self.position : self.position + 2]
        signs = torch.ones_like(knots)
        if self.units_per_ramp == 2:
            leak, mirrors_leak = self.leaks[units].view(2, -1, 1, 1)
            columns = torch.cat([columns, columns * leak], dim=1)
            columns /= (1 - leak * mirrors_leak).repeat(2, 1, 1)
            signs, knots = torch.cat([signs, -signs]), knots.repeat(2)
        # Neither layer should hold weights far larger than it must.
        larger = (columns.std() / second.weight.std()) / (kernel.std() / first.weight.std())
        scale = (larger * self.gains[units].abs().mean()).sqrt().nan_to_num(1).clamp(1e-3, 1e3)
        first.weight[units] = kernel * (scale * signs / self.gains[units]).view(-1, 1, 1, 1)
        second.weight[:, units] = columns / scale

        first = watch(self.network, sample).layers[self.position]
        wanted = scale * signs * (_by_unit(first.convolve(first.inputs, kernel[None])) - knots)
        short = (wanted - _by_unit(_entering(first))[:, units]).mean(dim=0)
        self.bias.view(-1)[units] += short / self.bias_gains[units]


def _examined(network: SplitNetwork, sample: Tensor, seen: Pass, at: int) -> HiddenLayer | None:
    first, second = seen.layers[at : at + 2]
    is_dense = all(
        layer.is_convolution and layer.weight.shape[1] == layer.inputs.shape[1]
        for layer in (first, second)
    )
    if not (is_dense and first.rectifier and torch.equal(first.rectifier.run(), second.inputs)):
        return None
    output, entering = first.call.run(), _entering(first)
    if output.shape != entering.shape:
        return None

    def probed(level: float) -> tuple[Tensor, Tensor]:
        overrides = {
            at: lambda _: torch.full_like(output, level),
            at + 1: lambda _: second.call.run(),
        }
        result = watch(network, sample, overrides)
        return result.embeddings, _entering(result.layers[at])

    with torch.no_grad():
        (embeddings, shifts), (_, raised) = probed(0), probed(1)
    gains, leaks = _by_unit(raised - shifts)[0], -first.rectifier.run(-torch.ones_like(entering))
    is_simple = torch.allclose(entering, output * gains[:, None, None] + shifts, 1e-3, 1e-3)
    if not (is_simple and torch.allclose(embeddings, seen.embeddings)):
        return None
    if not (found := _bias_of(network, entering)):
        return None
    return HiddenLayer(network, at, gains, _by_unit(leaks.detach())[0], *found)


def _bias_of(network: SplitNetwork, entering: Tensor) -> tuple[Tensor, Tensor] | None:
    """The weights that shift one unit each, alike for any photo, and by how much."""
    units = entering.shape[1]
    uneven = torch.linspace(1, 2, units).to(entering)
    sums = entering[0, :, 0, 0].sum(), entering[1, :, 0, 0] @ uneven
    for weight in network.parameters():
        if weight.numel() == max(weight.shape) == units:
            even, weighted = (
                torch.autograd.grad(total, weight, retain_graph=True, materialize_grads=True)[0]
                for total in sums
            )
            if even.any() and torch.allclose(even.flatten() * uneven, weighted.flatten(), 1e-4, 0):
                return weight, even.flatten()
    return None


def _entering(layer: Layer) -> Tensor:
    """What reaches the layer's rectifier."""
    assert layer.rectifier is not None
    return layer.rectifier.inputs


def _by_unit(maps: Tensor) -> Tensor:
    """[photos * places, units]."""
    return maps.movedim(1, -1).flatten(0, -2)
