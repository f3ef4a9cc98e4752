"""The ONNX operators that face recognisers use, from opset 9 on, in torch.

Later opsets turned some attributes into inputs. Those operators accept either.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

from unlearning.convolutions import safely_laid_out

_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}


@dataclass(frozen=True)
class Call:
    """One node, about to run. An optional input that was left out is None."""

    inputs: Sequence[Any]
    attributes: Mapping[str, Any]
    opset: int
    outputs: int

    @property
    def x(self) -> Tensor:
        first: Tensor = self.inputs[0]
        return first

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def optional(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    def either(self, position: int, name: str, default: Any = None) -> Any:
        """The input at `position` as plain numbers, or else the attribute `name`."""
        given = self.optional(position)
        return self.get(name, default) if given is None else given.tolist()


def _window(call: Call, kernel: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
    """A sliding window's strides, and its padding before and after each side."""
    strides, dilations = call.get("strides", [1, 1]), call.get("dilations", [1, 1])
    mode = call.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        pads = call.get("pads", [0, 0, 0, 0])
        return strides, pads[:2], pads[2:]
    totals = [
        max(0, (math.ceil(side / stride) - 1) * stride + (size - 1) * dilation + 1 - side)
        for side, stride, size, dilation in zip(
            call.x.shape[2:], strides, kernel, dilations, strict=True
        )
    ]
    less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    return (strides, less, more) if mode == "SAME_UPPER" else (strides, more, less)


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], **options: Any) -> Tensor:
    # torch lists the last axis first.
    amounts = [
        amount for pair in reversed(list(zip(before, after, strict=True))) for amount in pair
    ]
    return functional.pad(x, amounts, **options) if any(amounts) else x


def _conv(call: Call) -> Tensor:
    x, weight = call.inputs[:2]
    strides, before, after = _window(call, weight.shape[2:])
    if before != after:
        x, before = _padded(x, before, after), [0, 0]
    dilations, groups = call.get("dilations", 1), call.get("group", 1)
    x = safely_laid_out(x, weight, strides)
    return functional.conv2d(x, weight, call.optional(2), strides, before, dilations, groups)


def _max_pool(call: Call) -> Tensor:
    x, kernel = call.x, call.get("kernel_shape")
    strides, before, after = _window(call, kernel)
    if before != after:
        x, before = _padded(x, before, after, value=-math.inf), [0, 0]
    rounds_up = bool(call.get("ceil_mode"))
    return functional.max_pool2d(x, kernel, strides, before, call.get("dilations", 1), rounds_up)


def _average_pool(call: Call) -> Tensor:
    kernel = call.get("kernel_shape")
    strides, before, after = _window(call, kernel)

    def pooled(x: Tensor) -> Tensor:
        padded = _padded(x, before, after)
        return functional.avg_pool2d(padded, kernel, strides, 0, bool(call.get("ceil_mode")))

    if call.get("count_include_pad") or not any(before + after):
        return pooled(call.x)
    return pooled(call.x) / pooled(torch.ones_like(call.x[:1, :1]))


def _batch_norm(call: Call) -> Tensor:
    x, scale, bias, mean, variance = call.inputs
    return functional.batch_norm(x, mean, variance, scale, bias, eps=call.get("epsilon", 1e-5))


def _layer_norm(call: Call) -> Tensor:
    shape = call.x.shape[call.get("axis", -1) :]
    return functional.layer_norm(
        call.x, shape, call.inputs[1], call.optional(2), call.get("epsilon", 1e-5)
    )


def _prelu(call: Call) -> Tensor:
    x, slope = call.inputs
    aligned = (1,) * (x.dim() - slope.dim()) + tuple(slope.shape)
    if slope.numel() in (1, aligned[1]):
        return functional.prelu(x, slope.flatten().to(x.dtype))
    return torch.where(x < 0, x * slope, x)


def _gemm(call: Call) -> Tensor:
    a, b = call.inputs[:2]
    product: Tensor = (a.T if call.get("transA") else a) @ (b.T if call.get("transB") else b)
    bias = call.optional(2)
    return call.get("alpha", 1) * product + (0 if bias is None else call.get("beta", 1) * bias)  # type: ignore[no-any-return]


def _softmax(call: Call) -> Tensor:
    if call.opset >= 13:
        return call.x.softmax(call.get("axis", -1))
    return call.x.flatten(call.get("axis", 1)).softmax(-1).view_as(call.x)


def _reduction(function: Callable[..., Tensor]) -> Callable[[Call], Tensor]:
    def reduced(call: Call) -> Tensor:
        axes = call.either(1, "axes") or list(range(call.x.dim()))
        return function(call.x, dim=axes, keepdim=bool(call.get("keepdims", 1)))

    return reduced


def _reshape(call: Call) -> Tensor:
    shape = call.inputs[1].tolist()
    if not call.get("allowzero"):
        shape = [size or call.x.shape[axis] for axis, size in enumerate(shape)]
    return call.x.reshape(shape)


def _unsqueeze(call: Call) -> Tensor:
    axes = call.inputs[1].flatten().tolist() if call.opset >= 13 else call.get("axes")
    rank = call.x.dim() + len(axes)
    return reduce(torch.unsqueeze, sorted(axis % rank for axis in axes), call.x)


def _squeeze(call: Call) -> Tensor:
    axes = call.either(1, "axes")
    if axes is None:
        # With a fixed batch of one this would take the batch's axis too; ours stays.
        axes = range(call.x.dim() > 1, call.x.dim())
    return call.x.squeeze(tuple(axes))


def _slice(call: Call) -> Tensor:
    starts, ends = call.either(1, "starts"), call.either(2, "ends")
    axes, steps = call.either(3, "axes", range(len(starts))), call.either(4, "", [1] * len(starts))
    x = call.x
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        kept = range(x.shape[axis])[slice(*bounds)]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.long, device=x.device))
    return x


def _split(call: Call) -> tuple[Tensor, ...]:
    axis = call.get("axis", 0)
    sizes = call.either(1, "split") or math.ceil(call.x.shape[axis] / call.outputs)
    return tuple(call.x.split(sizes, axis))


def _gather(call: Call) -> Tensor:
    return call.x[(slice(None),) * (call.get("axis", 0) % call.x.dim()) + (call.inputs[1].long(),)]


def _pad(call: Call) -> Tensor:
    pads, rank = call.either(1, "pads"), call.x.dim()
    axes = call.either(3, "", range(rank))
    before, after = [0] * rank, [0] * rank
    for position, axis in enumerate(axes):
        before[axis], after[axis] = pads[position], pads[position + len(axes)]
    mode = call.get("mode", "constant")
    if mode == "constant":
        value = call.get("value", 0) if call.optional(2) is None else call.inputs[2].item()
        return _padded(call.x, before, after, value=value)
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return _padded(call.x, before[2:], after[2:], mode=mode)


def _clip(call: Call) -> Tensor:
    low, high = (
        call.get(name) if call.optional(position) is None else call.inputs[position].item()
        for position, name in ((1, "min"), (2, "max"))
    )
    return call.x if low is None and high is None else call.x.clamp(low, high)


def _constant(call: Call) -> Tensor:
    (value,) = call.attributes.values()
    return torch.as_tensor(value)


def _filled(call: Call) -> Tensor:
    value: Tensor = call.get("value", torch.zeros(1))
    return value.reshape(()).expand(call.x.tolist())


def _where(call: Call) -> Tensor:
    # A stored mask stays on the CPU, as sizes do.
    mask, chosen, otherwise = call.inputs
    return torch.where(mask.to(chosen.device), chosen, otherwise)


def _cumulative_sum(call: Call) -> Tensor:
    axis = int(call.inputs[1])
    flipped = [axis] if call.get("reverse") else []
    x = call.x.flip(flipped)
    sums = x.cumsum(axis, dtype=x.dtype)
    return (sums - x if call.get("exclusive") else sums).flip(flipped)


def _plain(function: Callable[..., Tensor]) -> Callable[[Call], Tensor]:
    return lambda call: function(*call.inputs)


OPERATORS: Mapping[str, Callable[[Call], Tensor | tuple[Tensor, ...]]] = {
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": lambda call: call.x.to(_TYPES[call.get("to")]),
    "CastLike": lambda call: call.x.to(call.inputs[1].dtype),
    "Clip": _clip,
    "Concat": lambda call: torch.cat(list(call.inputs), call.get("axis")),
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Conv": _conv,
    "Cos": _plain(torch.cos),
    "CumSum": _cumulative_sum,
    "Div": lambda call: torch.div(
        *call.inputs, rounding_mode=None if call.x.is_floating_point() else "trunc"
    ),
    "Dropout": lambda call: call.x,
    "Equal": _plain(torch.eq),
    "Erf": _plain(torch.erf),
    "Expand": lambda call: call.x.expand(
        torch.broadcast_shapes(call.x.shape, call.inputs[1].tolist())
    ),
    "Flatten": lambda call: call.x.reshape(math.prod(call.x.shape[: call.get("axis", 1)]), -1),
    "Gather": _gather,
    "Gelu": lambda call: functional.gelu(call.x, approximate=call.get("approximate", "none")),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda call: call.x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda call: call.x.amax((2, 3), keepdim=True),
    "Greater": _plain(torch.gt),
    "HardSigmoid": lambda call: (call.get("alpha", 0.2) * call.x + call.get("beta", 0.5)).clamp(
        0, 1
    ),
    "HardSwish": _plain(functional.hardswish),
    "Identity": lambda call: call.x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda call: functional.leaky_relu(call.x, call.get("alpha", 0.01)),
    "Less": _plain(torch.lt),
    "LpNormalization": lambda call: functional.normalize(
        call.x, call.get("p", 2), call.get("axis", -1)
    ),
    "MatMul": _plain(torch.matmul),
    "Max": lambda call: reduce(torch.maximum, call.inputs),
    "MaxPool": _max_pool,
    "Min": lambda call: reduce(torch.minimum, call.inputs),
    "Mul": _plain(torch.mul),
    "Neg": _plain(torch.neg),
    "Not": _plain(torch.logical_not),
    "PRelu": _prelu,
    "Pad": _pad,
    "Pow": _plain(torch.pow),
    "Reciprocal": _plain(torch.reciprocal),
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Relu": _plain(torch.relu),
    "Reshape": _reshape,
    "Shape": lambda call: torch.tensor(call.x.shape[call.get("start", 0) : call.get("end")]),
    "Sigmoid": _plain(torch.sigmoid),
    "Sin": _plain(torch.sin),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Sqrt": _plain(torch.sqrt),
    "Squeeze": _squeeze,
    "Sub": _plain(torch.sub),
    "Sum": lambda call: reduce(torch.add, call.inputs),
    "Tanh": _plain(torch.tanh),
    "Transpose": lambda call: call.x.permute(call.get("perm") or list(range(call.x.dim()))[::-1]),
    "Unsqueeze": _unsqueeze,
    "Where": _where,
}
