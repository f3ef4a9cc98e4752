"""dlib's 29-convolution face ResNet as a torch module."""

from collections import OrderedDict
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

# Channels, and how many blocks of each level keep the size after the one that halves it.
_LEVELS = ((32, 3), (64, 3), (128, 2), (256, 2), (256, 0))
# Cutting before the normalisation keeps cached inputs as bytes, a quarter of the size.
FIRST_TRAINED = {"block": "block13", "last": "block13", "late": "block10", "all": "normalise"}

Step = tuple[str, tuple[int, ...], nn.Module | None]
"""A layer as dlib's file must describe it, and the module that takes its weights."""


class Normalise(nn.Module):
    """Bytes [photos, height, width, 3] to the network's input."""

    means: Tensor

    def __init__(self, means: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("means", torch.tensor(means), persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        return ((crops.float() - self.means) / 256).permute(0, 3, 1, 2)


class Affine(nn.Module):
    """What dlib keeps of batch normalisation once training has ended."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.bias[:, None, None], features, self.weight[:, None, None])


class ConvAffine(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        padding = kernel // 2 if stride == 1 else 0
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding)
        self.affine = Affine(outputs)
        self._geometry = (outputs, kernel, kernel, stride, stride, padding, padding)

    def forward(self, features: Tensor) -> Tensor:
        scaled: Tensor = self.affine(self.conv(features))
        return scaled

    def steps(self) -> Iterator[Step]:
        yield "con", self._geometry, self.conv
        yield "affine", (0,), self.affine


class Stem(ConvAffine):
    def __init__(self) -> None:
        super().__init__(3, 32, kernel=7, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        return functional.max_pool2d(super().forward(features).relu(), 3, 2)

    def steps(self) -> Iterator[Step]:
        yield from super().steps()
        yield "relu", (), None
        yield "max_pool", (3, 3, 2, 2, 0, 0), None


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, halves: bool) -> None:
        super().__init__()
        self.first = ConvAffine(inputs, outputs, kernel=3, stride=2 if halves else 1)
        self.second = ConvAffine(outputs, outputs, kernel=3, stride=1)
        self._halves = halves

    def forward(self, features: Tensor) -> Tensor:
        branch: Tensor = self.second(self.first(features).relu())
        if self._halves:
            # dlib adds tensors of unequal shape by filling the smaller with zeros.
            features = functional.avg_pool2d(features, 2, 2)
            rows, columns = (features.shape[axis] - branch.shape[axis] for axis in (2, 3))
            branch = functional.pad(branch, (0, columns, 0, rows))
            features = functional.pad(
                features, (0, 0, 0, 0, 0, branch.shape[1] - features.shape[1])
            )
        return (branch + features).relu()

    def steps(self) -> Iterator[Step]:
        yield from self.first.steps()
        yield "relu", (), None
        yield from self.second.steps()
        if self._halves:
            yield "avg_pool", (2, 2, 2, 2, 0, 0), None
        yield "add_prev", (), None
        yield "relu", (), None


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(256, 128))

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(dim=(2, 3)) @ self.weight

    def steps(self) -> Iterator[Step]:
        yield "avg_pool", (0, 0, 1, 1, 0, 0), None
        yield "fc", (128, 256), self


def build_network(channel_means: tuple[float, ...]) -> nn.Sequential:
    blocks = []
    inputs = 32
    for level, (channels, repeats) in enumerate(_LEVELS):
        if level:
            blocks.append(Block(inputs, channels, halves=True))
        blocks += [Block(channels, channels, halves=False) for _ in range(repeats)]
        inputs = channels
    return nn.Sequential(
        OrderedDict(
            normalise=Normalise(channel_means),
            stem=Stem(),
            **{f"block{number}": block for number, block in enumerate(blocks)},
            head=Head(),
        )
    )


def file_order(network: nn.Sequential) -> Iterator[Step]:
    for part in network:
        if isinstance(part, Stem | Block | Head):
            yield from part.steps()
