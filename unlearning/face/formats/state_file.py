"""Named tensors in a safetensors file or a PyTorch checkpoint. No code in one is ever run."""

import copy
import io
import json
import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from unlearning.errors import InputError

_ZIP, _PICKLE = b"PK\x03\x04", b"\x80"
_MAX_NUMBERS = 2**30
# Its momentum is a sum of gradients from people's photos, which no erasure would reach.
_OPTIMISER = re.compile("optim|^opt$", re.IGNORECASE)


def recognises(content: bytes) -> bool:
    return _is_safetensors(content) or content.startswith((_ZIP, _PICKLE))


def new_file(tensors: Mapping[str, Tensor], suffix: str = ".safetensors") -> bytes:
    """A checkpoint for PyTorch's suffixes, and safetensors for any other."""
    return _save(dict(tensors)) if suffix in (".pt", ".pth") else _save_safely(tensors, None)


class StateFile:
    """`tensors` names a nested entry by its keys, joined with dots."""

    def __init__(self, content: bytes) -> None:
        self._is_safetensors = _is_safetensors(content)
        self.suffix = ".safetensors" if self._is_safetensors else ".pt"
        self._metadata: dict[str, str] | None = None
        if self._is_safetensors:
            self._tree, self._metadata = _load_safely(content)
        else:
            self._tree = _load(content)
        if not isinstance(self._tree, dict):
            raise InputError("The checkpoint holds no state dict.")
        self.dropped = [key for key in self._tree if _OPTIMISER.search(str(key))]
        for key in self.dropped:
            del self._tree[key]
        try:
            self.tensors = {
                name: node.detach()
                for name, node in _walk(self._tree, "")
                if isinstance(node, Tensor)
            }
        except RecursionError:
            raise InputError("The checkpoint contains itself.") from None
        if sum(tensor.numel() for tensor in self.tensors.values()) > _MAX_NUMBERS:
            raise InputError(f"The checkpoint holds more than {_MAX_NUMBERS:,} numbers, the limit.")

    def name_lists(self, fewest: int) -> list[str]:
        """Entries that hold this many names or more, as a list or as either side of a dict."""
        return [
            name
            for name, node in _walk(self._tree, "")
            if isinstance(node, dict | list | tuple)
            and len(node) >= max(fewest, 1)
            and all(
                isinstance(child, str) or (isinstance(key, str) and isinstance(child, int))
                for key, child in _children(node)
            )
        ]

    def with_tensors(self, changed: Mapping[str, Tensor]) -> bytes:
        """The same layout with these tensors replaced. Unknown names are added at its top."""
        added = {name: tensor for name, tensor in changed.items() if name not in self.tensors}
        tree = _replaced(self._tree, "", changed)
        tree.update(added)
        return _save_safely(tree, self._metadata) if self._is_safetensors else _save(tree)


def _is_safetensors(content: bytes) -> bool:
    """Eight bytes give the length of a JSON header."""
    return content[4:9] == b"\0\0\0\0{"


def _load_safely(content: bytes) -> tuple[dict[str, Tensor], dict[str, str] | None]:
    try:
        tensors = safetensors.torch.load(content)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"The safetensors file is truncated or damaged ({error}).") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return dict(sorted(tensors.items())), header.get("__metadata__")


def _load(content: bytes) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive raises all manner of things.
        needed = re.search(r"GLOBAL (\S+)|TorchScript", str(error))
        if needed or (isinstance(error, pickle.UnpicklingError) and content.startswith(_ZIP)):
            what = (needed[1] or needed[0]) if needed else "objects"
            raise InputError(
                f"The checkpoint holds Python code or objects ({what}), which Vestige never "
                "loads. Save the model's state_dict(), or export it to ONNX."
            ) from None
        raise InputError(
            "The checkpoint is truncated or damaged, or is an archive of something else."
        ) from None


def _save(tree: object) -> bytes:
    file = io.BytesIO()
    torch.save(tree, file)
    return file.getvalue()


def _save_safely(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None) -> bytes:
    return safetensors.torch.save({n: t.contiguous() for n, t in tensors.items()}, metadata)


def _children(node: object) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict):
        yield from node.items()
    elif isinstance(node, list | tuple):
        yield from enumerate(node)


def _walk(node: object, prefix: str) -> Iterator[tuple[str, object]]:
    yield prefix.removesuffix("."), node
    for key, child in _children(node):
        yield from _walk(child, f"{prefix}{key}.")


def _replaced(node: Any, prefix: str, changed: Mapping[str, Tensor]) -> Any:
    if isinstance(node, Tensor):
        # A view would be saved with its whole storage, old weights and all.
        tensor = changed.get(prefix.removesuffix("."), node)
        return tensor.detach().clone(memory_format=torch.contiguous_format)
    children = {key: _replaced(child, f"{prefix}{key}.", changed) for key, child in _children(node)}
    if isinstance(node, dict):
        # Copying keeps the versions that torch notes on a state dict.
        rebuilt = copy.copy(node)
        rebuilt.update(children)
        return rebuilt
    return type(node)(children.values()) if children else node
