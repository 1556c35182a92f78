"""Layers that join two or more branches."""

from collections.abc import Callable
from functools import reduce

from cnndsl import Branches, Scope, layer_in, ops
from cnndsl.errors import ShapeError
from cnndsl.ops import BATCH, Shape, Tensor, show_shape
from cnndsl_plugins.layers.axes import tensor_axes

merge = layer_in("merge")
commutative_merge = layer_in("merge", "commutative")


def _require_match(
    scope: Scope, name: str, branches: Branches, fits: Callable[[Shape, Shape], bool]
) -> None:
    scope.require(
        len(branches) >= 2,
        f"`{name}` needs two or more branches",
        help=f"separate them with commas, as in `{name} {{ id, conv 3 n=8 pad=same }}`",
        code="too-few-branches",
    )
    for later, second in enumerate(branches):
        for earlier, first in enumerate(branches[: min(later, 8)]):
            if not fits(first.shape, second.shape):
                raise ShapeError(
                    f"the branches of `{name}` do not match: branch {earlier + 1} gives "
                    f"{show_shape(first.shape)} and branch {later + 1} gives "
                    f"{show_shape(second.shape)}",
                    _advice(name, first, second),
                    code="branch-mismatch",
                )


def _advice(name: str, first: Tensor, second: Tensor) -> str:
    if first.dims != second.dims:
        if first.dims and second.dims:
            return f"one is {first.dims}-D and the other {second.dims}-D; `flatten` both"
        return "one is a feature map and the other a vector; `flatten` the map"
    if not first.dims:
        return f"end both with `dense {first.channels}`"
    if first.size == second.size:
        return f"give both the same channels, for example with `conv 1 n={first.channels}`"
    sides = zip(first.size, second.size, strict=True)
    small, large = next(sorted(it) for it in sides if it[0] != it[1])
    if large >= 2 * small - 1:
        size = show_shape(tuple(map(max, first.size, second.size)))
        grow = f"enlarge the smaller branch with `resize {size}`"
        stride = round(large / small)
        shrink = f"give the larger branch the same stride, as in `conv 1 n=… stride={stride}`"
        if small == 1:  # a global pool, as in ASPP
            return grow
        return f"{grow}, or {shrink}" if name == "concat" else f"{shrink}, or {grow}"
    return "keep the size with `pad=same`, or `crop` the larger branch"


def _stretches(first: Shape, second: Shape) -> bool:
    """Whether each size is equal or 1, as when a gate of 1x1xC scales an image."""
    return len(first) == len(second) and all(
        a == b or 1 in (a, b) for a, b in zip(first, second, strict=True)
    )


def _combine(scope: Scope, name: str, branches: Branches, op: ops.Elementwise) -> Tensor:
    if pixel := (1,) * max((branch.dims for branch in branches), default=0):
        branches = [
            ops.reshape(each, (BATCH, *pixel, each.channels)) if len(each.shape) == 2 else each
            for each in branches
        ]
    _require_match(scope, name, branches, _stretches)
    return reduce(op, branches)


@commutative_merge
def add(scope: Scope, branches: Branches, /) -> Tensor:
    """Add the branches, value by value. A size of 1 stretches to fit the others."""
    return _combine(scope, "add", branches, ops.add)


@commutative_merge
def mul(scope: Scope, branches: Branches, /) -> Tensor:
    """Multiply the branches, value by value. A size of 1 stretches to fit the others."""
    return _combine(scope, "mul", branches, ops.multiply)


@merge
def sub(scope: Scope, branches: Branches, /) -> Tensor:
    """Subtract the later branches from the first, value by value."""
    return _combine(scope, "sub", branches, ops.subtract)


@merge
def div(scope: Scope, branches: Branches, /) -> Tensor:
    """Divide the first branch by the later ones, value by value."""
    return _combine(scope, "div", branches, ops.divide)


@merge
def maximum(scope: Scope, branches: Branches, /) -> Tensor:
    """Keep the largest of the branches, value by value."""
    return _combine(scope, "maximum", branches, ops.maximum)


@merge
def minimum(scope: Scope, branches: Branches, /) -> Tensor:
    """Keep the smallest of the branches, value by value."""
    return _combine(scope, "minimum", branches, ops.minimum)


@merge
def concat(scope: Scope, branches: Branches, /, *, axis: int = -1) -> Tensor:
    """Join the branches' channels. `axis=0` stacks images, and `axis=1` sets them side by side."""
    (along,) = tensor_axes(scope, branches[0], axis) if branches else (0,)

    def fits(first: Shape, second: Shape) -> bool:
        others = [shape[:along] + shape[along + 1 :] for shape in (first, second)]
        return len(first) == len(second) and others[0] == others[1]

    _require_match(scope, "concat", branches, fits)
    return ops.concat(*branches, axis=along)


@layer_in("merge", "yields")
def matmul(scope: Scope, branches: Branches, /) -> Tensor:
    """Multiply two branches as matrices, over their last two axes: MxK by KxN gives MxN.

    Any axes before those hold a stack of matrices, and there a size of 1 stretches to fit.
    """
    scope.require(
        len(branches) == 2,
        f"`matmul` needs two branches, not {len(branches)}",
        help="separate them with a comma, as in `matmul { id, transpose [1, 0] }`",
        code="too-few-branches" if len(branches) < 2 else "bad-argument",
    )
    a, b = branches
    given = f"branch 1 gives {show_shape(a.shape)} and branch 2 gives {show_shape(b.shape)}"

    def require(condition: bool, cause: str, help: str) -> None:
        scope.require(condition, f"{cause}: {given}", help=help, code="branch-mismatch")

    require(
        min(len(a.shape), len(b.shape)) > 2,
        "`matmul` needs two or more axes in each branch",
        "`reshape [1, -1]` makes a vector a row, and `reshape [-1, 1]` a column",
    )
    rank = len(b.shape) - 1
    swap = f"`transpose {[*range(rank - 2), rank - 1, rank - 2]}` swaps branch 2's last two axes"
    require(
        a.shape[-1] == b.shape[-2],
        f"`matmul` cannot multiply {a.shape[-1]} columns by {b.shape[-2]} rows",
        swap if a.shape[-1] == b.shape[-1] else "MxK by KxN gives MxN",
    )
    axes = max(len(a.shape), len(b.shape))
    a, b = (ops.reshape(x, (BATCH, *[1] * (axes - len(x.shape)), *x.shape[1:])) for x in (a, b))
    require(
        _stretches(a.shape[:-2], b.shape[:-2]),
        "the branches of `matmul` hold different stacks of matrices",
        "each size before the last two must be the same in both, or 1",
    )
    return ops.matmul(a, b)
