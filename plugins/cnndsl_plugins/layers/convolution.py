"""Layers that multiply by learned weights."""

from math import prod
from operator import mul
from typing import Annotated, Literal

import numpy as np

from cnndsl import (
    TRAINING_ONLY,
    Count,
    FromData,
    Margin,
    Numbers,
    Padding,
    Scope,
    Size,
    Uniform,
    layer_in,
    limits,
    ops,
)
from cnndsl.errors import ShapeError
from cnndsl.ops import Tensor, Window
from cnndsl_plugins.layers.initial_filters import Identity, whitening

_FIXED_FORMS = {
    1: ("a row of numbers", "[1,0,-1]"),
    2: ("a matrix", "[[1,0,-1],[1,0,-1],[1,0,-1]]"),
    3: ("a stack of matrices", "[[[1]],[[0]],[[-1]]]"),
}


def _with_bias(scope: Scope, y: Tensor, weight: Tensor, bias: bool) -> Tensor:
    if not bias:
        return y
    return y + scope.weight("bias", (y.channels,), Uniform(prod(weight.shape[1:])))


def _require_groups(scope: Scope, x: Tensor, n: int, groups: int) -> None:
    for count, what in ((x.channels, "input channel"), (n, "filter")):
        scope.require(
            count % groups == 0,
            f"`groups={groups}` does not divide the {count:,} {what}{'s' * (count != 1)}",
            at="groups",
            help=f"use a number that divides both {x.channels} and {n}",
        )


def _size_and_count(
    scope: Scope, x: Tensor, kind: str, size: Size | None, n: int | None, fixed: Numbers | None
) -> tuple[Size, int]:
    """The window's size and the number of filters, which fixed filters give by themselves."""
    if fixed is not None:
        count, window = len(fixed), fixed.shape[2:]
        scope.require(size in (None, window), f"the filter is {ops.show_shape(window)}", at="size")
        scope.require(n in (None, count), f"`filter` holds {count}, not {n}", at="n")
        return window, count
    if size is None or n is None:
        what = "a window size" if size is None else "`n`, the number of filters"
        help = f"write it as in `{kind} {'3x3' if x.is_image else 3} n=16`"
        raise ShapeError(f"`{kind}` needs {what}", help, code="missing-argument")
    return size, n


def _fixed_filters(scope: Scope, x: Tensor, values: Numbers, groups: int) -> Numbers:
    """As (filters, channels per group, size…)."""
    lists = values.ndim - len(x.size)  # around the windows
    form, example = _FIXED_FORMS[x.dims]
    scope.require(
        0 <= lists <= 2 and values.size > 0,
        f"`filter` must be {form}, or a list of them",
        at="filter",
        help=f"write its rows in brackets, as in `filter={example}`",
    )
    depth = max(x.channels // groups, 1)
    copies = (x.channels, depth, 1)[lists]
    scope.require(
        values.size * copies <= limits.FIXED_VALUES,
        f"the fixed filters would hold more than the limit of {limits.FIXED_VALUES:,} values",
        at="filter",
        code="limit",
    )
    if lists == 0:
        values = np.stack([values] * min(groups, x.channels))
    if lists <= 1:
        values = np.stack([values] * depth, axis=1)
    scope.require(
        values.shape[1] == depth,
        f"each filter has {values.shape[1]} channels, but it slides over {depth}",
        at="filter",
    )
    return values


@layer_in("convolution")
def conv(
    scope: Scope,
    x: Tensor,
    /,
    size: Size | None = None,
    n: Count | None = None,
    *,
    stride: Size = (1, 1),
    pad: Padding = (0, 0, 0, 0),
    dilation: Size = (1, 1),
    groups: Count = 1,
    bias: bool = True,
    init: Annotated[Literal["uniform", "identity"], TRAINING_ONLY] = "uniform",
    filter: Numbers | None = None,
) -> Tensor:
    """Slide `n` learned filters over the input; each gives one output channel.

    `filter` gives fixed filters, with no bias, in place of `size` and `n`: one matrix, a list of
    matrices, or a list of filters that each hold a matrix per channel. A lone matrix is applied
    to every channel, and the results are added up. For a signal, a row stands for the matrix.

    With `init=identity` it starts by passing its input on, which speeds up a deep network.
    """
    lengths = x.size
    fixed = None if filter is None else _fixed_filters(scope, x, filter, groups)
    size, n = _size_and_count(scope, x, "conv", size, n, fixed)
    _require_groups(scope, x, n, groups)
    convolve = ops.Conv(Window.over(lengths, size, stride, pad, dilation), groups)
    if fixed is not None:
        return convolve(x, ops.constant(fixed))
    initial = Identity(groups) if init == "identity" else None
    weight = scope.weight("weight", (n, x.channels // groups, *size), initial)
    return _with_bias(scope, convolve(x, weight), weight, bias)


@layer_in("convolution", "yields")
def whiten(
    scope: Scope,
    x: Tensor,
    /,
    size: Size,
    *,
    stride: Size = (1, 1),
    pad: Padding = (0, 0, 0, 0),
) -> Tensor:
    """Make the values in each window uncorrelated, with variance 1, and add a learned bias.

    Its filters are measured on the data when training starts, and then stay. Each comes with its
    negative, so that an activation loses nothing: `whiten 2` turns 3 channels into 24.
    """
    window = Window.over(x.size, size, stride, pad)
    shape = (2 * x.channels * prod(size), x.channels, *size)
    weight = scope.weight("weight", shape, FromData(whitening), trainable=False)
    return _with_bias(scope, ops.Conv(window)(x, weight), weight, True)


@layer_in("convolution")
def convtranspose(
    scope: Scope,
    x: Tensor,
    /,
    size: Size | None = None,
    n: Count | None = None,
    *,
    stride: Size = (1, 1),
    pad: Padding = (0, 0, 0, 0),
    dilation: Size = (1, 1),
    groups: Count = 1,
    bias: bool = True,
    output_pad: Margin = (0, 0),
    filter: Numbers | None = None,
) -> Tensor:
    """Stamp `n` learned filters at every pixel, which enlarges the input by `stride`.

    It undoes the change of size of a `conv` with the same arguments, so `pad` trims the output
    and `pad=same` gives input * stride. `output_pad` adds pixels at the bottom and right.
    `filter` is as in `conv`.
    """
    enlarged = tuple(map(mul, x.size, stride))
    fixed = None if filter is None else _fixed_filters(scope, x, filter, groups)
    size, n = _size_and_count(scope, x, "convtranspose", size, n, fixed)
    _require_groups(scope, x, n, groups)
    scope.require(
        pad != "same" or not any(output_pad),
        "`pad=same` settles the output's size, so it takes no `output_pad`",
        at="output_pad",
    )
    window = Window.over(enlarged, size, stride, pad, dilation)
    lengths = []
    for axis, slide in enumerate(window):
        scope.require(
            output_pad[axis] < slide.stride,
            f"`output_pad` must be less than the stride, {slide.stride}",
            at="output_pad",
        )
        length = slide.transposed_output(x.size[axis]) + output_pad[axis]
        lengths.append(enlarged[axis] if pad == "same" else length)
        scope.require(
            lengths[-1] >= 1,
            f"the padding trims the whole output: {slide.transposed_formula(x.size[axis], length)}",
            at="pad",
            help="use less padding, or a larger window",
        )
    stamp = ops.ConvTranspose(window, groups, tuple(lengths))
    shape = (x.channels, n // groups, *size)
    if fixed is not None:
        by_input = fixed.reshape(groups, n // groups, -1, *size).swapaxes(1, 2)
        return stamp(x, ops.constant(by_input.reshape(shape)))
    weight = scope.weight("weight", shape)
    return _with_bias(scope, stamp(x, weight), weight, bias)


@layer_in("dense", "flattens")
def dense(scope: Scope, x: Tensor, /, n: Count, *, bias: bool = True) -> Tensor:
    """Connect each of `n` outputs to every input value. A feature map is flattened first."""
    x = ops.flatten(x)
    weight = scope.weight("weight", (n, x.channels))
    return _with_bias(scope, ops.linear(x, weight), weight, bias)
