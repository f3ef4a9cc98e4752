"""What the judges from the model hub share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors import safe_open
from torch import Tensor

from unlearning.errors import InputError
from unlearning.face.arrays import Pixels

AT_ONCE = 16
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@contextmanager
def loading(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client and its transport have no base class in common.
        raise InputError(f"{source} cannot be loaded ({type(error).__name__}).") from None


def pretrained(kind: Any, source: str) -> Any:
    """From a folder or the hub. Safetensors only, and no remote code."""
    with loading(source):
        network = kind.from_pretrained(source, use_safetensors=True, trust_remote_code=False)
    return network.float().eval().requires_grad_(False)


def weights_of(source: str, prefix: str = "") -> dict[str, Tensor]:
    """The tensors of a model on the hub whose names begin so."""
    with loading(source), safe_open(hf_hub_download(source, "model.safetensors"), "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(prefix)}


def batches(
    pictures: Pixels, side: int, mean: Sequence[float], spread: Sequence[float]
) -> tuple[Tensor, ...]:
    fitted = [np.asarray(ImageOps.fit(Image.fromarray(p), (side, side))) for p in pictures]
    scaled = (torch.from_numpy(np.stack(fitted)) / 255 - torch.tensor(mean)) / torch.tensor(spread)
    return tuple(scaled.permute(0, 3, 1, 2).contiguous().split(AT_ONCE))
