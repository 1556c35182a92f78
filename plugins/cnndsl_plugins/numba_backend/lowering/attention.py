"""Lowers attention and its gradient, and the softmax of attention that is spelled out."""

import numpy as np

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.matrices import KEY_BLOCK, PANEL, Heads, Rows
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.machine import LANES, vectors_in, whole_vectors


def lower_attention(
    builder: Builder, tensor: Tensor, op: ops.Attention | ops.AttentionGradient
) -> None:
    qkv, *grads = map(builder.view, tensor.inputs)
    out, size = builder.output(tensor), qkv.channels // 3 // op.heads
    padded = whole_vectors(size)

    def multiples(step: int, count: int = max(KEY_BLOCK, PANEL, size)) -> int:
        return builder.constants.table(np.arange(count) * step)

    arguments = Heads(
        qkv=qkv.address,
        qkv_stride=qkv.stride,
        out=out.address,
        out_stride=out.stride,
        positions=qkv.pixels,
        heads=op.heads,
        size=size,
        scale=size**-0.5,
        counting=multiples(1),
        panel_rows=multiples(PANEL),
        head_rows=multiples(padded),
        qkv_rows=multiples(qkv.stride, qkv.pixels),
    )
    # Panels of queries, sums and scores, and a head's keys and values. Gradients double it.
    scratch = (2 * padded + 2 + KEY_BLOCK) * PANEL + 2 * qkv.pixels * padded
    kernel, jobs = "attention", op.heads * -(-qkv.pixels // PANEL)
    for grad in grads:
        arguments.grad, arguments.grad_stride = grad.address, grad.stride
        arguments.grad_rows = multiples(grad.stride)
        kernel, jobs, scratch = "attention_gradient", op.heads, 2 * scratch
    macs = op.macs(tensor)
    tasks = builder.tasks(builder.capacity * macs / LANES, builder.capacity * jobs)
    builder.add(kernel, arguments, tasks, kernel.replace("_", " "), macs, scratch)


def lower_softmax(builder: Builder, tensor: Tensor, op: ops.Softmax) -> None:
    source, out = builder.view(tensor.inputs[0]), builder.output(tensor)
    arguments = Rows(
        source=source.address,
        source_stride=source.stride,
        out=out.address,
        out_stride=out.stride,
        pixels=out.pixels,
        channels=out.channels,
    )
    rows = builder.capacity * out.pixels
    builder.add(
        "softmax", arguments, builder.tasks(rows * (40 + 12 * vectors_in(out.channels)), rows)
    )
