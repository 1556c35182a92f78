"""Ops that slide a window over each channel by itself: depthwise, max pooling and resampling.

Several neighbouring outputs are summed side by side. For the common square windows, and for
segments of other depthwise ones, a pixel is loaded once for all the windows that hold it. Any
other window is read tap by tap.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from functools import reduce
from itertools import product
from math import inf
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import (
    SEGMENTS,
    SLIDES,
    WINDOW_PIXELS,
    Windows,
    window_kernel,
)
from cnndsl_plugins.numba_backend.arguments.precisions import (
    FLOAT32,
    PRECISIONS,
    Element,
    Precision,
)
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.elements import (
    Format,
    bits,
    dot,
    each_format,
    from_bits,
    to_floats,
)
from cnndsl_plugins.numba_backend.kernels.interleaving import load_interleaved
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    Vector,
    choose,
    kernel,
    loop,
    opaque,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    as_lane,
    ceil_divide,
    clip,
    entry,
    larger,
    largest_of,
    load,
    multiply_add,
    prefetch_all,
    read,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES

Sums = Callable[..., list[Variable]]  # of one piece of a line, for one vector of channels


@dataclass(frozen=True)
class _Slide:
    """A window's rows are read `taps` at a time."""

    taps: int = 1
    stride: int = 1
    is_square: bool = False

    @property
    def span(self) -> int:
        return (WINDOW_PIXELS - 1) * self.stride + self.taps


class _Line:
    """What stays the same along one line of the output."""

    def __init__(self, p: Windows, line: Any, slide: _Slide, stored: Element) -> None:
        self.p, self.slide, self.stored = p, slide, stored
        image = line // p.down
        self.x, self.zeros = p.x + image * p.x_pixels * p.x_stride, p.zeros * stored.per_lane
        self.first_row = (line - image * p.down) * p.row_taps
        self.rows = [self.row(i) for i in range(slide.taps * slide.is_square)]
        self.columns, self.weights = Pointer(p.columns), Pointer(p.weights)
        self.width, self.column_taps = p.vectors * LANES, p.column_taps
        self.codes = Format(stored, zero=p.x_zero)

    def row(self, tap: Any) -> Any:
        return entry(self.p.rows + self.first_row + tap)

    def sources(self, place: Any) -> list[Any]:
        """Where in a row the pixels under one piece's windows lie, or under a segment of each."""
        columns = [entry(self.columns + place + i) for i in range(self.slide.span)]
        return [choose(column < 0, self.zeros - self.x, column) for column in columns]

    def pixels(self, row: Any, channel: Any) -> Any:
        return Pointer(opaque(self.x + row + channel), self.codes)


def _tap_by_tap(start: Callable[..., Vector], take: Callable[..., Vector]) -> Sums:
    """`take` adds one pixel into one total. Integer codes are scaled once, at the end."""

    def sums(line: _Line, piece: Any, shared: list[Any], channel: Any) -> list[Variable]:
        p, (taps, stride, is_square) = line.p, astuple(line.slide)
        scale = p.x_factor if line.stored.is_integer else 1
        totals = [Variable(start(p, channel) * (1 / scale)) for _ in range(WINDOW_PIXELS)]
        groups = line.column_taps // taps
        for group in [0] if is_square else loop(groups):
            place = (piece * groups + group) * line.slide.span
            sources = shared or line.sources(place)
            for i in range(taps) if is_square else loop(p.row_taps):
                row = line.rows[i] if is_square else line.row(i)
                with when(row >= 0):
                    tap = line.weights + (
                        (i * line.column_taps + group * taps) * line.width + channel
                    )
                    pixels = line.pixels(row, channel)
                    values = [load(pixels + source) for source in sources]
                    for j, (pixel, total) in product(range(taps), enumerate(totals)):
                        where = tap + j * line.width, line.first_row + i, place + pixel
                        total.value = take(line, total.value, values[pixel * stride + j], *where)
        return [Variable(total.value * scale) for total in totals]

    return sums


def _rows_in_lanes(line: _Line, piece: Any, sources: list[Any], channel: Any) -> list[Variable]:
    """A narrow square filter, whose every product takes a pixel from each of several rows.

    A row of padding reads some real one, with weights of zero.
    """
    p, element, (taps, stride, _) = line.p, line.stored, astuple(line.slide)
    real_row, size = reduce(larger, [*line.rows, 0]), line.codes.bits
    groups = [line.rows[i : i + element.per_lane] for i in range(0, taps, element.per_lane)]
    weights = {}
    for (i, rows), j in product(enumerate(groups), range(taps)):
        mask = sum(choose(row < 0, 0, 2**size - 1 << size * k) for k, row in enumerate(rows))
        weight = load(line.weights + ((i * taps + j) * line.width + channel))
        weights[i, j] = from_bits(bits(weight) & as_lane(mask))

    start = bias = load(p.bias + channel)
    if element.is_integer:  # what the zero point would add
        zeros = load(p.zeros)
        start = reduce(lambda total, each: dot(element, zeros, each, total), weights.values(), 0)
        start = from_bits(0 - bits(start))
    totals = [start] * WINDOW_PIXELS
    for i, rows in enumerate(groups):
        starts = [line.pixels(choose(row < 0, real_row, row), channel) for row in rows]
        for column, source in enumerate(sources):
            lanes = load_interleaved([each + source for each in starts])
            for pixel in range(WINDOW_PIXELS):
                if (i, j := column - pixel * stride) in weights:
                    totals[pixel] = dot(element, lanes, weights[i, j], totals[pixel])
    if element.is_integer:
        scale = load(p.scales + channel)
        totals = [multiply_add(to_floats(bits(total)), scale, bias) for total in totals]
    return list(map(Variable, totals))


def fetch_ahead(p: Windows, line: Any, share: Any) -> None:
    """A share of the pixels that the line after next reads and writes."""
    with when(p.x_share != 0):
        x_line, y_line = p.x_pixels * p.x_stride, p.across * p.y_stride
        prefetch_all(p.x + (line + 2) * x_line // p.down + share * p.x_share, p.x_share)
        prefetch_all(p.y + (line + 1) * y_line + share * p.y_share, p.y_share)


def _define(precision: Precision, name: str, sums: Sums, slide: _Slide) -> None:
    @traced
    def pieces_of_line(p: Windows, index: int, first: int, end: int) -> None:
        line, across, y_stride = _Line(p, index, slide, precision.stored), p.across, p.y_stride
        low, high, y, vectors = p.low, p.high, p.y + index * across * y_stride, p.vectors
        for step in loop(end - first):
            piece = first + step
            left, out = across - piece * WINDOW_PIXELS, y + piece * WINDOW_PIXELS * y_stride
            shared = line.sources(piece * slide.span) if slide.is_square else []
            for vector in loop(vectors):
                if precision.stored == FLOAT32:
                    fetch_ahead(p, index, piece * vectors + vector)
                totals = sums(line, piece, shared, vector * LANES)
                activate(p, totals)
                for format in each_format(p, "out", precision.stored):
                    at = out + vector * LANES
                    for i, total in enumerate(totals):
                        with when(left > i) if i else nullcontext():
                            target: Any = Pointer(at, format)
                            store(target, clip(total.value, low, high))
                        at = opaque(at + y_stride)

    def sweep(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
        pieces = ceil_divide(p.across, WINDOW_PIXELS)
        count = images * p.down * pieces
        first, end = share(count, task, tasks), share(count, task + 1, tasks)
        for line in range(first // pieces, ceil_divide(end, pieces)):
            pieces_of_line(p, line, max(first - line * pieces, 0), min(end - line * pieces, pieces))

    kernel(sweep, precision.kernel(window_kernel(name, *astuple(slide))))


def _filter(line: _Line, total: Vector, value: Vector, weight: Any, *_: Any) -> Vector:
    return multiply_add(value, load(weight), total)


def _blend(line: _Line, total: Vector, value: Vector, _: Any, row: Any, column: Any) -> Vector:
    p = line.p
    return multiply_add(value * read(p.column_shares + column), read(p.row_shares + row), total)


def _maximum(line: _Line, total: Vector, value: Vector, *_: Any) -> Vector:
    return largest_of([value, total], line.stored)


_filtered = _tap_by_tap(lambda p, channel: load(p.bias + channel), _filter)
_pooled = _tap_by_tap(lambda *_: splat(-inf), _maximum)
for _each in PRECISIONS.values():
    _define(_each, "resample", _tap_by_tap(lambda *_: splat(0), _blend), _Slide())
    for _slide in ((1, 1), *SEGMENTS):
        _define(_each, "depthwise", _filtered, _Slide(*_slide))
    for _slide in SLIDES["depthwise"]:
        _square = _filtered if _each.stored == FLOAT32 else _rows_in_lanes
        _define(_each, "depthwise", _square, _Slide(*_slide, is_square=True))
    _define(_each, "max_pool", _pooled, _Slide())
    for _slide in SLIDES["max_pool"]:
        _define(_each, "max_pool", _pooled, _Slide(*_slide, is_square=True))
