"""What real code costs: measured on a device, or traced on fake tensors that take no memory."""

import statistics
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree, flop_counter
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import PreTrainedModel

from unlearning import devices
from unlearning.concept import model, offloading, trainables

_ATEN = torch.ops.aten
_COUNTS: dict[Any, Any] = flop_counter.flop_registry | {
    _ATEN._scaled_dot_product_flash_attention_for_cpu: flop_counter.sdpa_flop,
    _ATEN._scaled_dot_product_flash_attention_for_cpu_backward: flop_counter.sdpa_backward_flop,
}
# Of a card. The rest is the driver's.
_USABLE = 0.95


class Meter(ExitStack):
    """Seconds, and the card's peak memory. A call that comes thousands of times is run a few."""

    unit = "s"

    def __init__(self, memory: float | None = None) -> None:
        """With `memory`, it goes as on a card of that size, and fails if it takes more."""
        super().__init__()
        if memory and torch.cuda.is_available():
            self.callback(torch.cuda.set_per_process_memory_fraction, 1.0)
            torch.cuda.set_per_process_memory_fraction(
                _USABLE * memory / devices.Device("cuda").memory
            )
        if memory:
            self.enter_context(mock.patch.object(devices.Device, "memory", memory))
        # What the calls that were not run would have cost, by their function's name.
        self.skipped = defaultdict[str, float](float)

    @property
    def cost(self) -> float:
        return self._spent() + sum(self.skipped.values())

    @property
    def peak(self) -> float:
        return torch.cuda.max_memory_allocated() if torch.cuda.is_available() else np.nan

    def build(self, layout: Callable[[], Any], precision: torch.dtype) -> Any:
        with torch.device(devices.best_device().name):
            pipeline = _built(layout, precision)
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
        return pipeline

    def start(self) -> None:
        """Once all is built."""

    def remember(
        self, owner: Any, name: str, kind: Callable[..., Hashable | None], setups: int = 0
    ) -> None:
        """Later calls of one kind give what the last real one did. None is no kind.

        The first `setups` calls also do work that is done only once.
        """
        function, costs, results = (
            getattr(owner, name),
            defaultdict[Hashable, list[float]](list),
            {},
        )

        def remembered(*given: Any, **named: Any) -> Any:
            if (key := kind(*given, **named)) is None:
                return function(*given, **named)
            if (cost := self._usual(costs[key][setups:])) is None:
                before, results[key] = self.cost, function(*given, **named)
                costs[key].append(self.cost - before)
            else:
                self.skipped[name] += cost
            return results[key]

        self.enter_context(mock.patch.object(owner, name, remembered))

    def _usual(self, costs: list[float]) -> float | None:
        """The median after a warm-up, once there are three calls or a second of them."""
        return statistics.median(costs[1:]) if len(costs) > 3 or sum(costs[1:]) >= 1 else None

    def _spent(self) -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()


class Tracer(Meter):
    """Operations, and the bytes of the tensors that would lie on a card of that much `memory`.

    It traces the CPU's mixed precision, with bfloat16 in float16's place.
    """

    unit = "operations"

    def __init__(self, memory: float) -> None:
        super().__init__(memory)
        self._fake, self._counter = FakeTensorMode(allow_non_fake_inputs=True), _Counter()
        device, make_lora = devices.Device("cpu", torch.bfloat16), trainables.LowRank.__init__

        def fake_lora(*given: Any) -> None:
            with self._fake:
                make_lora(*given)

        for owner, name, stand_in in (
            *((module, "best_device", lambda: device) for module in (model, offloading)),
            (trainables.LowRank, "__init__", fake_lora),
            (nn.Module, "_apply", lambda module, *_, **__: module),
            (FakeTensor, "numpy", lambda x: np.zeros(x.shape, np.uint8)),
            (FakeTensor, "tolist", lambda x: np.random.default_rng().random(x.shape).tolist()),
        ):
            self.enter_context(mock.patch.object(owner, name, stand_in))
        self.callback(offloading.resident.clear)

    @property
    def peak(self) -> float:
        return self._counter.peak

    def build(self, layout: Callable[[], Any], precision: torch.dtype) -> Any:
        with torch.device("meta"):
            pipeline = _built(layout, torch.bfloat16 if precision.itemsize == 2 else precision)
        parts = [part for part in pipeline.components.values() if isinstance(part, nn.Module)]
        with self._fake:
            for layer in (layer for part in parts for layer in part.modules()):
                for name, x in [*layer.named_parameters(recurse=False)]:
                    setattr(layer, name, nn.Parameter(torch.empty(x.shape, dtype=x.dtype)))
                for name, kept in [*layer.named_buffers(recurse=False)]:
                    setattr(layer, name, torch.empty(kept.shape, dtype=kept.dtype))
        for part in parts:
            if isinstance(part, PreTrainedModel):
                part.tie_weights()
        self._counter.weights = sum(x.nbytes for part in parts for x in part.parameters())
        return pipeline

    def start(self) -> None:
        self.enter_context(self._counter)

    def _usual(self, costs: list[float]) -> float | None:
        return costs[0] if costs else None

    def _spent(self) -> float:
        return self._counter.operations


class _Counter(TorchDispatchMode):
    """One pipeline's weights count throughout, though the encoders are sometimes off the card."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations = self.weights = self.peak = self._live = 0
        self._known = weakref.WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _ATEN._local_scalar_dense.default and isinstance(args[0], FakeTensor):
            return args[0].dtype == torch.bool or 1
        made = func(*args, **kwargs or {})
        if count := _COUNTS.get(func.overloadpacket):
            self.operations += count(*args, **kwargs or {}, out_val=made)
        # A view, or a change in place, takes no more memory.
        if not any(each.alias_info for each in func._schema.returns):
            for each in _pytree.tree_leaves(made):
                if isinstance(each, FakeTensor):
                    self._add(each)
        return made

    def _add(self, tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in self._known:
            self._known.add(storage)
            self._live += storage.nbytes()
            self.peak = max(self.peak, self.weights + self._live)
            weakref.finalize(storage, self._free, storage.nbytes())

    def _free(self, size: int) -> None:
        self._live -= size


def _built(layout: Callable[[], Any], precision: torch.dtype) -> Any:
    """The scheduler's own tables stay real, and in float32."""
    torch.set_default_dtype(precision)
    try:
        pipeline = layout()
    finally:
        torch.set_default_dtype(torch.float32)
    with torch.device("cpu"):
        pipeline.scheduler = type(pipeline.scheduler).from_config(pipeline.scheduler.config)
    return pipeline
