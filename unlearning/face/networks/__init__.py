"""The architectures that a state dict may hold, under the names that their authors' files use."""

from collections.abc import Callable, Mapping

from unlearning.face.networks import iresnet, mobilefacenet, resnet
from unlearning.face.networks.stages import Stages

NEW: Mapping[str, Callable[[], Stages]] = {
    "iresnet18": lambda: iresnet.build((2, 2, 2, 2)),
    "iresnet34": lambda: iresnet.build((3, 4, 6, 3)),
    "iresnet50": lambda: iresnet.build((3, 4, 14, 3)),
    "iresnet100": lambda: iresnet.build((3, 13, 30, 3)),
    "mobilefacenet": mobilefacenet.build,
    "resnet50": resnet.build,
}
