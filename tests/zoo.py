"""Small networks with random weights, saved the ways that real ones are."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from unlearning.face.formats import read_model
from unlearning.face.formats.state_file import new_file
from unlearning.face.networks import iresnet, mobilefacenet, resnet
from unlearning.face.networks.stages import initialise, named_tensors

SMALL = {
    "iresnet": lambda: iresnet.build((1, 1, 2, 2), width=8, dimension=64),
    "iresnet 112x96": lambda: iresnet.build((1, 1, 1, 1), width=8, dimension=64, cells=42),
    "mobilefacenet": lambda: mobilefacenet.build((1, 1, 1, 1), width=64, dimension=64),
    "resnet": lambda: resnet.build((1, 1, 2, 1), width=4, dimension=64),
}
TRAINING = {"epochs": 25, "batch_size": 16, "scale": 16, "keep_classifier": True}
BRIEF_RELOCATION = {"untraining_steps": 2, "steps": 4, "mixtures": 8}


def noise(count, size=(112, 112)):
    return np.random.default_rng(1).integers(256, size=(count, *size, 3), dtype=np.uint8)


def levels(crops):
    return (torch.tensor(crops).permute(0, 3, 1, 2) - 127.5) / 127.5


def stages(name):
    """With statistics and gains that differ, as after training."""
    made = SMALL[name]()
    initialise(made, 0)
    generator = torch.Generator().manual_seed(0)
    for tensor in named_tensors(made).values():
        if tensor.dim() == 1:
            tensor += 0.2 * torch.rand(tensor.shape, generator=generator)
    # Trained recognisers end in a normalisation that keeps their outputs near 1.
    whole = nn.Sequential(*made.values()).eval()
    outputs = whole(levels(noise(2, (112, 96 if "96" in name else 112)))).detach()
    list(whole.modules())[-1].running_var *= outputs.square().mean().clamp(min=1)
    return made


def network(name):
    return nn.Sequential(*stages(name).values()).eval()


def untrained(seed=0):
    return read_model(new_file(named_tensors(SMALL["iresnet"]()))).untrained(seed)


def checkpoint(tree, **options):
    file = io.BytesIO()
    torch.save(tree, file, **options)
    return file.getvalue()


def export(module, path, *, size=(112, 112), batch=None, dynamo=False, **options):
    if batch is None and dynamo:
        options["dynamic_shapes"] = ({0: "batch"},)
    elif batch is None:
        options |= {"input_names": ["input.1"], "dynamic_axes": {"input.1": {0: "None"}}}
    with warnings.catch_warnings(action="ignore"):
        example = torch.zeros(batch or 2, 3, *size)
        torch.onnx.export(module.eval(), (example,), path, dynamo=dynamo, verbose=False, **options)
    return path


def from_mxnet(opset=9):
    """SFace's shape: it normalises its own input, and lists every weight as an input too."""
    random, nodes, weights = np.random.default_rng(0), [], {}

    def add(kind, name, *inputs, **attributes):
        names = []
        for position, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{name}_{position}")
            if not isinstance(given, str):
                weights[names[-1]] = given if given.dtype == np.int64 else given.astype(np.float32)
        nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def normalised(name, x, channels):
        return add(
            "BatchNormalization", name, x, *(0.5 + random.random((4, channels))), epsilon=2e-5
        )

    x = add("Sub", "_minusscalar0", add("Identity", "id", "data"), np.array([127.5]))
    x, channels = add("Mul", "_mulscalar0", x, np.array([1 / 128])), 3
    for n, (outputs, groups) in enumerate([(8, 1), (8, 8), (16, 1), (32, 1)]):
        kernel = random.normal(size=(outputs, channels // groups, 3, 3)) / (3 * channels**0.5)
        x = add("Conv", f"conv{n}", x, kernel, group=groups, pads=[1] * 4, strides=[2, 2])
        slope = add("Reshape", f"slope{n}", random.random(outputs), np.array([1, -1, 1, 1]))
        x, channels = add("PRelu", f"relu{n}", normalised(f"bn{n}", x, outputs), slope), outputs
    x = add("Flatten", "flat", add("Dropout", "dropout0", x))
    x = add("Gemm", "pre_fc1", x, random.normal(size=(128, 32 * 49)) / 40, np.zeros(128), transB=1)
    normalised("fc1", x, 128)

    stored = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    inputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in stored]
    graph = helper.make_graph(
        nodes,
        "mxnet_converted_model",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 3, 112, 112]), *inputs],
        [helper.make_tensor_value_info("fc1", TensorProto.FLOAT, [1, 128])],
        stored,
    )
    ir_version = helper.find_min_ir_version_for(opsets := [helper.make_opsetid("", opset)])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    onnx.checker.check_model(model)
    return model


def shaken(network):
    """Stand in for training: move every weight that may move."""
    # Not the weights' own seed, or each would be scaled by itself.
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in network.parameters():
            weight *= 1 + 0.1 * torch.randn(weight.shape, generator=generator)
    return network
