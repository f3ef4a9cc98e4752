"""dlib's network as InsightFace would ship it: ONNX, folded, and compared by cosine."""

import copy
import io
import warnings

import torch
from torch import nn

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.dlib_network import ConvAffine

_LEVEL = 127.5


def as_onnx(model: FaceModel, centre: Vectors) -> bytes:
    """`centre` is taken off the output, because dlib's strangers all have a cosine near 0.86."""
    normalise, *body, head = copy.deepcopy(model.split("all").tail).cpu().children()
    with torch.no_grad():
        layers = [part for part in nn.Sequential(*body).modules() if isinstance(part, ConvAffine)]
        for layer in layers:
            weight, bias = layer.conv.parameters()
            weight.mul_(layer.affine.weight[:, None, None, None])
            bias.mul_(layer.affine.weight).add_(layer.affine.bias)
            layer.add_module("affine", nn.Identity())
        # The first convolution has no padding, so it can absorb the change of input exactly.
        weight, bias = layers[0].conv.parameters()
        bias.add_(weight.sum(dim=(2, 3)) @ (_LEVEL - normalise.get_buffer("means")) / 256)
        weight.mul_(_LEVEL / 256)
        last = nn.Linear(*head.get_parameter("weight").shape)
        last.load_state_dict(
            {"weight": head.get_parameter("weight").T, "bias": -torch.tensor(centre)}
        )
    network = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), last).eval()
    return exported(network, (model.crop_shape.height, model.crop_shape.width))


def exported(network: nn.Module, size: tuple[int, int]) -> bytes:
    """By PyTorch's older exporter, which made InsightFace's own files."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, *size),),
            file,  # type: ignore[arg-type]
            input_names=["input"],
            dynamic_axes={"input": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
