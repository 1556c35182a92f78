"""A long moving average over a signal, as a few short sums.

Taken whole, its time and its tables would grow with the outputs times the window. A sum of sums
takes the window's logarithm, and unlike a running total it does not gather rounding errors.
"""

from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Shape, Slide, Tensor

BLOCK = 4  # taps in each short sum
MOST_OVERLAP = 32  # windows over one input, up to which a pool is taken whole


@dataclass(frozen=True)
class MovingSum(ops.Resampling):
    """`share` times the sum under each window. The slide may start inside the signal."""

    slide: Slide
    outputs: int
    share: float = 1

    def shape(self, x: Shape) -> Shape:
        return (x[0], self.outputs, x[-1])

    def taps(self, axis: int, length: int) -> tuple[Array, Array]:
        positions = self.slide.positions(np.arange(self.outputs))
        return positions, np.broadcast_to(self.share, positions.shape)


def _in_blocks(x: Tensor, slide: Slide, outputs: int, share: float = 1) -> Tensor:
    blocks, rest = divmod(slide.size, BLOCK)
    if blocks < 2:
        return MovingSum(slide, outputs, share)(x)
    outer = Slide(blocks, slide.stride, BLOCK * slide.dilation)
    inner = replace(slide, size=BLOCK, stride=1)
    total = _in_blocks(MovingSum(inner, outer.transposed_output(outputs), share)(x), outer, outputs)
    if not rest:
        return total
    last = replace(slide, size=rest, before=slide.before - blocks * outer.dilation)
    return total + MovingSum(last, outputs, share)(x)


def _is_long(op: ops.Op) -> TypeGuard[ops.AvgPool]:
    if not isinstance(op, ops.AvgPool) or len(op.window) > 1:
        return False
    return op.window[0].size > MOST_OVERLAP * op.window[0].stride


def _mended_at_the_ends(x: Tensor, pool: ops.AvgPool, length: int) -> Tensor:
    """A window that hangs over an end may divide by less than its size."""
    factors = pool.window[0].size / pool.divisors(0, length)
    return x if (factors == 1).all() else x * ops.constant(factors[:, None])


def moving_average(tensor: Tensor) -> Tensor | None:
    pool, (x,) = tensor.op, tensor.inputs
    if not _is_long(pool):
        return None
    (slide,) = pool.window
    sums = _in_blocks(x, slide, tensor.size[0], 1 / slide.size)
    return _mended_at_the_ends(sums, pool, x.size[0])


def moving_average_gradient(tensor: Tensor) -> Tensor | None:
    """The same sum backwards, over the gradient spaced out by the stride."""
    assert isinstance(tensor.op, ops.ResamplingGradient)
    pool, (grad,) = tensor.op.forward, tensor.inputs
    if not _is_long(pool):
        return None
    (slide,), (length,), (outputs,) = pool.window, tensor.size, grad.size
    grad = _mended_at_the_ends(grad, pool, length)
    if slide.stride > 1:
        starts = Slide(1, slide.stride)
        spaced = (starts.transposed_output(outputs),)
        grad = ops.ResamplingGradient(MovingSum(starts, outputs), spaced)(grad)
    backwards = replace(slide, stride=1, before=slide.extent - 1 - slide.before)
    return _in_blocks(grad, backwards, length, 1 / slide.size)
