"""dlib's serialised ResNet: where each layer's weights lie, and what the layer does.

Weights are raw little-endian floats, so new ones are patched in and every other byte stays.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unlearning.errors import InputError

SIGNATURE = b"loss_metric_"
_INPUT_LAYER = b"\x01\x15input_rgb_image_sized"
_INPUT_WITHIN_BYTES = 1024


@dataclass(frozen=True)
class Layer:
    kind: str
    geometry: tuple[int, ...] = ()
    offset: int = 0
    size: int = 0

    def weights(self, content: bytes) -> NDArray[np.float32]:
        return np.frombuffer(content, "<f4", self.size, self.offset).astype(np.float32)


@dataclass(frozen=True)
class DlibFile:
    channel_means: tuple[float, ...]
    input_size: tuple[int, ...]
    layers: tuple[Layer, ...]


def damaged(cause: str) -> InputError:
    return InputError(f"The model file is damaged, or is not dlib's face ResNet: {cause}.")


class _Reader:
    def __init__(self, content: bytes, position: int) -> None:
        self.content = content
        self.position = position

    def skip(self, count: int) -> int:
        start = self.position
        if count < 0:
            raise damaged(f"a negative length at byte {start}")
        if start + count > len(self.content):
            raise InputError(
                f"The model file is truncated: it ends after {len(self.content):,} bytes, "
                "inside a layer. Copy or download it again."
            )
        self.position += count
        return start

    def take(self, count: int) -> bytes:
        return self.content[self.skip(count) : self.position]

    def integer(self) -> int:
        """One control byte holds the sign and the length; little-endian bytes follow."""
        control = self.take(1)[0]
        if not 1 <= control & 0x7F <= 8:
            raise damaged(f"no number at byte {self.position - 1}")
        magnitude = int.from_bytes(self.take(control & 0x0F), "little")
        return -magnitude if control & 0x80 else magnitude

    def integers(self, count: int) -> tuple[int, ...]:
        return tuple(self.integer() for _ in range(count))

    def real(self) -> float:
        mantissa, exponent = self.integers(2)
        if abs(exponent) > 200:
            raise damaged(f"a number out of range before byte {self.position}")
        return math.ldexp(mantissa, exponent)

    def flag(self) -> bool:
        return self.take(1) == b"1"

    def tensor(self) -> tuple[int, int]:
        """Step over a tensor; return its offset and its number of floats."""
        _version, *shape = self.integers(5)
        size = math.prod(shape)
        return self.skip(4 * size), size


def parse(content: bytes) -> DlibFile:
    # Before the input layer there are only the loss's settings and each wrapper's version.
    start = content.find(_INPUT_LAYER, 0, _INPUT_WITHIN_BYTES)
    if start < 0:
        raise InputError(
            "The model file is truncated, or is not dlib's face ResNet: no input layer."
        )
    reader = _Reader(content, start + len(_INPUT_LAYER))
    means = tuple(reader.real() for _ in range(3))
    input_size = reader.integers(2)
    layers: list[Layer] = []
    while not layers or layers[-1].kind != "fc":
        layers.append(_read_layer(reader))
        reader.take(3)  # three flags of training state
        for _ in range(3):
            _offset, cached = reader.tensor()
            if cached:
                # Outputs and gradients of the last batch are somebody's data, and no audit
                # of the weights would see them.
                raise damaged("it holds cached activations; call net.clean() before saving")
        if len(layers) == 1:
            reader.integer()  # the sample expansion factor
    if reader.position != len(content):
        raise damaged("bytes follow the last layer")
    return DlibFile(means, input_size, tuple(layers))


def _read_layer(reader: _Reader) -> Layer:
    name = reader.take(reader.integer())
    # The later version of a layer, which newer dlib writes, adds a flag or two at its end.
    if name in (b"con_4", b"con_5", b"con_6"):
        offset, size = reader.tensor()
        geometry = reader.integers(7)  # filters, kernel, stride and padding
        reader.integers(2 * 5 + 4 * 2)  # two shapes and four training multipliers
        has_bias = name == b"con_4" or reader.flag()
        fused_relu = name == b"con_6" and reader.flag()
        if fused_relu or not has_bias:
            raise damaged("its layers were fused")
        return Layer("con", geometry, offset, size)
    if name in (b"affine_", b"affine_2"):
        offset, size = reader.tensor()
        reader.integers(2 * 5)
        mode = reader.integers(1)
        if name == b"affine_2" and reader.flag():
            raise damaged("its layers were fused")
        return Layer("affine", mode, offset, size)
    if name in (b"relu_", b"relu_2"):
        if name == b"relu_2" and reader.flag():
            raise damaged("its layers were fused")
        return Layer("relu")
    if name in (b"max_pool_2", b"avg_pool_2"):
        return Layer(name[:-2].decode(), reader.integers(6))
    if name == b"add_prev_":
        return Layer("add_prev")
    if name in (b"fc_2", b"fc_3"):
        geometry = reader.integers(2)  # outputs and inputs
        offset, size = reader.tensor()
        reader.integers(2 * 5 + 1 + 4 * 2)
        if name == b"fc_3":
            reader.flag()
        return Layer("fc", geometry, offset, size)
    raise damaged(f"an unknown layer before byte {reader.position}")
