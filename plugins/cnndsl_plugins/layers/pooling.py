"""Layers that shrink a feature map by summing up each window in one value."""

from typing import Literal

from cnndsl import Padding, Scope, Size, layer_in, ops
from cnndsl.ops import Tensor, Window


def _window(
    scope: Scope,
    x: Tensor,
    size: Size | Literal["global"],
    stride: Size | None,
    pad: Padding,
    ceil: bool,
    dilation: Size,
) -> Window:
    if size == "global":
        scope.require(
            stride is None and not any(pad) and max(dilation) == 1,
            "a global pool has one window, so it takes no stride, padding or dilation",
            at="size",
        )
        return Window.over(x.size, x.size)
    window = Window.over(x.size, size, stride or size, pad, dilation, ceil)
    scope.require(
        all(max(slide.before, slide.after) < slide.extent for slide in window),
        "the padding is so wide that a window would hold nothing else",
        at="pad",
        help="use padding that is smaller than the window",
    )
    return window


@layer_in("pooling")
def maxpool(
    scope: Scope,
    x: Tensor,
    /,
    size: Size | Literal["global"],
    *,
    stride: Size | None = None,
    pad: Padding = (0, 0, 0, 0),
    dilation: Size = (1, 1),
    ceil: bool = False,
) -> Tensor:
    """Keep the largest value in each window. `stride` is the window's size unless it is given.

    `global` gives 1x1 per channel. `ceil` keeps a last window that hangs over the edge.
    """
    return ops.MaxPool(_window(scope, x, size, stride, pad, ceil, dilation))(x)


@layer_in("pooling")
def avgpool(
    scope: Scope,
    x: Tensor,
    /,
    size: Size | Literal["global"],
    *,
    stride: Size | None = None,
    pad: Padding = (0, 0, 0, 0),
    dilation: Size = (1, 1),
    ceil: bool = False,
    count_pad: bool = True,
) -> Tensor:
    """Average each window. `stride` is the window's size unless it is given.

    `global` gives 1x1 per channel. `count_pad` says whether padding counts in the divisor.
    To pool to a given size, as adaptive pooling does, write `resize SIZE mode=area`.
    """
    window = _window(scope, x, size, stride, pad, ceil, dilation)
    return ops.mean(x, x.spatial_axes) if size == "global" else ops.AvgPool(window, count_pad)(x)
