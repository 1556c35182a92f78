"""What the ONNX graph tells of its shapes, before any node is translated."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import onnx
from onnx import GraphProto, ModelProto, NodeProto, checker, shape_inference

from cnndsl.ops import Shape
from cnndsl_plugins.onnx_format.reading.constants import MALFORMED

REJECTED = (checker.ValidationError, shape_inference.InferenceError, onnx.defs.SchemaError)
_ANY_SHAPE = ("Sigmoid", "Tanh", "Relu", "Softplus", "Identity")


def shape_matters(graph: GraphProto) -> set[str]:
    """The values whose shape matters to a later node."""
    names: set[str] = set()

    def walk(body: GraphProto) -> None:
        for node in reversed(body.node):
            goes_on = not names.isdisjoint(node.output)
            if goes_on or node.op_type not in _ANY_SHAPE:
                names.update(node.input)
            for branch in (each.g for each in node.attribute):
                names.update(each.name for each in branch.output if goes_on)
                walk(branch)

    walk(graph)
    return names


def only_gathered(graph: GraphProto) -> set[str]:
    """The values that are read by nothing but Gather nodes, as their data."""
    gathered, others = set[str](), {each.name for each in graph.output}
    for node in graph.node:
        first = node.input[:1] if node.op_type == "Gather" else []
        gathered.update(first)
        others.update(node.input[len(first) :], _read_within(node))
    return gathered - others


def _read_within(node: NodeProto) -> Iterator[str]:
    for branch in (each.g for each in node.attribute):
        yield from (each.name for each in branch.output)
        for inner in branch.node:
            yield from (*inner.input, *_read_within(inner))


def inferred_shapes(given: ModelProto, sizes: Mapping[str, Shape], batch: int) -> dict[str, Shape]:
    """The shapes of batches that ONNX itself works out, from the sizes of each input."""
    model = ModelProto()
    model.CopyFrom(given)
    del model.graph.value_info[:]
    shapes = {}
    with suppress(*REJECTED, *MALFORMED):
        for source in (each for each in model.graph.input if each.name in sizes):
            element, shape = source.type.tensor_type.elem_type, (batch, *sizes[source.name])
            source.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, shape))
        for each in shape_inference.infer_shapes(model).graph.value_info:
            shapes[each.name] = tuple(size.dim_value for size in each.type.tensor_type.shape.dim)
    return {
        name: shape
        for name, shape in shapes.items()
        if len(shape) > 1 and shape[0] == batch and min(shape) > 0
    }
