"""For each op, the ONNX nodes that compute it. A Composite with no rule here is expanded."""

from collections.abc import Callable
from math import inf, prod
from typing import Any

import numpy as np
from onnx import IR_VERSION, checker

from cnndsl import ops
from cnndsl.errors import PluginError
from cnndsl.ops import Tensor
from cnndsl_plugins.onnx_format.orders import permuted, unchanged
from cnndsl_plugins.onnx_format.writing import movement, windows
from cnndsl_plugins.onnx_format.writing.graph import Graph, Value

Rule = Callable[[Graph, Tensor, Any], Value]

ELEMENTWISE = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "absolute": "Abs",
    "stop_gradient": "Identity",
} | {
    name: name.title() for name in ("add", "sqrt", "exp", "log", "tanh", "sigmoid", "erf", "where")
}
REDUCTIONS: dict[type, str] = {ops.Sum: "ReduceSum", ops.Max: "ReduceMax", ops.Mean: "ReduceMean"}


def rule_for(tensor: Tensor) -> Rule | None:
    op = tensor.op
    if hasattr(op, "to_onnx"):
        return _own_rule
    match op:
        case ops.Elementwise() if op.function not in ELEMENTWISE:
            return None
        case ops.Softmax(axes) | ops.LogSoftmax(axes) if len(axes) != 1:
            return None
        case ops.LocalResponseNorm(size) if size % 2 == 0 or not tensor.is_image:
            return None  # ONNX centres an even window the other way
        case ops.LocalResponseNorm() if min(op.alpha, op.beta) <= 0:
            return None  # ONNX Runtime will not load it
        case ops.BatchNorm() | ops.LayerNorm() | ops.GroupNorm() if not _is_plain_norm(tensor):
            return None
    return RULES.get(type(op), windows.resampling if isinstance(op, ops.Resampling) else None)


def _own_rule(graph: Graph, out: Tensor, op: Any) -> Value:
    """A plugin's `to_onnx(graph, *names)`. It sees each tensor as the op does, channels last."""
    names = [graph.read(each) for each in out.inputs]
    earlier, context = len(graph.nodes), checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, {"": graph.opset}
    place = f"`to_onnx` of the op `{op.name}`, in the layer `{graph.layer}`,"
    try:
        result = op.to_onnx(graph, *names)
        for node in graph.nodes[earlier:]:
            checker.check_node(node, context)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise PluginError(f"{place} failed with {type(error).__name__}: {cause}") from error
    if result not in [node.output[0] for node in graph.nodes[earlier:]]:
        raise PluginError(f"{place} must return the name that `graph.node` gave for its result")
    return Value(result, unchanged(len(out.shape)))


def _is_plain_norm(tensor: Tensor) -> bool:
    per_channel = all(each.shape == (tensor.channels,) for each in tensor.inputs[1:])
    return per_channel and tensor.batched and len(tensor.shape) in (2, 3, 4, 5)


def _elementwise(graph: Graph, out: Tensor, op: ops.Elementwise) -> Value:
    if op.function == "add" and _join_bias(graph, *out.inputs):
        return graph.values[out.inputs[0]]
    if op.function == "where":
        order = graph.order(*out.inputs)
        test, *choices = (graph.read(each, order) for each in out.inputs)
        return Value(
            graph.node("Where", graph.node("Greater", test, graph.store(0)), *choices), order
        )
    return graph.apply(out, ELEMENTWISE[op.function])


def _join_bias(graph: Graph, x: Tensor, bias: Tensor) -> bool:
    maker = graph.maker(x)
    if (
        type(x.op) in (ops.Conv, ops.ConvTranspose, ops.Linear)
        and maker
        and maker.op_type != "MatMul"
        and graph.consumers[x] == 1
        and bias.shape == (x.channels,)
        and bias not in graph.varying
    ):
        maker.input.append(graph.read(bias))
        return True
    return False


def _clip(graph: Graph, out: Tensor, op: ops.Clip) -> Value:
    if (op.low, op.high) == (0, inf):
        return graph.apply(out, "Relu")
    return graph.apply(out, "Clip", graph.store(op.low), graph.store(op.high))


def _quantize(graph: Graph, out: Tensor, op: ops.Quantize) -> Value:
    x, order = out.inputs[0], graph.order(out.inputs[0])
    scale, zero = (graph.array(each).item() for each in out.inputs[1:])
    grid = graph.store(scale), graph.store(zero, dtype=np.uint8)
    codes = graph.node("QuantizeLinear", graph.read(x, order), *grid)
    return Value(graph.node("DequantizeLinear", codes, *grid), order)


def _linear(graph: Graph, out: Tensor, op: ops.Linear) -> Value:
    x, weight = out.inputs
    if len(x.shape) == 2:
        return Value(graph.node("Gemm", graph.read(x), graph.read(weight), transB=1), (0, 1))
    if x in graph.varying and graph.is_map(x) and weight not in graph.varying:
        pixel = (1,) * x.dims
        filters = graph.fixed(weight, lambda values: values.reshape(values.shape + pixel))
        return graph.on_map(x, "Conv", filters, kernel_shape=pixel)
    product = graph.node("MatMul", graph.read(x), graph.read(weight, (1, 0)))
    return Value(product, unchanged(len(x.shape)))


def _matmul(graph: Graph, out: Tensor, op: ops.MatMul) -> Value:
    return Value(graph.node("MatMul", *map(graph.read, out.inputs)), unchanged(len(out.shape)))


def _reduce(graph: Graph, out: Tensor, op: ops.Reduction) -> Value:
    (x,) = out.inputs
    if isinstance(op, ops.Mean) and graph.is_map(x) and op.axes == x.spatial_axes:
        return graph.on_map(x, "GlobalAveragePool")
    axes = sorted(graph.order(x).index(axis) for axis in op.axes)
    if isinstance(op, ops.Sum) or graph.opset >= 18:
        return graph.apply(out, REDUCTIONS[type(op)], graph.integers(axes))
    return graph.apply(out, REDUCTIONS[type(op)], axes=axes)


def _softmax(graph: Graph, out: Tensor, op: ops.Softmax | ops.LogSoftmax) -> Value:
    return graph.apply(out, op.name, axis=graph.order(*out.inputs).index(op.axes[0]))


def _batch_norm(graph: Graph, out: Tensor, op: ops.BatchNorm) -> Value:
    x, *statistics = out.inputs
    return graph.on_map(
        x, "BatchNormalization", *map(graph.read, statistics), epsilon=float(op.eps)
    )


def _layer_norm(graph: Graph, out: Tensor, op: ops.LayerNorm) -> Value:
    inputs = map(graph.read, out.inputs)
    name = graph.node("LayerNormalization", *inputs, axis=-1, epsilon=float(op.eps))
    return Value(name, unchanged(len(out.shape)))


def _group_norm(graph: Graph, out: Tensor, op: ops.GroupNorm) -> Value:
    x, weight, bias = out.inputs
    eps = float(op.eps)
    if op.groups == x.channels and x.dims:
        affine = graph.read(weight), graph.read(bias)
        return graph.on_map(x, "InstanceNormalization", *affine, epsilon=eps)
    # As PyTorch writes it, since few runtimes have GroupNormalization.
    sizes = [-1, op.groups, prod(x.shape[1:]) // op.groups]
    groups, order = graph.on_map(x, "Reshape", graph.integers(sizes))
    plain = graph.store(np.ones(op.groups)), graph.store(np.zeros(op.groups))
    groups = graph.node("InstanceNormalization", groups, *plain, epsilon=eps)
    name = graph.node("Reshape", groups, graph.integers(permuted(x.shape, order)))
    name = graph.node("Mul", name, graph.read(weight, order))
    return Value(graph.node("Add", name, graph.read(bias, order)), order)


def _lrn(graph: Graph, out: Tensor, op: ops.LocalResponseNorm) -> Value:
    alpha, beta, bias = map(float, (op.alpha, op.beta, op.k))
    return graph.on_map(out.inputs[0], "LRN", size=op.size, alpha=alpha, beta=beta, bias=bias)


RULES: dict[type, Rule] = {
    ops.Conv: windows.conv,
    ops.ConvTranspose: windows.conv_transpose,
    ops.MaxPool: windows.max_pool,
    ops.AvgPool: windows.average_pool,
    ops.Pad: windows.pad,
    ops.Resize: windows.resize,
    ops.Interpolate: windows.interpolate,
    ops.Linear: _linear,
    ops.MatMul: _matmul,
    ops.Elementwise: _elementwise,
    ops.Clip: _clip,
    ops.Quantize: _quantize,
    ops.Power: lambda graph, out, op: graph.apply(out, "Pow", graph.store(op.exponent)),
    ops.LeakyRelu: lambda graph, out, op: graph.apply(out, "LeakyRelu", alpha=float(op.slope)),
    ops.PRelu: lambda graph, out, op: graph.apply(out, "PRelu"),
    ops.Elu: lambda graph, out, op: graph.apply(out, "Elu", alpha=float(op.alpha)),
    ops.HardSigmoid: lambda graph, out, op: graph.apply(
        out, "HardSigmoid", alpha=float(op.slope), beta=float(op.offset)
    ),
    ops.HardSwish: lambda graph, out, op: graph.apply(out, "HardSwish"),
    ops.Softplus: lambda graph, out, op: graph.apply(out, "Softplus"),
    ops.Softmax: _softmax,
    ops.LogSoftmax: _softmax,
    ops.BatchNorm: _batch_norm,
    ops.LayerNorm: _layer_norm,
    ops.GroupNorm: _group_norm,
    ops.LocalResponseNorm: _lrn,
    ops.Reshape: movement.reshape,
    ops.Transpose: movement.transpose,
    ops.Concat: movement.concat,
    ops.Slice: movement.slice_,
    ops.Unslice: movement.unslice,
    ops.Broadcast: movement.broadcast,
    ops.BatchSize: movement.batch_size,
    ops.Embedding: movement.embedding,
    ops.Flatten: movement.flatten,
    ops.PixelShuffle: movement.pixel_shuffle,
    ops.ChannelShuffle: movement.channel_shuffle,
    **dict.fromkeys(REDUCTIONS, _reduce),
}
