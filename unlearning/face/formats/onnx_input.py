"""Whether an ONNX graph normalises its own input, and so what it must be given."""

import numpy as np
from onnx import ModelProto, numpy_helper

from unlearning import onnx_file

_PASSING = ("Identity", "Cast", "Transpose")
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def white_of(model: ModelProto, name: str) -> int | None:
    """The value that it expects of a white pixel, where black is 0. None if it does not say."""
    shift, scale = _leading_arithmetic(model, name)
    grey = -shift / scale if scale else 0
    if _is_from_mxnet(model) or 0 < abs(scale) < 0.1 or 50 < grey < 200:
        return 255
    return 1 if scale > 1.5 and 0.3 < grey < 0.7 else None


def _leading_arithmetic(model: ModelProto, name: str) -> tuple[float, float]:
    """Its first nodes give `shift + scale * input`, on average over the colours."""
    stored, levels = onnx_file.stored_tensors(model), np.array([0.0, 1.0])
    for node in model.graph.node:
        if name not in node.input or node.op_type == "Shape":
            continue
        if node.op_type in _ARITHMETIC and all(n == name or n in stored for n in node.input):
            operands = [
                levels if n == name else numpy_helper.to_array(stored[n]).mean() for n in node.input
            ]
            with np.errstate(all="ignore"):
                levels = _ARITHMETIC[node.op_type](*operands)
        elif node.op_type not in _PASSING:
            break
        name = node.output[0]
    return float(levels[0]), float(levels[1] - levels[0])


def _is_from_mxnet(model: ModelProto) -> bool:
    """InsightFace's own test, by the first nodes' names. Owners run such a model as it decides."""
    names = [node.name for node in model.graph.node[:8]]
    return all(
        any(name.startswith(prefixes) for name in names)
        for prefixes in (("Sub", "_minus"), ("Mul", "_mul"))
    )
