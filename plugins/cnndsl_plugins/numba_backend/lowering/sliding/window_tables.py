"""The pixels under each window, in the orders that the per-channel kernels read them."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnndsl.memory import require_memory
from cnndsl.ops import Array, Sides, Slide, Tensor, Window
from cnndsl_plugins.numba_backend.arguments.images import (
    SEGMENTS,
    SLIDES,
    WINDOW_PIXELS,
    window_kernel,
)
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import phases_of
from cnndsl_plugins.numba_backend.passes.fused_ops import over_lines, size_of


def sources_of(window: Window, out: Tensor, transposed: bool = False) -> list[Array]:
    """For each axis, the input position under each (output, tap). Padding lies outside."""
    require_tables(window, out)
    sides = zip(over_lines(window), size_of(out.shape), strict=True)
    return [(_transposed if transposed else _covered)(slide, length) for slide, length in sides]


def require_tables(window: Window, out: Tensor) -> None:
    """They have an entry for each tap of each output, and are copied as they are made."""
    needed = 32 * out.size[-1] * window.columns.size
    require_memory(needed, "sliding this window", "use a smaller window or a shorter input")


def _covered(slide: Slide, length: int) -> Array:
    """As `slide.positions`, but a view, since a signal's table can take gigabytes."""
    line = np.arange((length - 1) * slide.stride + slide.extent) - slide.before
    return sliding_window_view(line, slide.extent)[:: slide.stride, :: slide.dilation]


def _transposed(slide: Slide, length: int) -> Array:
    table = np.full((length, slide.size), -1)
    for phase in phases_of(slide, length, transposed=True):
        table[phase.targets[:, None], phase.taps] = phase.sources
    return table


def by_tap(table: Array) -> Array:
    """(output, tap) as (piece of the line, tap, output in the piece)."""
    padded = np.pad(table, [(0, -len(table) % WINDOW_PIXELS), (0, 0)], "edge")
    return padded.reshape(-1, WINDOW_PIXELS, table.shape[1]).swapaxes(1, 2)


def in_pieces(
    name: str, window: Window, columns: Array, is_regular: bool = True, may_be_square: bool = True
) -> tuple[str, Array, int]:
    """The kernel for these columns, the positions for each piece of a line, and a row's taps."""
    slide = window.columns
    is_square = may_be_square and prod(window.size[:-1]) == slide.size
    is_square = is_square and (slide.size, slide.stride) in SLIDES[name]
    # A segment may reach past the window, which only a filter's zeros make harmless.
    lengths = [taps for taps, stride in SEGMENTS if name != "max_pool" and stride == slide.stride]
    if not is_regular or slide.dilation > 1 or not (is_square or (lengths and slide.size > 2)):
        return window_kernel(name), by_tap(columns), slide.size
    taps = slide.size if is_square else min(lengths, key=lambda n: -(-slide.size // n) * (n + 2))
    segments = np.arange(0, slide.size, taps)
    span = np.add.outer(segments, np.arange((WINDOW_PIXELS - 1) * slide.stride + taps))
    pieces = np.add.outer(columns[::WINDOW_PIXELS, 0], span)
    return window_kernel(name, taps, slide.stride, is_square), pieces, len(segments) * taps


def even_parts(sources: list[Array], size: Sides, count: int) -> Array:
    """Even parts of an image, each as the range of its pixels and that of the windows over them."""
    firsts, lasts = (
        np.ravel_multi_index(np.ix_(*(each[:, tap] for each in sources)), size, "clip").ravel()
        for tap in (0, -1)
    )
    edges = np.arange(count + 1) * prod(size) // count
    starts = np.maximum.accumulate(lasts).searchsorted(edges[:-1])
    ends = np.minimum.accumulate(firsts[::-1])[::-1].searchsorted(edges[1:])
    return np.column_stack([edges[:-1], edges[1:], starts, ends])
