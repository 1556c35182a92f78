"""Layers that relate a map's positions, or tell them apart, and the one that reads tokens."""

import numpy as np

from cnndsl import Count, Scope, Uniform, layer_in, limits, ops
from cnndsl.ops import Array, Shape, Tensor


def _projected(scope: Scope, name: str, x: Tensor, n: int, bias: bool) -> Tensor:
    y = ops.linear(x, scope.weight(f"{name}.weight", (n, x.channels)))
    return y + scope.weight(f"{name}.bias", (n,), Uniform(x.channels)) if bias else y


@layer_in("dense", "yields")
def attention(
    scope: Scope, x: Tensor, /, *, heads: Count = 1, bias: bool = True, qkv_bias: bool | None = None
) -> Tensor:
    """Let each position read all the others, by multi-head self-attention. It keeps the shape.

    It does not know where a position lies; `coords` or `shift shape=…` before it can tell it.
    The weights are timm's `qkv` and `proj`, which `nn.MultiheadAttention` lays out alike and calls
    `in_proj` and `out_proj`. Both have a bias as `bias` says, unless `qkv_bias` is given.
    """
    scope.require(x.dims > 0, "`attention` needs a signal, image or volume", code="needs-image")
    fitting = [str(count) for count in range(1, 17) if x.channels % count == 0]
    scope.require(
        x.channels % heads == 0,
        f"{heads} heads do not divide {x.channels} channels",
        at="heads",
        help=f"these do: {', '.join(fitting)}",
    )
    qkv = _projected(scope, "qkv", x, 3 * x.channels, bias if qkv_bias is None else qkv_bias)
    return _projected(scope, "proj", ops.Attention(heads)(qkv), x.channels, bias)


@layer_in("shape", "yields")
def coords(scope: Scope, x: Tensor, /, *, radius: bool = False) -> Tensor:
    """Add a channel for each spatial axis, which runs from -1 to 1 along it, as CoordConv does.

    An image gains its row and then its column. `radius` adds the distance from the centre too.
    """
    scope.require(
        max(x.size) <= limits.FIXED_VALUES,
        f"`coords` takes at most {limits.FIXED_VALUES:,} positions along an axis",
        code="limit",
    )
    lines = [np.linspace(-1, 1, length) if length > 1 else np.zeros(1) for length in x.size]
    planes = [ops.constant(line[..., None]) for line in np.ix_(*lines)]
    if radius:
        planes.append(ops.sqrt(sum((each * each for each in planes), ops.constant(0))))
    placed = (plane * unit for plane, unit in zip(planes, np.eye(len(planes)), strict=True))
    one_channel = ops.Slice(x.dims + 1, 0, 1)(x)
    return ops.concat(x, ops.broadcast(sum(placed, ops.constant(0)), one_channel))


def _standard_normal(random: "np.random.Generator", shape: Shape) -> Array:
    return random.standard_normal(shape, np.float32)


@layer_in("dense", "yields")
def embedding(scope: Scope, x: Tensor, /, rows: Count, n: Count) -> Tensor:
    """Replace each whole number, from 0 to `rows` - 1, by its own `n` learned values.

    A vector of tokens becomes a signal of `n` channels, and a map of one channel a map of `n`.
    Any other shape gains an axis. Training does not standardise the input that the numbers come
    from, and any other number stops the run with an error.
    """
    scope.require(
        rows <= limits.INDEX,
        f"float32 holds whole numbers up to {limits.INDEX:,}, which is the limit for `rows`",
        at="rows",
        code="limit",
    )
    return ops.Embedding(scope.name)(x, scope.weight("weight", (rows, n), _standard_normal))
