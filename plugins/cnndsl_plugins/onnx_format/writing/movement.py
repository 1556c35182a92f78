"""Export of the ops that move values without changing them."""

import numpy as np
from onnx import TensorProto

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.onnx_format.orders import Order, channels_first, inverse, permuted, unchanged
from cnndsl_plugins.onnx_format.writing.graph import Graph, Value


def reshape(graph: Graph, out: Tensor, op: ops.Reshape) -> Value:
    (x,) = out.inputs
    order = graph.values[x].order
    moved = [axis for axis in order if x.shape[axis] != 1]
    source = graph.read(x, order if moved == sorted(moved) else None)
    one_pixel = out.batched and out.dims and max(out.size) == 1
    order = (channels_first if one_pixel else unchanged)(len(out.shape))
    return Value(graph.node("Reshape", source, graph.integers(permuted(out.shape, order))), order)


def transpose(graph: Graph, out: Tensor, op: ops.Transpose) -> Value:
    name, order = graph.values[out.inputs[0]]
    return Value(name, permuted(inverse(op.order), order))


def concat(graph: Graph, out: Tensor, op: ops.Concat) -> Value:
    return graph.apply(out, "Concat", axis=graph.order(*out.inputs).index(op.axis))


def slice_(graph: Graph, out: Tensor, op: ops.Slice) -> Value:
    ranges = [op.start], [op.stop], [graph.order(*out.inputs).index(op.axis)]
    return graph.apply(out, "Slice", *map(graph.integers, ranges))


def unslice(graph: Graph, out: Tensor, op: ops.Unslice) -> Value:
    (x,) = out.inputs
    widths = np.zeros((2, len(x.shape)), int)
    widths[:, graph.order(x).index(op.axis)] = op.start, op.length - op.start - x.shape[op.axis]
    return graph.apply(out, "Pad", graph.integers(widths.ravel()))


def broadcast(graph: Graph, out: Tensor, op: ops.Broadcast) -> Value:
    order = graph.order(*out.inputs)
    x, like = (graph.read(each, order) for each in out.inputs)
    return Value(graph.node("Expand", x, graph.node("Shape", like)), order)


def batch_size(graph: Graph, out: Tensor, op: ops.BatchSize) -> Value:
    shape = graph.node("Shape", graph.read(out.inputs[0]))
    count = graph.node("Gather", shape, graph.store(0, dtype=np.int64))
    return Value(graph.node("Cast", count, to=TensorProto.FLOAT), ())


def embedding(graph: Graph, out: Tensor, op: ops.Embedding) -> Value:
    indices, table = out.inputs
    name = graph.read(indices)
    if len(indices.shape) == len(out.shape):  # the rows take the place of a channel
        name = graph.node("Squeeze", name, graph.integers([-1]))
    name = graph.node("Gather", graph.read(table), graph.node("Cast", name, to=TensorProto.INT64))
    return Value(name, unchanged(len(out.shape)))


def flatten(graph: Graph, out: Tensor, op: ops.Flatten) -> Value:
    return graph.on_map(out.inputs[0], "Flatten", axis=1)._replace(order=(0, 1))


def _dealt(graph: Graph, out: Tensor, parts: ops.Shape, perm: Order) -> Value:
    """Split a feature map's channels into `parts`, reorder its axes, and join them up as `out`."""
    (x,) = out.inputs
    name, order = graph.on_map(x, "Reshape", graph.integers([-1, *parts, *x.size]))
    name = graph.node("Transpose", name, perm=perm)
    return Value(graph.node("Reshape", name, graph.integers(permuted(out.shape, order))), order)


def pixel_shuffle(graph: Graph, out: Tensor, op: ops.PixelShuffle) -> Value:
    if out.is_image:
        return graph.on_map(out.inputs[0], "DepthToSpace", blocksize=op.scale, mode="CRD")
    woven = (each for axis in range(2, 2 + out.dims) for each in (axis + out.dims, axis))
    return _dealt(graph, out, (out.channels, *[op.scale] * out.dims), (0, 1, *woven))


def channel_shuffle(graph: Graph, out: Tensor, op: ops.ChannelShuffle) -> Value:
    parts = op.groups, out.channels // op.groups
    return _dealt(graph, out, parts, (0, 2, 1, *range(3, 3 + out.dims)))
