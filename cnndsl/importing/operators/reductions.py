"""Operators that combine the values along some axes: reductions, softmax and matrix products."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import inf, prod
from typing import Any

from cnndsl.importing.operators.arithmetic import Constant, with_constant
from cnndsl.importing.operators.movement import as_branch
from cnndsl.importing.operators.views import View, channels_last, merged, places
from cnndsl.importing.stages import require
from cnndsl.ops import Array


def softmax(kind: str, x: View, axes: Sequence[int]) -> View:
    layout = x.layout(axes)
    return x.applied(kind, layout, axis=places(layout, axes))


def reduced(mode: str, x: View, axes: Sequence[int]) -> View:
    """The `mean`, `sum`, `max` or `min`. The axes stay, with size 1."""
    if mode == "min":
        return with_constant("scale", reduced("max", with_constant("scale", x, -1), axes), -1)
    layout = x.layout(axes)
    is_spatial = set(axes) == set(layout[:-1]) and len(layout) <= 4
    if is_spatial and mode != "sum" and (len(layout) > 2 or layout == channels_last(3)):
        return x.applied("avgpool" if mode == "mean" else "maxpool", layout, size="global")
    return x.applied("reduce", layout, mode=mode, axis=places(layout, axes))


def norm(order: float, x: View, axes: Sequence[int]) -> View:
    require(order > 0, "its order is not above 0")
    if order in (1, inf):
        return reduced("sum" if order == 1 else "max", x.pointwise("abs"), axes)
    powers = (x if order == 2 else x.pointwise("abs")).pointwise("power", exponent=float(order))
    return reduced("sum", powers, axes).pointwise("power", exponent=1 / order)


def layer_norm(x: View, first_axis: int, **arguments: Any) -> View:
    """Over the axes from `first_axis` on."""
    rows = x.reshaped((*x.shape[:first_axis], prod(x.shape[first_axis:])))
    y = rows.applied("layernorm", rows.layout(last=rows.rank - 1), **arguments)
    return y.reshaped(x.shape)


def linear(x: View, weights: dict[str, Array], origin: Hashable) -> View:
    """`dense` for a vector, and a convolution of one pixel for anything else."""
    count, last = len(weights["weight"]), x.rank - 1
    given: dict[str, Any] = {"n": count, "bias": "bias" in weights, "origin": origin}
    layout = x.layout(last=last)
    if prod(x.shape[:-1]) == 1 and (x.rank <= 2 or len(layout) == 1):
        return x.applied("dense", (last,), weights=weights, **given)
    if len(layout) > 4:
        rows = x.reshaped((1, prod(x.shape[:-1]), x.shape[-1]))
        return linear(rows, weights, origin).reshaped((*x.shape[:-1], count))
    pixel = (1,) * (len(layout) - 1)
    filters = weights | {"weight": weights["weight"].reshape(count, -1, *pixel)}
    return x.applied("conv", layout, weights=filters, size=pixel, **given)


def product(first: View | Constant, second: View | Constant) -> View:
    """Of matrices, or stacks of them."""
    require(min(len(first.shape), len(second.shape)) >= 2, "it multiplies by a vector")
    if isinstance(first, View) and isinstance(second, Constant) and len(second.shape) == 2:
        return linear(first, {"weight": second.array.T}, second.origin)
    if isinstance(first, Constant) and isinstance(second, View):
        return product(second.swapped(), replace(first, array=first.array.mT)).swapped()
    assert isinstance(first, View)
    rank = max(first.rank, len(second.shape))
    first = first.with_rank(rank)
    if isinstance(second, Constant):
        stack = second.array[(None,) * (rank - len(second.shape))]
        second = as_branch(replace(second, array=stack), first)
    second = second.with_rank(rank)
    stacked = [axis for axis in range(rank - 2) if first.axes[axis] or second.axes[axis]]
    return merged("matmul", [first, second], (*stacked, rank - 2, rank - 1))
