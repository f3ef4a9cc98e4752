"""A way round a crash in torch 2.13 on processors with AVX-512."""

from collections.abc import Sequence

from torch import Tensor, nn

_FEWEST_SAFE_CHANNELS = 16


def safely_laid_out(inputs: Tensor, weight: Tensor, strides: Sequence[int]) -> Tensor:
    """The backward pass of a narrow, strided 1x1 convolution crashes on channels-last inputs."""
    is_narrow = weight.shape[1] < _FEWEST_SAFE_CHANNELS and weight.shape[2:] == (1, 1)
    return inputs.contiguous() if is_narrow and max(strides) > 1 else inputs


class Conv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(safely_laid_out(input, self.weight, self.stride))
