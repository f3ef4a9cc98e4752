"""The card holds one pipeline. A part comes to it when it is used, and another model's leaves."""

from typing import Any
from weakref import WeakValueDictionary

from torch import nn

from unlearning.devices import best_device

# By the name of the part's folder.
resident = WeakValueDictionary[str, nn.Module]()


def on_device(part: Any, name: str) -> Any:
    """It stays in the precision that it came in, unless the device is slow in half precision."""
    if resident.get(name) is not part:
        offload(name)
        device = best_device()
        resident[name] = (part if device.mixed else nn.Module.float(part)).to(device.name)
    return part


def offload(name: str) -> None:
    if (part := resident.pop(name, None)) is not None:
        part.cpu()
