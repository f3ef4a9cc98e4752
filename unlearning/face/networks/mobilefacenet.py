"""MobileFaceNet (Chen et al., 2018), as InsightFace saves it."""

from collections.abc import Sequence

from torch import Tensor, nn

from unlearning.face.networks.stages import SHRINKAGE, Reading, Shapes, Stages, depth

_LAST_CHANNELS = 512
_STEM_GROUPS = 64


class Unit(nn.Module):
    """The file nests every group of layers under the name `layers`."""

    def __init__(self, *layers: nn.Module, residual: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self._residual = residual

    def forward(self, features: Tensor) -> Tensor:
        made: Tensor = self.layers(features)
        return features + made if self._residual else made


def _normalised(convolution: nn.Conv2d, *, linear: bool = False) -> Unit:
    channels = convolution.out_channels
    return Unit(convolution, nn.BatchNorm2d(channels), *([] if linear else [nn.PReLU(channels)]))


def _bottleneck(inputs: int, hidden: int, outputs: int, stride: int) -> Unit:
    return Unit(
        _normalised(nn.Conv2d(inputs, hidden, 1, bias=False)),
        _normalised(nn.Conv2d(hidden, hidden, 3, stride, 1, groups=hidden, bias=False)),
        _normalised(nn.Conv2d(hidden, outputs, 1, bias=False), linear=True),
        residual=stride == 1,
    )


def build(
    depths: Sequence[int] = (1, 4, 6, 2),
    *,
    width: int = 128,
    dimension: int = 512,
    grid: tuple[int, int] = (7, 7),
) -> Stages:
    def repeated(position: int, blocks: int, channels: int, hidden: int) -> Stages:
        return {
            f"layers.{position}.layers.{number}": _bottleneck(channels, hidden, channels, 1)
            for number in range(blocks)
        }

    grouped = _normalised(nn.Conv2d(width, width, 3, 1, 1, groups=_STEM_GROUPS, bias=False))
    last, wide = _LAST_CHANNELS, 2 * width
    return {
        "layers.0": _normalised(nn.Conv2d(3, width, 3, 2, 1, bias=False)),
        **({"layers.1": grouped} if depths[0] == 1 else repeated(1, depths[0], width, 128)),
        "layers.2": _bottleneck(width, 128, width, 2),
        **repeated(3, depths[1], width, 128),
        "layers.4": _bottleneck(width, 256, wide, 2),
        **repeated(5, depths[2], wide, 256),
        "layers.6": _bottleneck(wide, 512, wide, 2),
        **repeated(7, depths[3], wide, 256),
        "conv_sep": _normalised(nn.Conv2d(wide, last, 1, bias=False)),
        "features": Unit(
            _normalised(nn.Conv2d(last, last, grid, groups=last, bias=False), linear=True),
            nn.Flatten(),
            nn.Linear(last, dimension, bias=False),
            nn.BatchNorm1d(dimension),
        ),
    }


def read(shapes: Shapes) -> Reading:
    depths = [depth(shapes, f"layers.{position}.layers") for position in (1, 3, 5, 7)]
    if "layers.1.layers.0.weight" in shapes:
        depths[0] = 1
    rows, columns = shapes["features.layers.0.layers.0.weight"][2:]
    stages = build(
        depths,
        width=shapes["layers.0.layers.0.weight"][0],
        dimension=shapes["features.layers.2.weight"][0],
        grid=(rows, columns),
    )
    return stages, (SHRINKAGE * rows, SHRINKAGE * columns)
