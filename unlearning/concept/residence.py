"""The card holds one pipeline. A part comes to it when it is used, and another model's leaves."""

from typing import Any
from weakref import WeakValueDictionary

from torch import nn

from unlearning.devices import best_device

# By the name of the part's folder.
on_the_card = WeakValueDictionary[str, nn.Module]()


def brought(part: Any, name: str) -> Any:
    """It stays in the precision that it came in, unless the device is slow in half precision."""
    if on_the_card.get(name) is not part:
        send_off(name)
        device = best_device()
        on_the_card[name] = (part if device.mixed else nn.Module.float(part)).to(device.name)
    return part


def send_off(name: str) -> None:
    if (part := on_the_card.pop(name, None)) is not None:
        part.cpu()
