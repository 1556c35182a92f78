"""Each op as a PyTorch function of (op, *inputs). Composites that are not here are expanded."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cnndsl import ops
from cnndsl_plugins.torch_backend import windows
from cnndsl_plugins.torch_backend.windows import channels_first, channels_last

Kernel = Callable[..., Tensor]


def _clip(op: ops.Clip, x: Tensor) -> Tensor:
    # Unlike clamp, hardtanh passes no gradient at the bounds, as Clip's own rule says.
    return functional.relu(x) if op == ops.Clip(0) else functional.hardtanh(x, op.low, op.high)


def _quantize(op: ops.Quantize, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    y = (((x / scale).round() + zero).clamp(op.low, op.high) - zero) * scale
    return torch.where((x - y).abs() < scale, y + (x - x.detach()), y)  # with the op's gradient


def _unslice(op: ops.Unslice, x: Tensor) -> Tensor:
    after = op.length - op.start - x.shape[op.axis]
    return functional.pad(x, [0, 0] * (x.ndim - 1 - op.axis) + [op.start, after])


def _batch_norm_training(
    op: ops.BatchNormTraining, x: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    if len(x) > 1:
        y = functional.batch_norm(channels_first(x), None, None, weight, bias, True, eps=op.eps)
        return channels_last(y)
    # For one channels-last image, PyTorch 2.13's batch_norm can give a wrong gradient.
    variance, center = torch.var_mean(x, tuple(range(x.ndim - 1)), correction=0)
    return _batch_norm(ops.BatchNorm(op.eps), x, weight, bias, center, variance)


def _batch_norm(
    op: ops.BatchNorm, x: Tensor, weight: Tensor, bias: Tensor, center: Tensor, variance: Tensor
) -> Tensor:
    return torch.addcmul(bias, x - center, weight * torch.rsqrt(variance + op.eps))


def _attention(op: ops.Attention, qkv: Tensor) -> Tensor:
    q, k, v = qkv.flatten(1, -2).unflatten(2, (3, op.heads, -1)).permute(2, 0, 3, 1, 4)
    by_head = functional.scaled_dot_product_attention(q, k, v)
    return by_head.transpose(1, 2).flatten(2).unflatten(1, qkv.shape[1:-1])


def _embedding(op: ops.Embedding, indices: Tensor, table: Tensor) -> Tensor:
    op.check(indices.double().numpy(force=True), len(table))
    return functional.embedding(indices.long(), table).reshape(op.shape(indices.shape, table.shape))


def _embedding_gradient(op: ops.EmbeddingGradient, indices: Tensor, grad: Tensor) -> Tensor:
    # Unlike index_add, it sums in the same order each time on a GPU.
    rows = grad.reshape(-1, grad.shape[-1])
    return torch.ops.aten.embedding_dense_backward(
        rows, indices.long().flatten(), op.rows, -1, False
    )


ELEMENTWISE: dict[ops.Op, Kernel] = {
    ops.add: torch.add,
    ops.subtract: torch.sub,
    ops.multiply: torch.mul,
    ops.divide: torch.div,
    ops.maximum: torch.maximum,
    ops.minimum: torch.minimum,
    ops.absolute: torch.abs,
    ops.sqrt: torch.sqrt,
    ops.exp: torch.exp,
    ops.log: torch.log,
    ops.tanh: torch.tanh,
    ops.sigmoid: torch.sigmoid,
    ops.erf: torch.erf,
    ops.where: lambda test, a, b: torch.where(test > 0, a, b),
    ops.stop_gradient: Tensor.detach,
}

# By exact type, since a plugin's subclass may compute something else.
RULES: dict[type[ops.Op], Callable[..., Any]] = {
    ops.Conv: windows.conv,
    ops.ConvTranspose: windows.conv_transpose,
    ops.ConvFilterGradient: windows.conv_filter_gradient,
    ops.MaxPool: windows.max_pool,
    ops.MaxPoolGradient: windows.max_pool_gradient,
    ops.Linear: lambda op, x, weight: functional.linear(x, weight),
    ops.LinearWeightGradient: lambda op, x, grad: (
        grad.reshape(-1, grad.shape[-1]).T @ x.reshape(-1, x.shape[-1])
    ),
    ops.MatMul: lambda op, a, b: a @ b,
    ops.Attention: _attention,
    ops.Embedding: _embedding,
    ops.EmbeddingGradient: _embedding_gradient,
    ops.Clip: _clip,
    ops.Quantize: _quantize,
    ops.Power: lambda op, x: x**op.exponent,
    ops.LeakyRelu: lambda op, x: functional.leaky_relu(x, op.slope),
    ops.Elu: lambda op, x: functional.elu(x, op.alpha),
    ops.Gelu: lambda op, x: functional.gelu(x, approximate="tanh" if op.approximate else "none"),
    ops.Silu: lambda op, x: functional.silu(x),
    ops.BatchNorm: _batch_norm,
    ops.BatchNormTraining: _batch_norm_training,
    ops.LayerNorm: lambda op, x, *affine: functional.layer_norm(x, x.shape[-1:], *affine, op.eps),
    # PyTorch reads no axes as every axis.
    ops.Sum: lambda op, x: x.sum(op.axes, keepdim=True) if op.axes else x,
    ops.Mean: lambda op, x: x.mean(op.axes, keepdim=True) if op.axes else x,
    ops.Max: lambda op, x: x.amax(op.axes, keepdim=True) if op.axes else x,
    ops.BatchSize: lambda op, x: x.new_full((), len(x)),
    ops.Broadcast: lambda op, x, like: torch.broadcast_tensors(x, like)[0],
    ops.Reshape: lambda op, x: x.reshape(op.dims),
    ops.Transpose: lambda op, x: x.permute(op.order),
    ops.Concat: lambda op, *parts: torch.cat(parts, op.axis),
    ops.Slice: lambda op, x: x.narrow(op.axis, op.start, op.stop - op.start),
    ops.Unslice: _unslice,
}


def kernel_for(op: ops.Op) -> Kernel | None:
    """None for an op that PyTorch has no function for."""
    if isinstance(op, ops.Elementwise):
        return ELEMENTWISE.get(op)
    if type(op) in RULES:
        return partial(RULES[type(op)], op)
    if type(op).evaluate is ops.Resampling.evaluate and isinstance(op, ops.Resampling):
        return partial(windows.resample, op)
    return None


def numpy_kernel(op: ops.Op) -> Kernel:
    """The op's own NumPy rule, which runs on the CPU."""

    def run(*inputs: Tensor) -> Tensor:
        result = op.evaluate(*(each.numpy(force=True) for each in inputs))
        dtype = None if isinstance(op, ops.Cast) else inputs[0].dtype
        # A copy, since the rule may return a view that is read-only or runs backwards.
        return torch.tensor(result.copy(), dtype=dtype, device=inputs[0].device)

    return run
