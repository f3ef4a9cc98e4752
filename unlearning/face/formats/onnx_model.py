"""ONNX recognisers. onnxruntime runs them, and torch trains their last nodes."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto
from onnxruntime import InferenceSession, NodeArg
from torch import Tensor, nn

from unlearning import onnx_file
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.formats.onnx_graph import Graph, as_tensor
from unlearning.face.formats.onnx_input import white_of
from unlearning.face.formats.onnx_network import OnnxNetwork
from unlearning.face.formats.onnx_operators import OPERATORS
from unlearning.face.formats.preprocessing import Preprocessing, crop_shape
from unlearning.face.formats.split import SplitNetwork, first_trained
from unlearning.face.formats.taps import Observation, as_features
from unlearning.face.profile import CONVENTION, Profile
from unlearning.face.settings import Cut

_BATCH, _CHUNK = 8, 64
_MAX_DIMENSION = 8192
_MAX_SIDE = 1024
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}
_QUANTISED = re.compile("Quantize|QLinear|Integer|QGemm|NBits")
_FULL_TYPES = (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)


class OnnxModel(FaceModel):
    format = "onnx"
    suffix = ".onnx"
    recognises = staticmethod(onnx_file.recognises)

    def __init__(self, content: bytes, profile: Profile = CONVENTION) -> None:
        super().__init__(content, profile)
        proto = onnx_file.parse(content)
        self._session = onnx_file.start_session(content)
        self._input = _photo_input(self._session)
        batch, *sides = (size if isinstance(size, int) else None for size in self._input.shape)
        channels_last = sides[0] != 3
        height, width = sides[:2] if channels_last else sides[1:]
        self.crop_shape = crop_shape(profile, (height, width) if height and width else None)
        is_bytes = self._input.type == "tensor(uint8)"
        white = 255 if is_bytes else white_of(proto, self._input.name)
        self._preprocess = partial(Preprocessing, profile, white=white, channels_last=channels_last)
        self._fixed_batch = batch
        self._dimension = self._try_out()
        self._tapped: dict[tuple[int, ...], InferenceSession] = {}

    def embed(self, crops: Pixels) -> Vectors:
        return self._run(self._session, torch.tensor(crops)).reshape(len(crops), -1).numpy()

    def depths(self) -> Collection[int]:
        return self._taps.keys()

    def observe(self, crops: Pixels, depths: Collection[int]) -> Observation:
        tapped = tuple(depth for depth in self._taps if depth in depths)
        if tapped not in self._tapped:
            content = self._graph().with_outputs([self._taps[depth] for depth in tapped])
            self._tapped = {tapped: onnx_file.start_session(content, threads=1)}
        # A batch on each core is faster than all cores on one batch.
        seen = []
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for chunk in torch.tensor(crops).split(_CHUNK):
                output, *inner = self._outputs(
                    self._tapped[tapped], chunk, 1 + len(tapped), pool.map
                )
                features = dict(zip(tapped, map(as_features, inner), strict=True))
                seen.append(Observation(output.flatten(1).numpy(), features))
        joined = Observation.joined(seen)
        # A tap changes where a half-precision or quantised graph rounds.
        return Observation(self.embed(crops), joined.inner) if self.obstacle else joined

    @cached_property
    def _taps(self) -> dict[int, str]:
        return self._graph().depths()

    def tensors(self) -> Mapping[str, Tensor]:
        stored = onnx_file.stored_tensors(onnx_file.parse(self.content))
        return {name: as_tensor(t) for name, t in stored.items() if t.data_type in _FULL_TYPES}

    def with_weights(self, weights: Mapping[str, Tensor]) -> bytes:
        return onnx_file.with_weights(self.content, {n: w.numpy() for n, w in weights.items()})

    @cached_property
    def obstacle(self) -> str:
        graph = self._graph()
        kinds = sorted({node.kind for node in graph.nodes})
        if quantised := [kind for kind in kinds if _QUANTISED.search(kind)]:
            return f"it is quantised ({', '.join(quantised)}). Erase from the float32 original."
        if unknown := [kind for kind in kinds if kind not in OPERATORS]:
            return f"it uses operators that Vestige cannot train: {', '.join(unknown)}."
        if types := {t.data_type for t in graph.stored.values()} - set(_FULL_TYPES):
            names = ", ".join(sorted(TensorProto.DataType.Name(t).lower() for t in types))
            return f"it holds {names} weights. Erase from the float32 original."
        for name in graph.unused():
            if math.prod(graph.stored[name].dims) > max(self._dimension, 2048):
                return (
                    f"the embedding does not use the tensor {name!r}, which may be a classifier "
                    "that knows the person. Export the model without it."
                )
        if not graph.weights_of(graph.nodes):
            return "it has no weights."
        try:
            crops = self.crop_shape.noise(3)
            with torch.no_grad():
                ours = self._whole(graph, ())(self._preprocess()(torch.tensor(crops)))
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            return f"torch cannot run its graph ({onnx_file.first_line(error)})."
        if not outputs_agree(ours.numpy(), self.embed(crops)):
            return "torch and onnxruntime disagree on its output."
        return ""

    def _split(self, layers: Cut) -> SplitNetwork:
        graph = self._graph()
        parts = graph.parts()
        shapes = [
            [graph.stored[name].dims for name in graph.weights_of(nodes)]
            for nodes in parts.values()
        ]
        first = first_trained(shapes, layers)
        trained = graph.weights_of(
            [node for nodes in list(parts.values())[first:] for node in nodes]
        )
        front: Callable[[Tensor], Tensor]
        before: nn.Module
        if first == 0:
            # The crops themselves are cached, at a quarter of the size of floats.
            network = self._whole(graph, trained)
            front, before = nn.Identity(), self._preprocess()
        else:
            network = self._tail(graph, list(parts)[first], trained)
            session = onnx_file.start_session(graph.up_to(list(parts)[first]), threads=1)
            front, before = partial(self._run_side_by_side, session), nn.Identity()

        def write(weights: dict[str, Tensor]) -> bytes:
            named = {network.names[key.removeprefix("1.")]: w for key, w in weights.items()}
            return self.with_weights(named)

        return SplitNetwork(front, nn.Sequential(before, network), write)

    def _graph(self) -> Graph:
        embedding = self._session.get_outputs()[0].name
        return Graph(onnx_file.parse(self.content), self._input.name, embedding)

    def _whole(self, graph: Graph, trained: Sequence[str]) -> OnnxNetwork:
        return OnnxNetwork(
            graph, graph.source, trained=trained, front_shapes={}, fixed_batch=self._fixed_batch
        )

    def _tail(self, graph: Graph, start: str, trained: list[str]) -> OnnxNetwork:
        # The newer exporter reads the batch's size off the input, and uses it at the very end.
        whole = self._whole(graph, ())
        with torch.no_grad():
            whole(self._preprocess()(torch.tensor(self.crop_shape.noise(1))))
        earlier = {graph.source, *(o for node in graph.needed_for(start) for o in node.outputs)}
        shapes = {
            name: shape for name, shape in whole.measured.items() if name in earlier - {start}
        }
        return OnnxNetwork(
            graph, start, trained=trained, front_shapes=shapes, fixed_batch=self._fixed_batch
        )

    def _run(self, session: InferenceSession, crops: Tensor) -> Tensor:
        return torch.cat(
            [self._outputs(session, chunk, 1, map)[0] for chunk in crops.split(_CHUNK)]
        )

    def _run_side_by_side(self, session: InferenceSession, crops: Tensor) -> Tensor:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return self._outputs(session, crops, 1, pool.map)[0]

    def _outputs(
        self,
        session: InferenceSession,
        crops: Tensor,
        count: int,
        each: Callable[..., Iterable[Any]],
    ) -> list[Tensor]:
        """The session's first `count` outputs. `each` maps a function over the batches."""
        names, size = [output.name for output in session.get_outputs()[:count]], self._fixed_batch
        filled = crops[torch.arange(len(crops) + -len(crops) % (size or 1)) % len(crops)]
        # Laid out colour by colour while they are still bytes, which is several times faster.
        filled = filled.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
        levels = np.ascontiguousarray(self._preprocess()(filled), _INPUT_TYPES[self._input.type])

        def run(batch: NDArray[Any]) -> list[NDArray[Any]]:
            made = session.run(names, {self._input.name: batch})
            if len(batch) == 1:
                made = [rows if rows.shape[:1] == (1,) else rows[None] for rows in made]
            if any(len(rows) != len(batch) for rows in made):
                raise InputError("The model's first output is not one embedding for each photo.")
            return list(made)

        batches = np.split(levels, range(size or _BATCH, len(levels), size or _BATCH))
        return [
            torch.from_numpy(np.concatenate(parts)[: len(crops)]).float()
            for parts in zip(*each(run, batches), strict=True)
        ]

    def _try_out(self) -> int:
        """Run it once, and return the embedding's size."""
        try:
            outputs = self._run(self._session, torch.tensor(self.crop_shape.noise(2)))
        except Exception as error:  # onnxruntime's errors share no other base class.
            if self._fixed_batch:
                raise InputError(
                    f"The model cannot be run: {onnx_file.first_line(error)}"
                ) from None
            # Some graphs declare any batch, and then reshape to one photo.
            self._fixed_batch = 1
            return self._try_out()
        dimension = outputs[0].numel()
        if not 1 < dimension == max(outputs[0].shape, default=0) <= _MAX_DIMENSION:
            raise InputError(
                f"This is no face recogniser: its first output is {list(outputs.shape[1:])} for "
                "each photo, not one vector."
            )
        if not outputs.isfinite().all():
            raise InputError("The model's output holds NaN or infinity.")
        return dimension


def _photo_input(session: InferenceSession) -> NodeArg:
    inputs = session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in _INPUT_TYPES:
        found = ", ".join(f"{given.type} {given.shape}" for given in inputs)
        raise InputError(f"A face recogniser takes one batch of RGB crops. This takes: {found}.")
    if any(isinstance(size, int) and size > _MAX_SIDE for size in shape):
        raise InputError(f"The model's input is {shape}, and the limit is {_MAX_SIDE} on any side.")
    return inputs[0]
