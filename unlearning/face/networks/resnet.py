"""ResNet-50 (He et al., 2016), under torchvision's names, with or without an embedding layer."""

import re
from collections.abc import Sequence

from torch import Tensor, nn

from unlearning.face.networks.stages import Reading, Shapes, Stages, depth, projection

_EXPANSION = 4
_EMBEDDING_SIZES = (64, 128, 256, 512, 1024)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, hidden: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, hidden, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv2 = nn.Conv2d(hidden, hidden, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv3 = nn.Conv2d(hidden, _EXPANSION * hidden, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(_EXPANSION * hidden)
        self.downsample = projection(inputs, _EXPANSION * hidden, stride)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())).relu()
        summed: Tensor = self.bn3(self.conv3(hidden)) + self.downsample(features)
        return summed.relu()


def backbone(depths: Sequence[int], width: int) -> Stages:
    stages: Stages = {
        "conv1": nn.Conv2d(3, width, 7, 2, 3, bias=False),
        "bn1": nn.BatchNorm2d(width),
        "pool": nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
    }
    channels = width
    for level, blocks in enumerate(depths):
        for number in range(blocks):
            stride = 2 if level and not number else 1
            stages[f"layer{level + 1}.{number}"] = Bottleneck(channels, width << level, stride)
            channels = _EXPANSION * width << level
    return stages | {"average": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())}


def embedding_layer(inputs: int, dimension: int = 512) -> Stages:
    return {"fc": nn.Linear(inputs, dimension), "features": nn.BatchNorm1d(dimension)}


def build(depths: Sequence[int] = (3, 4, 6, 3), *, width: int = 64, dimension: int = 512) -> Stages:
    return backbone(depths, width) | embedding_layer(8 * _EXPANSION * width, dimension)


def read(shapes: Shapes) -> Reading:
    depths = [depth(shapes, f"layer{level}") for level in (1, 2, 3, 4)]
    stages = backbone(depths, shapes["conv1.weight"][0])
    # Any other `fc` has a row for each class, and the pooled features are the embedding.
    outputs, inputs = shapes.get("fc.weight", (0, 0))
    if "features.weight" in shapes:
        stages |= embedding_layer(inputs, outputs)
    elif outputs in _EMBEDDING_SIZES:
        stages["fc"] = nn.Linear(inputs, outputs, bias="fc.bias" in shapes)
    return stages, None


def from_transformers(name: str) -> str:
    """torchvision's name for a tensor of a Hugging Face ResNet, such as microsoft/resnet-50."""
    found = re.fullmatch(
        r"(?:embedder\.embedder|encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.(\d)|shortcut))"
        r"\.(convolution|normalization)\.(\w+)",
        name,
    )
    if not found:
        return name
    level, number, position, part, tensor = found.groups()
    kind, in_shortcut = ("conv", 0) if part == "convolution" else ("bn", 1)
    if level is None:
        return f"{kind}1.{tensor}"
    layer = f"downsample.{in_shortcut}" if position is None else f"{kind}{int(position) + 1}"
    return f"layer{int(level) + 1}.{number}.{layer}.{tensor}"
