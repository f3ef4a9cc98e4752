"""Each operator in torch against onnxruntime."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from unlearning import onnx_file
from unlearning.face.formats.onnx_graph import Graph
from unlearning.face.formats.onnx_network import OnnxNetwork
from unlearning.face.formats.onnx_operators import OPERATORS


def floats(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def ints(*numbers):
    return np.array(numbers, dtype=np.int64)


X, MATRIX, CHANNELS = floats(2, 4, 7, 6), floats(2, 5), np.abs(floats(4))
KERNEL, POOL = floats(6, 4, 3, 3), {"kernel_shape": [3, 3], "strides": [2, 2]}
UNARY = (
    "Abs Cos Sin Dropout Erf Flatten GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity"
)
UNARY += " LeakyRelu LpNormalization Neg Reciprocal Relu Sigmoid Softmax Tanh Transpose"
BINARY = "Add Div Equal Greater Less Max Min Mul Sub Sum"
CASES = [
    *((kind, 17, [X], {}) for kind in UNARY.split()),
    *((kind, 19, [X, X[:1, :, :1, :1]], {}) for kind in BINARY.split()),
    *((f"Reduce{k}", 11, [X], {"axes": [1, -1]}) for k in ("L2", "Max", "Mean", "Sum")),
    ("ReduceMean", 18, [X, ints(2, 3)], {"keepdims": 0}),
    ("Conv", 9, [X, KERNEL, floats(6)], {"pads": [0, 1, 2, 1], "strides": [2, 1]}),
    ("Conv", 11, [X, KERNEL[:, :2]], {"group": 2, "dilations": [2, 1]}),
    ("Conv", 22, [X, KERNEL], {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ("Conv", 11, [X, KERNEL], {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    ("MaxPool", 9, [X], POOL | {"pads": [0, 0, 1, 1]}),
    ("MaxPool", 12, [X], POOL | {"pads": [1] * 4, "ceil_mode": 1}),
    ("AveragePool", 9, [X], POOL | {"pads": [1] * 4}),
    ("AveragePool", 19, [X], POOL | {"pads": [1] * 4, "count_include_pad": 1}),
    ("AveragePool", 11, [X], POOL | {"ceil_mode": 1}),
    ("BatchNormalization", 9, [X, CHANNELS, -CHANNELS, 1 - CHANNELS, CHANNELS], {"epsilon": 0.1}),
    ("LayerNormalization", 17, [MATRIX, floats(5), floats(5)], {}),
    ("PRelu", 9, [X, floats(4, 1, 1)], {}),
    ("PRelu", 16, [X, floats(6)], {}),
    ("PRelu", 16, [X, floats(4, 7, 6)], {}),
    ("PRelu", 16, [floats(2, 4, 4, 4), floats(4)], {}),
    ("Gemm", 9, [MATRIX, floats(3, 5), floats(3)], {"transB": 1, "alpha": 2.0, "beta": 0.5}),
    ("Gemm", 13, [MATRIX, floats(5, 3)], {}),
    ("MatMul", 13, [MATRIX, floats(5, 3)], {}),
    ("Gelu", 20, [X], {"approximate": "tanh"}),
    ("Softmax", 11, [X], {}),
    ("Sqrt", 13, [np.abs(X)], {}),
    ("Pow", 13, [X, np.array(2, np.float32)], {}),
    ("Div", 14, [ints(7, -7), ints(2)], {}),
    ("Clip", 9, [X], {"min": 0.0, "max": 0.5}),
    ("Clip", 13, [X, None, np.array(0.5, np.float32)], {}),
    ("Cast", 13, [3 * X], {"to": TensorProto.INT64}),
    ("CastLike", 15, [3 * X, ints(1)], {}),
    ("Concat", 13, [X, -X], {"axis": 1}),
    ("ConstantOfShape", 9, [ints(2, 3)], {"value": numpy_helper.from_array(ints(4))}),
    ("Constant", 13, [], {"value_ints": [3, 4]}),
    ("Expand", 13, [X[:, :1], ints(4, 1, 1)], {}),
    ("Gather", 13, [X, ints(-1, 0)], {"axis": 2}),
    ("Pad", 9, [X], {"pads": [0, 1, 0, 2, 0, 0, 3, 1], "value": 2.0}),
    ("Pad", 13, [X, ints(0, 0, 1, 2, 0, 0, 3, 1)], {"mode": "reflect"}),
    ("Pad", 18, [X, ints(1, 2), np.array(1, np.float32), ints(-1)], {}),
    ("Reshape", 13, [X, ints(0, -1, 3)], {}),
    ("Shape", 15, [X], {"start": 1, "end": 3}),
    ("Slice", 9, [X], {"starts": [1], "ends": [99], "axes": [2]}),
    ("Slice", 13, [X, ints(-1, 0), ints(-(2**62), 5), ints(1, 3), ints(-1, 2)], {}),
    ("Split", 11, [X], {"axis": 1, "split": [1, 3]}),
    ("Split", 18, [X], {"axis": 2, "num_outputs": 2}),
    ("Squeeze", 11, [X[:, :, :1, :1]], {"axes": [2]}),
    ("Squeeze", 13, [X[:, :, :1, :1]], {}),
    ("Unsqueeze", 11, [X], {"axes": [-1, 1]}),
    ("Unsqueeze", 13, [X, ints(2)], {}),
    ("Not", 13, [X > 0], {}),
    ("CumSum", 11, [X, np.array(2, np.int32)], {}),
    ("CumSum", 14, [ints(1, 2, 3), np.array(-1)], {"exclusive": 1, "reverse": 1}),
    ("Where", 16, [X > 0, X, -2 * X], {}),
]


def test_every_operator_has_a_case():
    assert {case[0] for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize(
    ("kind", "opset", "inputs", "attributes"), CASES, ids=[c[0] for c in CASES]
)
def test_torch_agrees_with_onnxruntime(kind, opset, inputs, attributes):
    names = ["" if given is None else f"in{n}" for n, given in enumerate(inputs)]
    stored = [numpy_helper.from_array(v, n) for n, v in zip(names, inputs, strict=True) if n]
    outputs = ["other", "made"] if kind == "Split" else ["made"]
    nodes = [
        helper.make_node(kind, names, outputs, **attributes),
        # The shape goes into the output too, because the network flattens what it returns.
        helper.make_node("Shape", ["made"], ["shape"]),
        helper.make_node("Cast", ["shape"], ["sizes"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["made"], ["values"], to=TensorProto.FLOAT),
        helper.make_node("Reshape", ["values", "flat"], ["row"]),
        helper.make_node("Concat", ["sizes", "row"], ["out"], axis=0),
    ]
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    graph = helper.make_graph(
        nodes, "g", [], [out], [*stored, numpy_helper.from_array(ints(-1), "flat")]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)

    (expected,) = onnx_file.start_session(model.SerializeToString()).run(None, {})
    network = OnnxNetwork(
        Graph(model, "x", "out"), "x", trained=(), front_shapes={}, fixed_batch=None
    )
    np.testing.assert_allclose(network(torch.zeros(1))[0], expected, atol=1e-5, rtol=1e-5)
