"""The testbed's judge. It learns from drawings alone, and never sees what the generator makes."""

import torch
from torch import Tensor, nn

from unlearning.concept.testbed import cast
from unlearning.concept.testbed.scenes import STYLES, SUBJECTS

# One more subject than there are, for a picture that shows nothing.
NOTHING = len(SUBJECTS)
HEADS = (NOTHING + 1, len(STYLES), *cast.CHOICES)
_FEATURES = 128


class JudgeNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, stride in ((3, 24, 2), (24, 32, 1), (32, 48, 2), (48, 64, 2)):
            convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, _FEATURES), nn.ReLU())
        self.heads = nn.Linear(_FEATURES, sum(HEADS))

    def forward(self, images: Tensor) -> list[Tensor]:
        """From pictures of -1 to 1, logits in the order of `scenes.labels_of`."""
        return list(torch.split(self.heads(self.features(images)), list(HEADS), dim=1))
