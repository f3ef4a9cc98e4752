"""ONNX files: read with their external data, run, and rewritten with new weights."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath

# Newer builds of onnxruntime report their use unless told not to before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from unlearning.errors import InputError
from unlearning.files import MEGABYTE

# Protocol Buffers' own limit.
MAX_BYTES = 2047 * MEGABYTE
_SILENT = 4


def recognises(content: bytes) -> bool:
    """A model begins with its first field, the number of its IR version."""
    return len(content) > 1 and content[0] == 0x08 and content[1] < 0x80


def parse(content: bytes) -> ModelProto:
    """Refuse external data, which onnxruntime would look for in the working folder."""
    model = _decode(content)
    # Protobuf hands over a name that is not UTF-8 as bytes.
    for node in model.graph.node:
        if not all(
            isinstance(n, str) for n in (node.name, node.op_type, *node.input, *node.output)
        ):
            raise InputError("The ONNX model is damaged: a node's name is not text.")
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in _tensors(model)):
        raise InputError(
            "The ONNX model keeps its weights in another file. Load it from its folder, "
            "with that file beside it."
        )
    return model


def with_external_data(content: bytes, folder: Path) -> bytes:
    """One self-contained file. Nothing outside `folder` is read."""
    model = _decode(content)
    external = [t for t in _tensors(model) if t.data_location == TensorProto.EXTERNAL]
    room = MAX_BYTES - len(content)
    for tensor in external:
        place = {entry.key: entry.value for entry in tensor.external_data}
        tensor.raw_data = weights = _read_external(place, folder.resolve(), room)
        room -= len(weights)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model.SerializeToString() if external else content


def stored_tensors(model: ModelProto) -> dict[str, TensorProto]:
    """Initialisers and Constant nodes, by the name that other nodes use."""
    return {tensor.name: tensor for tensor in model.graph.initializer} | {
        node.output[0]: attribute.t
        for node in model.graph.node
        if node.op_type == "Constant"
        for attribute in node.attribute
        if attribute.name == "value"
    }


def with_weights(content: bytes, weights: Mapping[str, NDArray[np.float32]]) -> bytes:
    model, changed = parse(content), False
    stored = stored_tensors(model)
    for name, values in weights.items():
        if not np.array_equal(onnx.numpy_helper.to_array(stored[name]), values):
            stored[name].ClearField("float_data")
            stored[name].raw_data = values.astype("<f4").tobytes()
            changed = True
    return model.SerializeToString() if changed else content


def start_session(content: bytes, *, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = threads or torch.get_num_threads()
    # Idle threads that spin would take the cores from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    wanted = {"CUDAExecutionProvider": {"use_tf32": 0}, "CPUExecutionProvider": {}}
    providers = [p for p in wanted.items() if p[0] in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(content, options, providers=providers)
    except Exception as error:  # Its errors share no other base class.
        raise InputError(f"onnxruntime cannot load the model: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:400]


def _decode(content: bytes) -> ModelProto:
    try:
        model = ModelProto.FromString(content)
    except DecodeError:
        model = ModelProto()
    # The opsets come after the graph, so a file cut between the two lacks them.
    if not (model.graph.node and model.opset_import):
        raise InputError("The ONNX file is truncated or damaged. Copy or download it again.")
    return model


def _tensors(message: Message) -> Iterator[TensorProto]:
    """Every tensor, however deep: in attributes, subgraphs and functions too."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _tensors(child)


def _read_external(external: Mapping[str, str], folder: Path, room: int) -> bytes:
    location = external.get("location", "")
    try:
        # Resolved first, so that a link cannot lead out either.
        path = (folder / location.replace("\\", "/")).resolve()
        if PureWindowsPath(location).anchor or not path.is_relative_to(folder):
            raise InputError(f"The model's external data {location!r} lies outside its folder.")
        if not path.is_file():
            raise InputError(f"The model's external data {location!r} is missing.")
        offset, size = int(external.get("offset", 0)), path.stat().st_size
        length = int(external.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise InputError(f"The model's external data {location!r} is truncated.")
        if length > room:
            raise InputError(f"The model is larger than {MAX_BYTES // MEGABYTE} MB, the limit.")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"The external data {location!r} cannot be read ({error}).") from None
