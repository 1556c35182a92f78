"""Kernels that move values: between layouts, and into and out of the caller's arrays."""

from cnndsl_plugins.numba_backend.arguments.images import Copy, Gather
from cnndsl_plugins.numba_backend.kernels.tracing import kernel, loop, traced, when
from cnndsl_plugins.numba_backend.kernels.vector import (
    ceil_divide,
    entry,
    load,
    load_each,
    load_some,
    multiply_add,
    share,
    splat,
    store,
    store_some,
)
from cnndsl_plugins.numba_backend.machine import LANES


@traced
def _clear(start: int, length: int) -> None:
    for vector in loop(ceil_divide(length, LANES)):
        store_some(start + vector * LANES, length - vector * LANES, splat(0))


@traced
def _copy_piece(p: Copy, source: int, target: int, length: int) -> None:
    scale, shift = p.scale, p.shift
    whole = length // LANES * LANES
    for scaled in (False, True):

        def changed(value: object, at: int, scaled: bool = scaled) -> object:
            return multiply_add(value, load(scale + at), load(shift + at)) if scaled else value

        with when(scale != 0 if scaled else scale == 0):
            for vector in loop(length // LANES):
                at = vector * LANES
                store(target + at, changed(load(source + at), at))
            with when(whole < length):
                last = load_some(source + whole, length - whole)
                store_some(target + whole, length - whole, changed(last, whole))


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


@kernel
def copy(p: Copy, task: int, tasks: int, images: int, _scratch: int) -> None:
    row_task, row_tasks, part = (
        task // p.column_tasks,
        tasks // p.column_tasks,
        task % p.column_tasks,
    )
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
        _clear(target - before, before)
        at = start
        while at < end:
            if origin < 0:
                _clear(target + at, min(piece, end - at))
            else:
                _copy_piece(p, source + at, target + at, min(piece, end - at))
            at += piece
        _clear(target + length, after)
        line += 1
        if line == height:
            image, line = image + 1, 0


@kernel
def gather(p: Gather, task: int, tasks: int, images: int, _scratch: int) -> None:
    vectors, length = ceil_divide(p.length, LANES), p.length
    count = vectors * images if p.batched else vectors
    start, end = share(count, task, tasks), share(count, task + 1, tasks)
    table, places, parts = p.table, p.places, p.parts
    for image in range(start // vectors, ceil_divide(end, vectors)):
        source, target = p.source + image * p.source_image, p.target + image * length
        for i in range(max(start - image * vectors, 0), min(end - image * vectors, vectors)):
            total = load_each(source, table + i * LANES)
            for part in range(1, parts):
                total = multiply_add(
                    load_each(source + part * p.part_step, table + i * LANES), splat(1), total
                )
            place = entry(places + i)
            if place + LANES <= length:
                store(target + place, total)
            else:
                store_some(target + place, length - place, total)
