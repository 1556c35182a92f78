"""Rules for the other ops that have weights. Each gives PyTorch's module where that fits."""

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.torch_source.idioms import RunningBatchNorm
from cnndsl_plugins.torch_source.templates import Hole, option
from cnndsl_plugins.torch_source.writer import Value, Writer


def _affine(weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """Nothing, if they are the fixed ones and zeros that stand for `affine=false`."""
    plain = all(
        isinstance(each.op, ops.Constant) and (each.op.evaluate() == value).all()
        for each, value in ((weight, 1), (bias, 0))
    )
    return {} if plain else {"weight": weight, "bias": bias}


def _keywords(w: Writer, weights: dict[str, Tensor]) -> str:
    return "".join(f", {name}={w.last(each)}" for name, each in weights.items())


def _per_channel(out: Tensor) -> bool:
    return len(out.shape) <= 5 and all(each.shape == (out.channels,) for each in out.inputs[1:])


def linear(w: Writer, out: Tensor, op: ops.Linear) -> Value:
    x, weight, *bias = out.inputs
    module = w.module(
        f"nn.Linear({Hole('in_features', x.channels)}, {Hole('out_features', out.channels)}"
        f"{option('bias', bool(bias), True)})",
        weight=weight,
        bias=next(iter(bias), None),
    )
    inputs = ", ".join(map(w.last, out.inputs[:1] if module else out.inputs))
    return Value(f"{module or 'F.linear'}({inputs})", False)


def batchnorm(w: Writer, out: Tensor, op: RunningBatchNorm) -> Value:
    x, weight, bias, mean, variance = out.inputs
    affine = _affine(weight, bias)
    options = f"{option('eps', op.eps, 1e-5)}{option('momentum', op.momentum, 0.1)}"
    module = w.module(
        f"nn.BatchNorm{x.dims or 1}d({Hole('num_features', x.channels)}{options}"
        f"{option('affine', bool(affine), True)})",
        running_mean=mean,
        running_var=variance,
        **affine,
    )
    if len(x.shape) > 5 and module:
        return Value(f"{module}({w.first(x)}.flatten(2)).reshape_as({w.first(x)})")
    if module:
        return Value(f"{module}({w.first(x)})")
    state = f"{w.last(mean)}, {w.last(variance)}{_keywords(w, affine)}"
    return Value(f"F.batch_norm({w.first(x)}, {state}, training=self.training{options})")


def layernorm(w: Writer, out: Tensor, op: ops.LayerNorm) -> Value | None:
    if not _per_channel(out):
        return None
    x, affine = w.last(out.inputs[0]), _affine(*out.inputs[1:])
    channels, eps = Hole("channels", out.channels), option("eps", op.eps, 1e-5)
    if module := w.module(f"nn.LayerNorm({channels}{eps})", **affine):
        return Value(f"{module}({x})", False)
    return Value(f"F.layer_norm({x}, [{channels}]{_keywords(w, affine)}{eps})", False)


def groupnorm(w: Writer, out: Tensor, op: ops.GroupNorm) -> Value | None:
    if not _per_channel(out) or out.shape[1:] == (*[1] * out.dims, op.groups):
        return None  # PyTorch refuses groups of one value
    x, affine = w.first(out.inputs[0]), _affine(*out.inputs[1:])
    groups, eps = Hole("groups", op.groups), option("eps", op.eps, 1e-5)
    if module := w.module(
        f"nn.GroupNorm({groups}, {Hole('channels', out.channels)}{eps})", **affine
    ):
        return Value(f"{module}({x})")
    if op.groups == out.channels and not affine:
        return Value(f"F.instance_norm({x}{eps})")
    return Value(f"F.group_norm({x}, {groups}{_keywords(w, affine)}{eps})")


def prelu(w: Writer, out: Tensor, op: ops.PRelu) -> Value | None:
    x, slope = out.inputs
    if len(slope.shape) != 1:
        return None
    start = getattr(getattr(slope.op, "initial", None), "value", 0.25)
    constructor = f"nn.PReLU({Hole('channels', slope.channels)}{option('init', start, 0.25)})"
    module = w.module(constructor, weight=slope)
    return Value(f"{module}({w.first(x)})" if module else f"F.prelu({w.first(x)}, {w.last(slope)})")


def embedding(w: Writer, out: Tensor, op: ops.Embedding) -> Value:
    x, table = out.inputs
    indices = w.last(x)
    if len(x.shape) == len(out.shape):
        indices = f"{w.as_is(x)}.squeeze({w.axis(x, len(x.shape) - 1)})"
    constructor = f"nn.Embedding({Hole('rows', table.shape[0])}, {Hole('n', table.channels)})"
    if module := w.module(constructor, weight=table):
        return Value(f"{module}({indices}.long())", False)
    return Value(f"F.embedding({indices}.long(), {w.last(table)})", False)
