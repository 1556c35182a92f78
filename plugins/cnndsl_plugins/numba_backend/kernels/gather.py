"""Moves values by a table, a strip at a time."""

from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import Gather
from cnndsl_plugins.numba_backend.arguments.precisions import PRECISIONS, Precision
from cnndsl_plugins.numba_backend.kernels.elements import Format
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    Vector,
    choose,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    ceil_divide,
    entry,
    load_each,
    load_some,
    prefetch,
    share,
    store,
    store_some,
    transposed,
)
from cnndsl_plugins.numba_backend.machine import LANES

AHEAD = 4  # strips


def _define(precision: Precision) -> None:
    def put(target: Any, length: Any, place: Any, value: Vector) -> None:
        at: Any = Pointer(target + place, Format(precision.stored))
        with when((place >= 0) & (place + LANES <= length)):
            store(at, value)
        with when((place >= 0) & (place + LANES > length)):
            store_some(at, length - place, value)

    @traced
    def move_strip(p: Gather, source: int, target: int, strip: int) -> None:
        table, first, length = p.table + strip * LANES, entry(p.starts + strip), p.length
        places, width = p.places + first, entry(p.starts + strip + 1) - first
        with when(width == 1):
            total = Variable(-0.0)
            for part in loop(p.parts):
                total.value += load_each(source + part * p.part_step, table)
            put(target, length, entry(places), total.value)
        with when(width > 1):
            lines = [Variable(-0.0) for _ in range(LANES)]
            for part in loop(p.parts):
                for lane, line in enumerate(lines):
                    start = entry(table + lane)
                    at = source + part * p.part_step + start
                    line.value += load_some(at, choose(start < 0, 0, width))
            for column, vector in enumerate(transposed([line.value for line in lines])):
                with when(width > column):
                    put(target, length, entry(places + column), vector)

    @traced
    def fetch_strip(p: Gather, source: int, target: int, strip: int) -> None:
        """Its lines lie too far apart for the processor to foresee."""
        first, end = entry(p.starts + strip), entry(p.starts + strip + 1)
        with when(end - first > 1):
            for part in loop(p.parts):
                for lane in range(LANES):
                    start = source + part * p.part_step + entry(p.table + strip * LANES + lane)
                    prefetch(start + (end - first - 1), level=2)
        for column in loop(end - first):
            place = target + entry(p.places + first + column)
            prefetch(Pointer(place, Format(precision.stored)), level=2)

    def gather(p: Gather, task: int, tasks: int, images: int, _scratch: int) -> None:
        count = p.strips * images if p.batched else p.strips
        start, end = share(count, task, tasks), share(count, task + 1, tasks)
        for image in range(start // p.strips, ceil_divide(end, p.strips)):
            source, target = p.source + image * p.source_image, p.target + image * p.length
            done = image * p.strips
            for strip in range(max(start - done, 0), min(end - done, p.strips)):
                fetch_strip(p, source, target, min(strip + AHEAD, p.strips - 1))
                move_strip(p, source, target, strip)

    kernel(gather, precision.kernel("gather"))


for _each in PRECISIONS.values():
    if not _each.stored.is_integer:  # a narrow one is for filters that change
        _define(_each)
