"""Kernels that move values: between layouts, and into and out of the caller's arrays."""

from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import Copy
from cnndsl_plugins.numba_backend.arguments.precisions import PRECISIONS, Precision
from cnndsl_plugins.numba_backend.kernels.elements import each_format
from cnndsl_plugins.numba_backend.kernels.tracing import Vector, kernel, loop, traced, when
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    ceil_divide,
    entry,
    load,
    load_some,
    multiply_add,
    share,
    splat,
    store,
    store_some,
)
from cnndsl_plugins.numba_backend.machine import LANES


def _copy_piece(p: Copy, source: Pointer, target: Pointer, length: Any) -> None:
    scale, shift = p.scale, p.shift
    whole = length // LANES * LANES
    for scaled in (False, True):

        def changed(value: Vector, at: int, scaled: bool = scaled) -> Vector:
            value = multiply_add(value, load(scale + at), load(shift + at)) if scaled else value
            return target.format.in_range(value)

        with when(scale != 0 if scaled else scale == 0):
            for vector in loop(length // LANES):
                at = vector * LANES
                store(target + at, changed(load(source + at), at))
            with when(whole < length):
                last = load_some(source + whole, length - whole)
                store_some(target + whole, length - whole, changed(last, whole))


def _define_copy(precision: Precision) -> None:
    """Either side may be float32 or narrow, so it is also what converts between them."""

    @traced
    def clear(p: Copy, start: int, length: int) -> None:
        for format in each_format(p, "out", precision.stored):
            for vector in loop(ceil_divide(length, LANES)):
                at = Pointer(start, format) + vector * LANES
                store_some(at, length - vector * LANES, splat(0))

    @traced
    def copy_piece(p: Copy, source: int, target: int, length: int) -> None:
        for reading in each_format(p, "source", precision.stored):
            for writing in each_format(p, "out", precision.stored):
                _copy_piece(p, Pointer(source, reading), Pointer(target, writing), length)

    def copy(p: Copy, task: int, tasks: int, images: int, _scratch: int) -> None:
        row_task, part = task // p.column_tasks, task % p.column_tasks
        row_tasks = tasks // p.column_tasks
        height, length, piece = p.lines, p.length, p.piece
        pieces = ceil_divide(length, piece)
        start = share(pieces, part, p.column_tasks) * piece
        end = min(share(pieces, part + 1, p.column_tasks) * piece, length)
        before, after = p.before if part == 0 else 0, p.after if part + 1 == p.column_tasks else 0
        lines = height * images if p.batched else height
        first = share(lines, row_task, row_tasks)
        image, line = first // height, first % height
        for _ in range(first, share(lines, row_task + 1, row_tasks)):
            target = p.target + image * p.target_image + line * p.target_line + p.before
            origin = entry(p.sources + line) if p.sources else line
            source = p.source + image * p.source_image + origin * p.source_line
            clear(p, target - before, before)
            at = start
            while at < end:
                if origin < 0:
                    clear(p, target + at, min(piece, end - at))
                else:
                    copy_piece(p, source + at, target + at, min(piece, end - at))
                at += piece
            clear(p, target + length, after)
            line += 1
            if line == height:
                image, line = image + 1, 0

    kernel(copy, precision.kernel("copy"))


@kernel
def copy_pixels(p: Copy, task: int, tasks: int, images: int, _scratch: int) -> None:
    """The same, for lines of at most a vector, with no scale or frame."""
    source_line, target_line, length = p.source_line, p.target_line, p.length
    for image in range(images):
        source, target = p.source + image * p.source_image, p.target + image * p.target_image
        for line in range(share(p.lines, task, tasks), share(p.lines, task + 1, tasks)):
            store_some(
                target + line * target_line, length, load_some(source + line * source_line, length)
            )


for _each in PRECISIONS.values():
    _define_copy(_each)
