"""Which of a state dict's tensors are the network, and which are its classifier."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.errors import InputError
from unlearning.face.networks import iresnet, mobilefacenet, resnet
from unlearning.face.networks.stages import Reader, Stages, named_tensors

# A tensor that only one family has. Whatever precedes it, such as "module.", is a wrapper's.
_FAMILIES: Mapping[str, tuple[str, Reader]] = {
    "layer1.0.prelu.weight": ("IResNet", iresnet.read),
    "conv_sep.layers.0.weight": ("MobileFaceNet", mobilefacenet.read),
    "layer1.0.conv3.weight": ("ResNet-50", resnet.read),
    "embedder.embedder.convolution.weight": ("ResNet-50", resnet.read),
}
_NARROW_TYPES = (torch.int8, torch.uint8, torch.qint8, torch.quint8)
_STEP_COUNTER = "num_batches_tracked"


@dataclass(frozen=True)
class Layout:
    """`file_names` maps the network's name for a tensor to the file's."""

    family: str
    stages: Stages
    size: tuple[int, int] | None
    file_names: dict[str, str]


def read_layout(tensors: Mapping[str, Tensor]) -> Layout:
    """Build the network that the tensors describe, and load them into it."""
    if narrow := [n for n, t in tensors.items() if t.dim() > 1 and t.dtype in _NARROW_TYPES]:
        raise InputError(f"The state dict is quantised ({narrow[0]}). Use the float32 original.")
    found = [
        (name.removesuffix(mark), *family)
        for name in tensors
        for mark, family in _FAMILIES.items()
        if f".{name}".endswith(f".{mark}")
    ]
    if not found:
        raise InputError(
            "The state dict is not InsightFace's IResNet or MobileFaceNet, nor a ResNet-50. "
            "Export the model to ONNX."
        )
    if len(found) > 1:
        places = " and ".join(repr(prefix) for prefix, *_ in found[:2])
        raise InputError(f"The checkpoint holds more than one network, under {places}. Save one.")
    prefix, family, read = found[0]
    own = {
        resnet.from_transformers(name.removeprefix(prefix)): name
        for name in tensors
        if name.startswith(prefix)
    }
    try:
        with torch.device("meta"):
            stages, size = read({name: tensors[in_file].shape for name, in_file in own.items()})
    except (LookupError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"The state dict is not a whole {family}: {error}.") from None
    wanted = named_tensors(stages)
    _check_fit(family, wanted, {name: tensors[in_file] for name, in_file in own.items()})
    for stage, module in stages.items():
        loaded = {
            name: tensors[own[f"{stage}.{name}"]] if f"{stage}.{name}" in own else torch.tensor(0)
            for name in module.state_dict()
        }
        module.to_empty(device="cpu").eval().load_state_dict(loaded)
    return Layout(family, stages, size, {name: own[name] for name in wanted if name in own})


def _check_fit(family: str, wanted: Mapping[str, Tensor], held: Mapping[str, Tensor]) -> None:
    for name, tensor in wanted.items():
        if name not in held and not name.endswith(_STEP_COUNTER):
            raise InputError(f"The state dict is not a whole {family}: it lacks {name}.")
        if name in held and held[name].shape != tensor.shape:
            raise InputError(f"The state dict is no usual {family}: {name} has another shape.")
        if name in held and not held[name].isfinite().all():
            raise InputError(f"The state dict is damaged: {name} holds NaN or infinity.")
    # With one more layer inside, its owner would be running another network than we would.
    tops = {name.split(".")[0] for name in wanted}
    for name in held.keys() - wanted.keys():
        if name.split(".")[0] in tops:
            raise InputError(f"The state dict is no usual {family}: it also has {name}.")


def classifier_axes(spare: Mapping[str, Tensor], dimension: int) -> dict[str, int]:
    """The classifier's matrix, then its bias and momentum, each with its class axis."""
    matrices = [name for name, t in spare.items() if t.dim() == 2 and dimension in t.shape]
    if not matrices:
        return {}
    matrix = min(matrices, key=len)
    shape, (parent, _, own_name) = spare[matrix].shape, matrix.rpartition(".")
    axis = int(shape[1] != dimension or (shape[0] == dimension and own_name == "kernel"))
    companions = {
        name: axis if tensor.dim() == 2 else 0
        for name, tensor in spare.items()
        if name.rpartition(".")[0] == parent
        # Any other matrix could be a second share, in which the same row is somebody else's.
        and tensor.shape == (shape if name == f"{matrix}_mom" else (shape[axis],))
    }
    return {matrix: axis} | companions
