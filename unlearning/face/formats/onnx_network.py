"""The end of an ONNX graph as a torch module."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from unlearning.face.formats.onnx_graph import Graph, Node, as_tensor
from unlearning.face.formats.onnx_operators import OPERATORS, Call


class OnnxNetwork(nn.Module):
    """Runs from the tensor `start` to the embedding, on a batch of any size.

    `front_shapes` gives one photo's shape for each earlier tensor whose size is asked for.
    `fixed_batch` is the batch size that the exporter wrote into the graph, if any.
    """

    def __init__(
        self,
        graph: Graph,
        start: str,
        *,
        trained: Sequence[str],
        front_shapes: Mapping[str, Sequence[int]],
        fixed_batch: int | None,
    ) -> None:
        super().__init__()
        self._start, self._end, self._opset = start, graph.embedding, graph.opset
        self._nodes = graph.needed_for(graph.embedding, given={start, *front_shapes})
        self._data, self._front_shapes, self._fixed_batch = graph.data, front_shapes, fixed_batch
        self._last_read = {name: node for node in self._nodes for name in node.inputs}
        # What the graph works out from sizes alone, for the last size of batch.
        self._sizes: tuple[torch.Size | None, dict[str, Tensor]] = None, {}
        self.measured: dict[str, Sequence[int]] = {}

        # ONNX names hold dots, which torch forbids, so tensors are numbered.
        self.names: dict[str, str] = {}
        # Sizes and axes stay on the CPU, wherever the module goes.
        self._integers: dict[str, Tensor] = {}
        for number, name in enumerate(name for name in graph.stored if name in self._last_read):
            tensor, key = as_tensor(graph.stored[name]), f"tensor{number}"
            if not tensor.is_floating_point():
                self._integers[name] = tensor
                continue
            self.names[key] = name
            if name in trained:
                self.register_parameter(key, nn.Parameter(tensor))
            else:
                self.register_buffer(key, tensor, persistent=False)

    def forward(self, activations: Tensor) -> Tensor:
        photos = len(activations)
        sizes = self._sizes[1] if self._sizes[0] == activations.shape else {}
        values: dict[str, Any] = {
            "": None,
            **self._integers,
            **sizes,
            **{name: getattr(self, key) for key, name in self.names.items()},
            **{
                name: torch.empty(photos, *shape, device="meta")
                for name, shape in self._front_shapes.items()
            },
            self._start: activations,
        }
        for node in self._nodes:
            if node.outputs[0] in sizes:
                continue
            inputs = self._for_batch(node, [values[name] for name in node.inputs], photos)
            if node.kind == "Shape" and node.inputs[0] in self._data:
                self.measured[node.inputs[0]] = tuple(inputs[0].shape[1:])
            made = OPERATORS[node.kind](
                Call(inputs, node.attributes, self._opset, len(node.outputs))
            )
            for name, value in zip(node.outputs, [made] if isinstance(made, Tensor) else made):  # noqa: B905
                # Floats that were made from sizes start on the CPU, and will meet the data.
                values[name] = value.to(activations.device) if value.is_floating_point() else value
            for name in node.inputs:
                if name in self._data and self._last_read[name] is node:
                    values.pop(name, None)
        if not sizes:
            self._sizes = activations.shape, self._worked_out(values)
        embeddings: Tensor = values[self._end].reshape(photos, -1)
        return embeddings

    def _worked_out(self, values: Mapping[str, Any]) -> dict[str, Tensor]:
        names = (name for node in self._nodes for name in node.outputs if name not in self._data)
        return {name: values[name] for name in names if not values[name].is_floating_point()}

    def _for_batch(self, node: Node, inputs: list[Any], photos: int) -> list[Any]:
        """Put our batch's size where the exporter froze its own."""
        if node.kind in ("Reshape", "Expand") and node.inputs[0] in self._data:
            shape = inputs[1].tolist()
            if shape and shape[0] == self._fixed_batch:
                return [inputs[0], torch.tensor([photos, *shape[1:]])]
        return inputs
