"""What flows where in an ONNX graph: its weights, and the places where it can be cut."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import onnx.inliner
import torch
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from torch import Tensor

from unlearning.onnx_file import stored_tensors

STANDARD_DOMAINS = ("", "ai.onnx")
# The inputs of each operator that training may change. Running statistics are not among them.
_WEIGHT_SLOTS = {
    "Add": (0, 1),
    "BatchNormalization": (1, 2),
    "Conv": (1, 2),
    "Gemm": (1, 2),
    "LayerNormalization": (1, 2),
    "MatMul": (1,),
    "Mul": (0, 1),
    "PRelu": (1,),
}
_LAYERS = ("Conv", "Gemm", "MatMul")


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


def as_tensor(stored: TensorProto) -> Tensor:
    return torch.tensor(onnx.numpy_helper.to_array(stored))


class Graph:
    """The nodes between a model's input and its embedding, in running order."""

    def __init__(self, model: ModelProto, source: str, embedding: str) -> None:
        self.model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self.source, self.embedding = source, embedding
        self.opset = max(
            (o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0
        )
        self.stored = stored_tensors(self.model)
        self._protos = {_node(proto): proto for proto in self.model.graph.node}
        self._makers = {name: node for node in self._protos for name in node.outputs}
        self.nodes = self.needed_for(embedding)

        # Data depends on the photo. Shapes, and what is computed from weights alone, do not.
        self.data = {source}
        self._users: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                self._users[name].append(node)
            if self._reads_data(node):
                self.data.update(node.outputs)

    def needed_for(self, name: str, given: Collection[str] = ()) -> list[Node]:
        """The nodes that compute `name`, going back no further than `given`."""
        needed: dict[Node, None] = {}
        wanted = [name]
        while wanted:
            name = wanted.pop()
            maker = None if name in given or name in self.stored else self._makers.get(name)
            if maker and maker not in needed:
                needed[maker] = None
                wanted += maker.inputs
        # An exporter need not list nodes in running order; onnxruntime sorts them, and so do we.
        ordered: list[Node] = []
        waiting = [node for node in self._protos if node in needed]
        unmade = {output for node in waiting for output in node.outputs}
        while waiting:
            ready = next(node for node in waiting if unmade.isdisjoint(node.inputs))
            waiting.remove(ready)
            unmade.difference_update(ready.outputs)
            ordered.append(ready)
        return ordered

    def unused(self) -> list[str]:
        """Stored tensors on which the embedding does not depend."""
        return [name for name in self.stored if name not in self._users]

    def parts(self) -> dict[str, list[Node]]:
        """The graph as a chain. Each part's nodes take no data but the tensor that names it."""
        steps = [node for node in self.nodes if self._reads_data(node)]
        last_read = {name: position for position, node in enumerate(steps) for name in node.inputs}
        parts: dict[str, list[Node]] = {}
        alive, start = {self.source}, self.source
        for position, node in enumerate(steps):
            if len(alive) == 1:
                (start,) = alive
            parts.setdefault(start, []).append(node)
            alive = {name for name in (*alive, *node.outputs) if last_read.get(name, -1) > position}
        return parts

    def depths(self) -> dict[int, str]:
        """For each number of layers after which the chain can be cut, the tensor there."""
        tensors, depth = {}, 0
        for start, nodes in self.parts().items():
            if layers := sum(node.kind in _LAYERS for node in nodes):
                if depth:
                    tensors[depth] = start
                depth += layers
        return tensors

    def with_outputs(self, names: Sequence[str]) -> bytes:
        """The whole model, which gives these tensors after its embedding."""
        model = copy.deepcopy(self.model)
        del model.graph.output[:]
        model.graph.output.extend(ValueInfoProto(name=name) for name in (self.embedding, *names))
        return model.SerializeToString()

    def weights_of(self, nodes: Collection[Node]) -> list[str]:
        """What these nodes may train: tensors that serve as their weights, and as nothing else.

        Exporters merge equal tensors, so one may also be a frozen layer's, or a variance.
        """
        first_layer = next((node for node in self.nodes if node.kind in _LAYERS), None)
        preprocessing = self.nodes[: self.nodes.index(first_layer)] if first_layer else []
        trained = set(nodes) - set(preprocessing)
        return [
            name
            for name, tensor in self.stored.items()
            if tensor.data_type == TensorProto.FLOAT
            and any(size > 1 for size in tensor.dims)
            and (uses := list(self._uses(name)))
            and all(node in trained and at in _WEIGHT_SLOTS.get(node.kind, ()) for node, at in uses)
        ]

    def up_to(self, name: str) -> bytes:
        """A model whose output is the tensor `name`."""
        nodes = self.needed_for(name)
        read = {name for node in nodes for name in node.inputs}
        graph = onnx.helper.make_graph(
            [self._protos[node] for node in nodes],
            "front",
            [value for value in self.model.graph.input if value.name == self.source],
            [onnx.helper.make_tensor_value_info(name, TensorProto.FLOAT, None)],
            [t for t in map(self._named, self.stored) if t.name in read],
        )
        # Before IR version 4, every initialiser had to be an input too.
        front = onnx.helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=max(self.model.ir_version, 4)
        )
        return front.SerializeToString()

    def _named(self, name: str) -> TensorProto:
        """A Constant node's tensor has no name of its own."""
        tensor = self.stored[name]
        if tensor.name == name:
            return tensor
        return onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), name)

    def _reads_data(self, node: Node) -> bool:
        values = node.inputs[:1] if node.kind == "CastLike" else node.inputs
        return node.kind != "Shape" and not self.data.isdisjoint(values)

    def _uses(self, name: str) -> Iterator[tuple[Node, int]]:
        """Where a stored tensor meets data, after any reshaping on the way."""
        for node in self._users.get(name, ()):
            if self._reads_data(node):
                yield from ((node, at) for at, given in enumerate(node.inputs) if given == name)
            elif node.kind != "Shape":
                for output in node.outputs:
                    yield from self._uses(output)


def _node(proto: NodeProto) -> Node:
    standard = proto.domain in STANDARD_DOMAINS
    return Node(
        kind=proto.op_type if standard else f"{proto.domain}.{proto.op_type}",
        inputs=tuple(proto.input),
        outputs=tuple(name for name in proto.output if name),
        # A Constant's tensor is read through `stored`.
        attributes={
            attribute.name: _value(attribute)
            for attribute in proto.attribute
            if (proto.op_type, attribute.name) != ("Constant", "value")
        },
    )


def _value(attribute: AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return as_tensor(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
