"""The sliding and resampling ops in PyTorch.

Feature maps stay channels last. A permuted view of one is PyTorch's `channels_last`, so nothing
is copied.
"""

from functools import lru_cache
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cnndsl import ops
from cnndsl.ops import Array, Window


def channels_first(x: Tensor) -> Tensor:
    return x.movedim(-1, 1)


def channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1)


def _for_rank(window: Window, pattern: str, home: Any = functional) -> Any:
    """PyTorch has a function for each rank, as in conv1d, conv2d and conv3d."""
    return getattr(home, pattern.format(len(window)))


def _padded(x: Tensor, window: Window, fill: float = 0) -> tuple[Tensor, ops.Sides]:
    """x channels first, and the padding left to PyTorch, which takes only small, even padding."""
    if all(not each.ceil and each.before == each.after <= each.size // 2 for each in window):
        return channels_first(x), window.pad[: len(window)]
    edges = [0, 0]
    for axis in reversed(range(len(window))):
        slide, length = window[axis], x.shape[axis + 1]
        edges += [slide.before, slide.padded_length(length) - slide.before - length]
    return channels_first(functional.pad(x, edges, value=fill)), (0,) * len(window)


def conv(op: ops.Conv, x: Tensor, filters: Tensor) -> Tensor:
    window = op.window
    x, pad = _padded(x, window)
    y = _for_rank(window, "conv{}d")(
        x, filters, None, window.stride, pad, window.dilation, op.groups
    )
    return channels_last(y)


def conv_transpose(op: ops.ConvTranspose, x: Tensor, filters: Tensor) -> Tensor:
    window = op.window
    stamped = _for_rank(window, "conv_transpose{}d")(
        channels_first(x), filters, None, window.stride, groups=op.groups, dilation=window.dilation
    )
    edges = []  # for the pixels that no stamp reached
    for axis in reversed(range(len(window))):
        before = window[axis].before
        edges += [0, max(before + op.size[axis] - stamped.shape[axis + 2], 0)]
    if any(edges):
        stamped = functional.pad(stamped, edges)
    kept = (slice(it.before, it.before + n) for it, n in zip(window, op.size, strict=True))
    return channels_last(stamped[:, :, *kept])


def conv_filter_gradient(op: ops.ConvFilterGradient, x: Tensor, grad: Tensor) -> Tensor:
    window, shape = op.window, op.shape(x.shape, grad.shape)
    x, pad = _padded(x, window)
    return _for_rank(window, "conv{}d_weight", torch.nn.grad)(
        x, shape, channels_first(grad), window.stride, pad, window.dilation, op.groups
    )


def max_pool(op: ops.MaxPool | ops.MaxPoolGradient, x: Tensor) -> Tensor:
    window = op.window
    x, pad = _padded(x, window, -inf)
    pool = _for_rank(window, "max_pool{}d")
    return channels_last(pool(x, window.size, window.stride, pad, window.dilation))


def max_pool_gradient(op: ops.MaxPoolGradient, x: Tensor, grad: Tensor) -> Tensor:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(max_pool(op, x), x, grad)[0]


@lru_cache(maxsize=1024)
def _taps(op: ops.Resampling, axis: int, length: int) -> tuple[Array, Array]:
    """The op's taps, with those that count as zero pointing just past the input."""
    positions, shares = op.taps(axis, length)
    used = (positions >= 0) & (positions < length) & (shares != 0)
    return np.where(used, positions, length), shares


def resample(op: ops.Resampling, x: Tensor) -> Tensor:
    for axis in range(x.ndim - 2):
        lines = x.movedim(axis + 1, 1)
        positions, shares = _taps(op, axis, lines.shape[1])
        others = lines.ndim - 2
        lines = functional.pad(lines, (0, 0) * others + (0, 1))
        picked = lines[:, torch.tensor(positions, device=x.device)]
        blended = (picked * x.new_tensor(shares)[..., *[None] * others]).sum(2)
        x = blended.movedim(1, axis + 1)
    return x
