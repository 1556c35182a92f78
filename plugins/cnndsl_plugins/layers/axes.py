"""How layers name axes: by their place in the shape as it is written, counted from 0."""

from cnndsl import Scope
from cnndsl.ops import Tensor, show_shape

Axes = int | list[int]
_MEANINGS = {
    1: "in a signal 0 is the length, and 1 or -1 the channels",
    2: "in an image 0 is the height, 1 the width, and 2 or -1 the channels",
    3: "in a volume 0 is the depth, 1 the height, 2 the width, and 3 or -1 the channels",
}


def tensor_axes(scope: Scope, x: Tensor, axes: Axes, at: str = "axis") -> tuple[int, ...]:
    """The same axes as ops count them, with the batch first."""
    listed = [axes] if isinstance(axes, int) else axes
    rank = len(x.shape) - 1
    scope.require(
        len(listed) > 0 and all(-rank <= axis < rank for axis in listed),
        f"the axes of {show_shape(x.shape)} are numbered 0 to {rank - 1}",
        at=at,
        help=_MEANINGS.get(x.dims),
    )
    numbers = tuple(axis % rank + 1 for axis in listed)
    scope.require(len(set(numbers)) == len(numbers), "an axis is named twice", at=at)
    return numbers
