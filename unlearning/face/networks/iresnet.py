"""ArcFace's improved ResNet (Deng et al., 2019), as InsightFace saves it."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from unlearning.face.networks.stages import SHRINKAGE, Reading, Shapes, Stages, depth, projection


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.prelu = nn.PReLU(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, stride, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = projection(inputs, outputs, stride)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.prelu(self.bn2(self.conv1(self.bn1(features))))
        summed: Tensor = self.bn3(self.conv2(hidden)) + self.downsample(features)
        return summed


def build(
    depths: Sequence[int], *, width: int = 64, dimension: int = 512, cells: int = 7 * 7
) -> Stages:
    stages: Stages = {
        "conv1": nn.Conv2d(3, width, 3, 1, 1, bias=False),
        "bn1": nn.BatchNorm2d(width),
        "prelu": nn.PReLU(width),
    }
    channels = width
    for level, blocks in enumerate(depths):
        for number in range(blocks):
            block = Block(channels, width << level, stride=1 if number else 2)
            stages[f"layer{level + 1}.{number}"], channels = block, width << level
    return stages | {
        "bn2": nn.BatchNorm2d(channels),
        "flatten": nn.Flatten(),
        "fc": nn.Linear(channels * cells, dimension),
        "features": nn.BatchNorm1d(dimension),
    }


def read(shapes: Shapes) -> Reading:
    dimension, inputs = shapes["fc.weight"]
    cells = inputs // shapes["bn2.weight"][0]
    # The squarest grid that is no wider than it is high, such as 7 by 6.
    columns = max(n for n in range(1, math.isqrt(cells) + 1) if cells % n == 0)
    depths = [depth(shapes, f"layer{level}") for level in (1, 2, 3, 4)]
    stages = build(depths, width=shapes["conv1.weight"][0], dimension=dimension, cells=cells)
    return stages, (SHRINKAGE * cells // columns, SHRINKAGE * columns)
