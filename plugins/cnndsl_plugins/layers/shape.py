"""Layers that rearrange, enlarge or trim their input."""

from dataclasses import dataclass
from math import prod
from operator import floordiv, mul
from typing import Annotated, Literal

import numpy as np

from cnndsl import Between, Border, Count, Scope, Size, layer_in, limits, ops
from cnndsl.ops import BATCH, Blend, Coordinates, Rounding, Tensor, show_shape
from cnndsl_plugins.layers.axes import tensor_axes

shaping = layer_in("shape")
Linear = Literal["linear", "trilinear"]  # what `bilinear` is called for a signal and a volume


@dataclass(frozen=True)
class PixelUnshuffle(ops.Composite):
    scale: int

    def shape(self, *shapes: ops.Shape) -> ops.Shape:
        batch, *size, channels = shapes[0]
        return batch, *(n // self.scale for n in size), channels * self.scale ** len(size)

    def expand(self, x: Tensor) -> Tensor:
        shape, channel = self.shape(x.shape), 2 * x.dims + 1
        split = (each for length in shape[1:-1] for each in (length, self.scale))
        squares = ops.reshape(x, (shape[0], *split, x.channels))
        order = (0, *range(1, channel + 1, 2), *range(2, channel, 2))
        return ops.reshape(ops.transpose(squares, order), shape)

    def reach(self, out: Tensor, axis: int, positions: ops.Array) -> tuple[ops.Array, ops.Array]:
        return positions * self.scale, (positions + 1) * self.scale - 1


@shaping
def id_(scope: Scope, x: Tensor, /) -> Tensor:
    """Pass the input through."""
    return x


@shaping
def flatten(scope: Scope, x: Tensor, /) -> Tensor:
    """Lay a feature map out as a vector, channel by channel.

    What `reshape` gave two or four axes keeps its order, unless a window has slid over it since.
    """
    return ops.flatten(x)


@shaping
def reshape(scope: Scope, x: Tensor, /, shape: int | list[int]) -> Tensor:
    """Give the values another shape, in their order: row by row, with a pixel's channels together.

    One size may be -1, which stands for whatever is left.
    """
    sizes = [shape] if isinstance(shape, int) else shape
    total, known = prod(x.shape[1:]), prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = [total // known if size == -1 else size for size in sizes]
    scope.require(
        1 <= len(sizes) <= 8 and min(sizes) >= 1 and prod(sizes) == total,
        f"the {total:,} values of {show_shape(x.shape)} do not fill this shape",
        at="shape",
    )
    return ops.reshape(x, (BATCH, *sizes))


@shaping
def transpose(scope: Scope, x: Tensor, /, order: list[int]) -> Tensor:
    """Put the axes, counted from 0, in another order. `[1, 0, 2]` swaps height and width."""
    axes = tensor_axes(scope, x, order, at="order")
    scope.require(len(axes) == len(x.shape) - 1, "`order` must list every axis", at="order")
    return ops.transpose(x, (0, *axes))


@shaping
def stretch(scope: Scope, x: Tensor, /, shape: list[int]) -> Tensor:
    """Repeat each size of 1 until the input has `shape`. `add` and `mul` do so by themselves."""
    scope.require(
        len(shape) == len(x.shape) - 1
        and all(new >= 1 and old in (1, new) for new, old in zip(shape, x.shape[1:], strict=True)),
        f"only the sizes of 1 in {show_shape(x.shape)} can grow",
        at="shape",
    )
    scope.require(
        max(shape) <= (limits.LENGTH if x.dims == 1 else limits.SIDE),
        "a size is past the limit",
        at="shape",
        code="limit",
    )
    for axis, size in enumerate(shape, 1):
        if size != x.shape[axis]:
            x = x * np.ones((size,) + (1,) * (len(shape) - axis))
    return x


@shaping
def slice_(scope: Scope, x: Tensor, /, start: int, stop: int, *, axis: int = -1) -> Tensor:
    """Keep the channels from `start` to just before `stop`. `axis` picks another axis."""
    (along,) = tensor_axes(scope, x, axis)
    size = x.shape[along]
    first, last = (each + size * (each < 0) for each in (start, stop))
    scope.require(
        0 <= start < stop <= size,
        f"{start} to {stop} is not a range within 0 to {size}",
        help=f"count from the start: `slice {first} {last}`" if 0 <= first < last <= size else None,
        at="stop",
    )
    return ops.Slice(along, start, stop)(x)


@shaping
def upsample(
    scope: Scope,
    x: Tensor,
    /,
    scale: Size,
    *,
    mode: Blend | Linear = "nearest",
    coordinates: Coordinates | None = None,
) -> Tensor:
    """Enlarge the input `scale` times. `coordinates` is as in `resize`."""
    size = tuple(map(mul, x.size, scale))
    return resize(scope, x, size, mode=mode, coordinates=coordinates)


@shaping
def resize(
    scope: Scope,
    x: Tensor,
    /,
    size: Size,
    *,
    mode: Blend | Linear | Literal["area"] = "nearest",
    coordinates: Coordinates | None = None,
    rounding: Rounding = "floor",
    scale: list[float] | None = None,
    antialias: bool = False,
    cubic: float = -0.75,
    exclude_outside: bool = False,
) -> Tensor:
    """Stretch or shrink the input to `size`, by default as PyTorch's `interpolate` does.

    `linear`, `bilinear` and `trilinear` are one mode, which blends along every spatial axis.
    `area` is adaptive average pooling, as in PyTorch's `AdaptiveAvgPool2d`, and takes no more.

    The other arguments follow ONNX's Resize. `coordinates` says where output pixels lie among the
    input's: `asymmetric` for `nearest` and `half_pixel` otherwise, unless it is given. `rounding`
    picks the nearest pixel. `scale` gives each axis's factor where `size` has been
    rounded from it. `antialias` widens the filter when shrinking, `cubic` is the bicubic
    filter's coefficient, and `exclude_outside` gives no share to what lies past the edge.

    Where an output lies just on the border of two pixels, PyTorch's rounding can pick the earlier
    one, and so does the default. `coordinates=asymmetric` always picks the later.
    """
    if mode == "area":
        others = (coordinates, rounding, scale, antialias, cubic, exclude_outside)
        plain = others == (None, "floor", None, False, -0.75, False)
        scope.require(plain, "`mode=area` takes only a size", at="mode")
        return _adaptive_average(x, size)
    stretched = np.multiply(x.size, scale) if scale and len(scale) == x.dims else np.inf
    scope.require(
        scale is None or bool(np.all(abs(stretched - np.array(size)) < 1)),
        "`scale` must be a factor for each axis that gives `size`, once rounded",
        at="scale",
    )
    mode = "bilinear" if mode == "linear" or mode == "trilinear" else mode
    usual: Coordinates = "asymmetric" if mode == "nearest" else "half_pixel"
    factors = tuple(scale) if scale else None
    op = ops.Interpolate(
        size, mode, coordinates or usual, rounding, factors, antialias, cubic, exclude_outside
    )
    exact = mode == "nearest" and coordinates is not None
    if mode != "bicubic" and not exact and op == ops.Interpolate(size, mode, usual):
        return ops.Resize(size, mode)(x)
    return op(x)


def _adaptive_average(x: Tensor, size: Size) -> Tensor:
    """Where the windows are even it is a plain pool, which every file format knows."""
    if np.any(np.mod(x.size, size)):
        return ops.AdaptiveAvgPool(size)(x)
    window = tuple(map(floordiv, x.size, size))
    return ops.AvgPool(ops.Window.over(x.size, window, window))(x)


@shaping
def pixelshuffle(scope: Scope, x: Tensor, /, scale: Count) -> Tensor:
    """Enlarge the input `scale` times, by spreading each pixel's channels over a square."""
    square = (scale,) * len(x.size)
    scope.require(
        x.channels % prod(square) == 0,
        f"{x.channels} channels do not divide into squares of {show_shape(square)}",
        at="scale",
        help=f"give it a multiple of {prod(square)} channels",
    )
    return ops.PixelShuffle(scale)(x)


@shaping
def pixelunshuffle(scope: Scope, x: Tensor, /, scale: Count) -> Tensor:
    """Undo `pixelshuffle`: gather each square of `scale` pixels a side into one pixel."""
    scope.require(
        not any(length % scale for length in x.size),
        f"{show_shape(x.size)} pixels do not divide into squares of side {scale}",
        at="scale",
    )
    return PixelUnshuffle(scale)(x)


@shaping
def channelshuffle(scope: Scope, x: Tensor, /, groups: Count) -> Tensor:
    """Interleave the channels of `groups` groups, so that a grouped `conv` mixes them."""
    scope.require(x.dims > 0, "`channelshuffle` needs a feature map", code="needs-image")
    scope.require(
        x.channels % groups == 0,
        f"{groups} groups do not divide {x.channels} channels",
        at="groups",
    )
    return ops.ChannelShuffle(groups)(x)


@shaping
def pad(
    scope: Scope,
    x: Tensor,
    /,
    size: Border,
    *,
    mode: Literal["zeros", "reflect", "edge", "wrap"] = "zeros",
    value: float = 0.0,
    channels: Annotated[ops.Pair, Between(0)] = (0, 0),
) -> Tensor:
    """Add a border of pixels. `value` fills it in place of zeros.

    `channels` adds channels of zeros as well, before and after the others.
    """
    scope.require(not value or mode == "zeros", f"`mode={mode}` takes no `value`", at="value")
    y = ops.Pad(size, mode)(x) if any(size) or not any(channels) else x
    if value:
        inside = ops.constant(1)  # and 0 on the border; from a line for each axis, to keep it small
        for axis, length in enumerate(x.size):
            line = np.pad(np.ones(length), size[axis :: x.dims])
            inside = inside * line.reshape(-1, *[1] * (x.dims - axis))
        y = y + (1 - inside) * value
    if any(channels):
        y = ops.Unslice(len(x.shape) - 1, channels[0], x.channels + sum(channels))(y)
    return y


@shaping
def crop(scope: Scope, x: Tensor, /, size: Border) -> Tensor:
    """Remove a border of pixels."""
    return ops.Pad(tuple(-edge for edge in size))(x)
