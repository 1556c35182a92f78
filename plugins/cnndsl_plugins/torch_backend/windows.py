"""The sliding and resampling ops in PyTorch.

Images stay NHWC. A permuted view of one is PyTorch's `channels_last`, so nothing is copied.
"""

from functools import lru_cache
from math import inf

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


def _padded(x: Tensor, window: Window, fill: float = 0) -> tuple[Tensor, ops.Sides]:
    """x as NCHW, and the padding left to PyTorch, whose pools take only small, even padding."""
    if all(not each.ceil and each.before == each.after <= each.size // 2 for each in window):
        return channels_first(x), window.pad[:2]
    edges = [0, 0]
    for axis in (1, 0):
        slide, length = window[axis], x.shape[axis + 1]
        edges += [slide.before, slide.padded_length(length) - slide.before - length]
    return channels_first(functional.pad(x, edges, value=fill)), (0, 0)


def conv(op: ops.Conv, x: Tensor, filters: Tensor) -> Tensor:
    window = op.window
    x, pad = _padded(x, window)
    y = functional.conv2d(x, filters, None, window.stride, pad, window.dilation, op.groups)
    return channels_last(y)


def conv_transpose(op: ops.ConvTranspose, x: Tensor, filters: Tensor) -> Tensor:
    window = op.window
    stamped = functional.conv_transpose2d(
        channels_first(x), filters, None, window.stride, groups=op.groups, dilation=window.dilation
    )
    top, left = window.pad[:2]
    bottom, right = top + op.size[0], left + op.size[1]
    unreached = (0, max(right - stamped.shape[3], 0), 0, max(bottom - stamped.shape[2], 0))
    if any(unreached):
        stamped = functional.pad(stamped, unreached)
    return channels_last(stamped[:, :, top:bottom, left:right])


def conv_filter_gradient(op: ops.ConvFilterGradient, x: Tensor, grad: Tensor) -> Tensor:
    window, shape = op.window, op.shape(x.shape, grad.shape)
    x, pad = _padded(x, window)
    return torch.nn.grad.conv2d_weight(
        x, shape, channels_first(grad), window.stride, pad, window.dilation, op.groups
    )


def max_pool(op: ops.MaxPool | ops.MaxPoolGradient, x: Tensor) -> Tensor:
    window = op.window
    x, pad = _padded(x, window, -inf)
    return channels_last(functional.max_pool2d(x, window.size, window.stride, pad, window.dilation))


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
    for axis in range(2):
        lines = x.movedim(axis + 1, 1)
        positions, shares = _taps(op, axis, lines.shape[1])
        lines = functional.pad(lines, (0, 0, 0, 0, 0, 1))
        picked = lines[:, torch.tensor(positions, device=x.device)]
        x = (picked * x.new_tensor(shares)[..., None, None]).sum(2).movedim(1, axis + 1)
    return x
