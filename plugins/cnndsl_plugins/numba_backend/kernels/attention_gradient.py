"""The gradient of attention. It works each block of scores out again, and so stores none."""

from cnndsl_plugins.numba_backend.arguments.matrices import KEY_BLOCK, PANEL, Heads
from cnndsl_plugins.numba_backend.kernels.attention import (
    attend,
    exp,
    gather_head,
    lay_out,
    multiply_panel,
    queries_of,
    unpack_columns,
)
from cnndsl_plugins.numba_backend.kernels.matmul import pack_columns
from cnndsl_plugins.numba_backend.kernels.tracing import Variable, inlined, kernel, loop, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    ceil_divide,
    load,
    multiply_add,
    share,
    store,
    store_some,
)
from cnndsl_plugins.numba_backend.machine import LANES, TILE_VECTORS


@traced
def _dot_columns(a: int, b: int, rows: int, target: int) -> None:
    total = Variable(0)
    for row in loop(rows):
        total.value = multiply_add(load(a + row * PANEL), load(b + row * PANEL), total.value)
    store(target, total.value)


@traced
def _through_softmax(p: Heads, scores: int, grads: int, keys: int, state: int, mean: int) -> None:
    """Turn a column of scores into shares, and the shares' gradients into those of q @ k.T."""
    largest, reciprocal, center, scale = load(state), load(state + PANEL), load(mean), p.scale
    for key in loop(keys):
        at = key * PANEL
        part = exp(load(scores + at) - largest) * reciprocal
        store(scores + at, part)
        store(grads + at, (load(grads + at) - center) * part * scale)


@inlined
def _add_to_rows(
    p: Heads, panel: int, right: int, step: int, out: int, sizes: tuple[int, int, bool]
) -> None:
    """out (+)= panel @ right, with a row for each key. `sizes` is (keys, queries, adds)."""
    rows, count, adds = sizes
    for at in range(0, p.size, PANEL):
        vectors = min(ceil_divide(p.size - at, LANES), TILE_VECTORS)
        left = (panel, p.panel_rows, p.counting)
        multiply_panel(
            p, left, (right + at, step), (out + at, p.head_rows), (rows, count, vectors), adds
        )


@kernel
def attention_gradient(p: Heads, task: int, tasks: int, images: int, scratch: int) -> None:
    """A task takes whole heads, since every panel of queries adds to the same keys and values."""
    queries, sums, state, scores, keys, values, grads = lay_out(p, scratch)
    padded, width = ceil_divide(p.size, LANES) * LANES, p.heads * p.size
    means = grads + padded * PANEL
    score_grads = means + PANEL
    key_grads = score_grads + KEY_BLOCK * PANEL
    value_grads = key_grads + p.positions * padded
    panels, jobs = ceil_divide(p.positions, PANEL), images * p.heads
    for job in range(share(jobs, task, tasks), share(jobs, task + 1, tasks)):
        pixel, channel = job // p.heads * p.positions, job % p.heads * p.size
        qkv, out = p.qkv + pixel * p.qkv_stride + channel, p.out + pixel * p.out_stride + channel
        gather_head(p, qkv, keys, values)
        for panel in range(panels):
            first, count = queries_of(p, panel, panels)
            vectors, q = ceil_divide(count, LANES), qkv + first * p.qkv_stride
            grad = p.grad + (pixel + first) * p.grad_stride + channel
            attend(p, q, count, scratch)
            pack_columns(grad, p.grad_rows, count, p.size, grads)
            for at in range(0, count, LANES):
                _dot_columns(sums + at, grads + at, p.size, means + at)
            for key in range(0, p.positions, KEY_BLOCK):  # `sums` now gathers the queries' gradient
                rows, row = min(KEY_BLOCK, p.positions - key), key * padded
                sizes = (rows, p.size, vectors)
                left = (keys + row, p.head_rows, p.counting)
                multiply_panel(p, left, (queries, PANEL), (scores, p.panel_rows), sizes, False)
                left = (values + row, p.head_rows, p.counting)
                multiply_panel(p, left, (grads, PANEL), (score_grads, p.panel_rows), sizes, False)
                for at in range(0, count, LANES):
                    _through_softmax(p, scores + at, score_grads + at, rows, state + at, means + at)
                left, sizes = (keys + row, p.counting, p.head_rows), (p.size, rows, vectors)
                multiply_panel(p, left, (score_grads, PANEL), (sums, p.panel_rows), sizes, key > 0)
                _add_to_rows(
                    p, scores, grad, p.grad_stride, value_grads + row, (rows, count, panel > 0)
                )
                _add_to_rows(
                    p, score_grads, q, p.qkv_stride, key_grads + row, (rows, count, panel > 0)
                )
            unpack_columns(p, sums, count, out + first * p.out_stride)
        for key in range(p.positions):
            for at in range(0, p.size, LANES):
                source, target = key * padded + at, out + key * p.out_stride + at
                store_some(target + width, p.size - at, load(key_grads + source))
                store_some(target + 2 * width, p.size - at, load(value_grads + source))
