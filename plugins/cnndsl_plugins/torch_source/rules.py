"""Each op as PyTorch source. A Composite with no rule, or whose rule gives None, is expanded."""

from collections.abc import Callable
from math import inf, prod
from typing import Any

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.torch_source import idioms, weighted, windows
from cnndsl_plugins.torch_source.templates import Function, Hole, option
from cnndsl_plugins.torch_source.writer import Value, Writer

Rule = Callable[[Writer, Tensor, Any], Value | None]

_OPERATORS = {ops.add: "+", ops.subtract: "-", ops.multiply: "*", ops.divide: "/"}
_FUNCTIONS = {
    ops.maximum: "torch.maximum({}, {})",
    ops.minimum: "torch.minimum({}, {})",
    ops.absolute: "torch.abs({})",
    ops.sqrt: "torch.sqrt({})",
    ops.exp: "torch.exp({})",
    ops.log: "torch.log({})",
    ops.tanh: "torch.tanh({})",
    ops.sigmoid: "torch.sigmoid({})",
    ops.erf: "torch.erf({})",
    ops.where: "torch.where({} > 0, {}, {})",
    ops.stop_gradient: "{}.detach()",
}


def _broadcast_operands(w: Writer, out: Tensor, numbers: bool = False) -> tuple[list[str], bool]:
    """The inputs in one layout. With `numbers`, a fixed number need not be a tensor."""
    rank = len(out.shape)
    first = any(w.is_first(each) for each in out.inputs if len(each.shape) == rank)
    numbers = numbers and not all(map(w.scalar, out.inputs))
    return [(numbers and w.scalar(x)) or w.aligned(x, rank, first) for x in out.inputs], first


def _elementwise(w: Writer, out: Tensor, op: ops.Elementwise) -> Value | None:
    if op in _OPERATORS:
        operands, first = _broadcast_operands(w, out, numbers=True)
        return Value(f" {_OPERATORS[op]} ".join(operands), first)
    if op in _FUNCTIONS:
        operands, first = _broadcast_operands(w, out)
        return Value(_FUNCTIONS[op].format(*operands), first)
    return None


def _broadcast(w: Writer, out: Tensor, op: ops.Broadcast) -> Value:
    (x, like), first = _broadcast_operands(w, out)
    return Value(f"torch.broadcast_tensors({x}, {like})[0]", first)


def _quantize(w: Writer, out: Tensor, op: ops.Quantize) -> Value:
    operands, first = _broadcast_operands(w, out)
    return Value(f"fake_quantize({', '.join(operands)})", first)


def _in_any_layout(write: Callable[[Any, str], str]) -> Rule:
    """For an op that treats every value alike."""
    return lambda w, out, op: Value(write(op, w.as_is(out.inputs[0])), w.is_first(out.inputs[0]))


def _activation(name: str, x: str) -> str:
    return f"{Hole('activation', Function(f'F.{name}'))}({x})"


def _clip(op: ops.Clip, x: str) -> str:
    if named := {(0.0, inf): "relu", (0.0, 6.0): "relu6"}.get((op.low, op.high)):
        return _activation(named, x)
    # Unlike clamp, hardtanh passes no gradient at the bounds, as Clip's own rule says.
    function = "torch.clamp" if op.low == op.high else "F.hardtanh"
    return f"{function}({x}, {Hole('low', op.low)}, {Hole('high', op.high)})"


def _hardsigmoid(op: ops.HardSigmoid, x: str) -> str:
    if op == ops.HardSigmoid():
        return f"F.hardsigmoid({x})"
    return f"F.hardtanh({Hole('slope', op.slope)} * {x} + {Hole('offset', op.offset)}, 0, 1)"


def _along_axes(function: str, options: str = "") -> Rule:
    def rule(w: Writer, out: Tensor, op: Any) -> Value | None:
        x = out.inputs[0]
        axes = sorted(w.axis(x, axis) for axis in op.axes)
        if len(axes) > 1 and not options:
            return None
        if function == "torch.mean" and x.dims and w.is_first(x) and op.axes == x.spatial_axes:
            return Value(f"F.adaptive_avg_pool{x.dims}d({w.as_is(x)}, 1)")
        dim = option("dim", axes[0] if len(axes) == 1 else tuple(axes))
        text = f"{function}({w.as_is(x)}{dim}{options})" if axes else w.as_is(x)
        return Value(text, w.is_first(x))

    return rule


def _reshape(w: Writer, out: Tensor, op: ops.Reshape) -> Value:
    x = out.inputs[0]
    # With one channel or one pixel, both layouts hold the values in the same order.
    source = w.as_is(x) if x.shape and prod(x.shape[1:]) in (1, *x.shape[-1:]) else w.last(x)
    if len(op.dims) > 2 and x.shape == (op.dims[0], op.dims[-1]):
        return Value(f"{source}[:, :{', None' * (len(op.dims) - 2)}]")
    sizes = ", ".join("-1" if each == ops.BATCH else str(Hole("size", each)) for each in op.dims)
    return Value(f"{source}.reshape({sizes or '()'})", False)


def _transpose(w: Writer, out: Tensor, op: ops.Transpose) -> Value:
    x = out.inputs[0]
    order = [w.axis(x, axis) for axis in op.order]
    if order == sorted(order):
        return Value(w.as_is(x), False)
    return Value(f"{w.as_is(x)}.permute({', '.join(map(str, order))})", False)


def _concat(w: Writer, out: Tensor, op: ops.Concat) -> Value:
    leader = next(filter(w.is_first, out.inputs), out.inputs[0])
    parts = ", ".join(map(w.first if w.is_first(leader) else w.last, out.inputs))
    return Value(f"torch.cat([{parts}], dim={w.axis(leader, op.axis)})", w.is_first(leader))


def _slice(w: Writer, out: Tensor, op: ops.Slice) -> Value:
    x, ends = out.inputs[0], f"{Hole('start', op.start)}:{Hole('stop', op.stop)}"
    return Value(f"{w.as_is(x)}[{':, ' * w.axis(x, op.axis)}{ends}]", w.is_first(x))


def _unslice(w: Writer, out: Tensor, op: ops.Unslice) -> Value:
    x = out.inputs[0]
    later = (0, 0) * (len(x.shape) - 1 - w.axis(x, op.axis))
    edges = (*later, op.start, op.length - op.start - x.shape[op.axis])
    return Value(f"F.pad({w.as_is(x)}, {Hole('padding', edges)})", w.is_first(x))


def _pixel_shuffle(w: Writer, out: Tensor, op: ops.PixelShuffle) -> Value | None:
    if not out.is_image:
        return None
    return Value(f"F.pixel_shuffle({w.first(out.inputs[0])}, {Hole('scale', op.scale)})")


def _channel_shuffle(w: Writer, out: Tensor, op: ops.ChannelShuffle) -> Value:
    grouped = w.step(f"{w.first(out.inputs[0])}.unflatten(1, ({Hole('groups', op.groups)}, -1))")
    return Value(f"{grouped}.transpose(1, 2).flatten(1, 2)")


def _local_response_norm(w: Writer, out: Tensor, op: ops.LocalResponseNorm) -> Value | None:
    if not out.dims:
        return None
    options = option("alpha", op.alpha, 1e-4), option("beta", op.beta, 0.75), option("k", op.k, 1.0)
    arguments = f"{w.first(out.inputs[0])}, {Hole('size', op.size)}{''.join(map(str, options))}"
    return Value(f"F.local_response_norm({arguments})")


def _noise(w: Writer, out: Tensor, op: ops.Noise) -> Value:
    function = "torch.randn" if op.normal else "torch.rand"
    batched = [each for each in w.values if each.batched]
    if like := next((each for each in batched if each.shape == out.shape), None):
        return Value(f"{function}_like({w.as_is(like)})", w.is_first(like))
    x, sizes = w.as_is(batched[0]), "".join(f", {Hole('size', each)}" for each in out.shape[1:])
    return Value(f"{function}_like({w.step(f'{x}.new_empty({x}.shape[0]{sizes})')})", False)


# By exact type, since a plugin's subclass may compute something else.
RULES: dict[type[ops.Op], Rule] = {
    ops.Conv: windows.conv,
    ops.ConvTranspose: windows.conv_transpose,
    ops.MaxPool: windows.max_pool,
    ops.AvgPool: windows.avg_pool,
    ops.Pad: windows.pad,
    ops.Resize: windows.interpolate,
    ops.AdaptiveAvgPool: windows.adaptive_avg_pool,
    ops.Interpolate: windows.interpolate,
    ops.Linear: weighted.linear,
    ops.LayerNorm: weighted.layernorm,
    ops.GroupNorm: weighted.groupnorm,
    ops.PRelu: weighted.prelu,
    ops.Embedding: weighted.embedding,
    idioms.RunningBatchNorm: weighted.batchnorm,
    idioms.Biased: lambda w, out, op: RULES[type(op.op)](w, out, op.op),
    idioms.Dropout: _in_any_layout(
        lambda op, x: f"F.dropout({x}, {Hole('p', op.p)}, self.training)"
    ),
    ops.Elementwise: _elementwise,
    ops.Broadcast: _broadcast,
    ops.Clip: _in_any_layout(_clip),
    ops.HardSigmoid: _in_any_layout(_hardsigmoid),
    ops.HardSwish: _in_any_layout(lambda op, x: _activation("hardswish", x)),
    ops.Silu: _in_any_layout(lambda op, x: _activation("silu", x)),
    ops.Softplus: _in_any_layout(lambda op, x: f"F.softplus({x})"),
    ops.Elu: _in_any_layout(lambda op, x: f"F.elu({x}{option('alpha', op.alpha, 1.0)})"),
    ops.LeakyRelu: _in_any_layout(lambda op, x: f"F.leaky_relu({x}, {Hole('slope', op.slope)})"),
    ops.Gelu: _in_any_layout(
        lambda op, x: f"F.gelu({x}{option('approximate', 'tanh') if op.approximate else ''})"
    ),
    ops.Power: _in_any_layout(lambda op, x: f"{x} ** ({Hole('exponent', op.exponent)})"),
    ops.Cast: _in_any_layout(lambda op, x: f"{x}.to(torch.{op.dtype.name})"),
    ops.BatchSize: _in_any_layout(lambda op, x: f"{x}.new_full((), {x}.shape[0])"),
    ops.Sum: _along_axes("torch.sum", ", keepdim=True"),
    ops.Mean: _along_axes("torch.mean", ", keepdim=True"),
    ops.Max: _along_axes("torch.amax", ", keepdim=True"),
    ops.Softmax: _along_axes("F.softmax"),
    ops.LogSoftmax: _along_axes("F.log_softmax"),
    ops.Flatten: lambda w, out, op: Value(f"torch.flatten({w.first(out.inputs[0])}, 1)"),
    ops.MatMul: lambda w, out, op: Value(" @ ".join(map(w.last, out.inputs)), False),
    ops.Attention: lambda w, out, op: Value(
        f"attend({w.last(out.inputs[0])}, {Hole('heads', op.heads)})", False
    ),
    ops.Reshape: _reshape,
    ops.Transpose: _transpose,
    ops.Concat: _concat,
    ops.Slice: _slice,
    ops.Unslice: _unslice,
    ops.PixelShuffle: _pixel_shuffle,
    ops.ChannelShuffle: _channel_shuffle,
    ops.LocalResponseNorm: _local_response_norm,
    ops.Noise: _noise,
    ops.Quantize: _quantize,
}


def written(w: Writer, out: Tensor) -> Value | None:
    """None for an op that PyTorch has no function for."""
    op = out.op
    if rule := RULES.get(type(op)):
        return rule(w, out, op)
    if isinstance(op, ops.Resampling) and type(op).evaluate is ops.Resampling.evaluate:
        return windows.resample(w, out, op)
    return None
