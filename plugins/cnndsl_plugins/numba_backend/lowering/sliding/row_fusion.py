"""Takes a few rows at a time through several layers, so that what lies between stays in cache.

A chain is a cheap convolution that makes a large map, the depthwise convolution or max pool that
reads it, and perhaps a 1x1 convolution after that: a MobileNet block, or a ResNet's stem. Each
strip is planned as a small image of its own, by the usual rules.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import BATCH, Input, Program, Slide, Tensor, Window
from cnndsl_plugins.numba_backend.arguments.schedule import FusedRows, Section
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.costs import SHALLOW
from cnndsl_plugins.numba_backend.lowering.sliding.windows import always_sees_a_pixel
from cnndsl_plugins.numba_backend.machine import CORE_CACHE
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution

MOST_IMAGES = 16  # each image's strips are planned apart, which would hold up a training batch
FEWEST_ROWS = 6  # for each thread, which computes the rows at its edge a second time


@dataclass(frozen=True)
class Chain:
    made: Tensor  # by the first convolution
    reading: list[Tensor]  # the sliding op, and all that follows

    @property
    def tensors(self) -> list[Tensor]:
        return [self.made, *self.reading]


def find_chains(program: Program, builder: Builder) -> list[Chain]:
    if builder.capacity > MOST_IMAGES:
        return []
    results, taken, chains = set(program.results), set[Tensor](), []

    def only_consumer(tensor: Tensor) -> Tensor | None:
        consumers = builder.facts.consumers(tensor)
        is_private = (
            len(consumers) == 1 and tensor not in results and consumers[0].inputs[0] is tensor
        )
        return consumers[0] if is_private and consumers[0] not in builder.facts.inlined else None

    def is_plain(tensor: Tensor) -> bool:
        op, is_fixed = tensor.op, builder.constants.is_fixed
        is_forward = isinstance(op, Convolution) and not op.transposed and not op.pool
        return is_forward and tensor.is_image and all(map(is_fixed, tensor.inputs[1:3]))

    def slides(tensor: Tensor | None) -> bool:
        if tensor and isinstance(tensor.op, ops.MaxPool):
            return always_sees_a_pixel(tensor, tensor.op)
        if tensor and is_plain(tensor):
            return tensor.inputs[1].shape[:2] == (tensor.inputs[0].channels, 1)
        return False

    for first in filter(is_plain, program.tensors):
        x, filters, _, *addends = first.inputs
        if first in taken or addends or not x.is_image or prod(filters.shape[1:]) > SHALLOW:
            continue
        # Narrow layers are so soon over that the waits between them count, even on small maps.
        least = CORE_CACHE // (2 if builder.storage(first).per_lane == 1 else 8)
        if View.of(first.shape).image < least or not (middle := only_consumer(first)):
            continue
        if not slides(middle) or middle.height < FEWEST_ROWS * builder.threads:
            continue
        reading, last = [middle], only_consumer(middle)
        # A 1x1 convolution that another sliding op reads does better at the start of a chain.
        is_pointwise = last and is_plain(last) and _window_of(last) == Window.over((1, 1), (1, 1))
        if last and is_pointwise and not slides(only_consumer(last)):
            reading.append(last)
        chain = Chain(first, reading)
        weights = sum(prod(each.inputs[1].shape) for each in chain.tensors if is_plain(each))
        if weights < CORE_CACHE // 2:
            chains.append(chain)
            taken.update(chain.tensors)
    return chains


def _window_of(tensor: Tensor) -> Window:
    assert isinstance(tensor.op, Convolution | ops.MaxPool)
    return tensor.op.window


def _rows_read(tensor: Tensor, rows: range) -> tuple[range, Slide]:
    """The input rows behind these output rows, and the slide that gives one from the other."""
    slide, height = _window_of(tensor).rows, tensor.inputs[0].height
    start = rows.start * slide.stride - slide.before
    stop = (rows.stop - 1) * slide.stride - slide.before + slide.extent
    inside = range(min(max(start, 0), height - 1), max(min(stop, height), 1))
    return inside, replace(slide, before=inside.start - start, after=stop - inside.stop, ceil=False)


def _rows_of(view: View, tensor: Tensor, rows: range, image: int = 0) -> View:
    address = view.address + image * view.image + rows.start * tensor.width * view.stride
    return replace(view, address=address, pixels=len(rows) * tensor.width)


def _strip_of(tensor: Tensor, rows: int) -> Tensor:
    return Input("strip", (BATCH, rows, *tensor.shape[2:]))()


class _Section:
    """One thread's strips, and the buffers that they all reuse."""

    def __init__(
        self,
        builder: Builder,
        chain: Chain,
        height: int,
        lower_op: Callable[[Builder, Tensor], None],
    ) -> None:
        self.builder, self.chain, self.height, self.lower_op = builder, chain, height, lower_op
        self.part = builder.for_one_thread()
        self.ends: list[int] = []  # how many steps there are up to the end of each image
        made, slide = chain.made, _window_of(chain.reading[0]).rows
        self.large = self.part.temporary(
            (BATCH, slide.transposed_output(height) + slide.before + slide.after, *made.shape[2:]),
            storage=builder.storage(made),
        )
        self.small = self.part.temporary(
            (BATCH, height, *chain.reading[0].shape[2:]), storage=builder.storage(chain.reading[0])
        )

    def add_rows(self, image: int, rows: range) -> None:
        made, reading = self.chain.made, self.chain.reading
        pieces, held = -(-len(rows) // self.height), range(0)
        for start, stop in pairwise(
            rows.start + len(rows) * piece // pieces for piece in range(pieces + 1)
        ):
            needed, _ = _rows_read(reading[0], range(start, stop))
            # The rows that this strip shares with the last move up, and are not made again.
            kept = max(held.stop - needed.start, 0)
            if kept and needed.start > held.start:
                source = _rows_of(self.large, made, range(len(held) - kept, len(held)))
                self.part.copy(source, self.large, lines=1, length=source.image)
            if fresh := range(needed.start + kept, needed.stop):
                target = _rows_of(self.large, made, range(kept, len(needed)))
                x = self._given(made.inputs[0], image, _rows_read(made, fresh)[0])
                self._lower([made], image, fresh, x, target)
            held = needed
            large = self._tensor(made, _rows_of(self.large, made, range(len(needed))))
            small = _rows_of(self.small, reading[0], range(stop - start))
            self._lower(reading, image, range(start, stop), large, small)

    def _tensor(self, like: Tensor, view: View) -> Tensor:
        tensor = _strip_of(like, view.pixels // like.width)
        self.part.placement.put(tensor, view)
        return tensor

    def _given(self, tensor: Tensor, image: int, rows: range) -> Tensor:
        """Some rows of a tensor from outside the chain."""
        if binding := self.builder.placement.binding(tensor):
            strip, view = _strip_of(tensor, len(rows)), _rows_of(binding.view, tensor, rows, image)
            self.part.placement.bind(strip, replace(binding, view=view))
            return strip
        view = self.builder.view(tensor, self.builder.storage(tensor))
        return self._tensor(tensor, _rows_of(view, tensor, rows, image))

    def _lower(
        self, tensors: list[Tensor], image: int, rows: range, x: Tensor, target: View
    ) -> None:
        """Each writes over `target`, but for the chain's last, which writes its real output."""
        for tensor in tensors:
            op, shape = tensor.op, (BATCH, len(rows), *tensor.shape[2:])
            if isinstance(op, Convolution | ops.MaxPool):
                op = replace(op, window=ops.Window(_rows_read(tensor, rows)[1], op.window.columns))
            if isinstance(op, Convolution):
                op = replace(op, dims=shape, size=(len(rows), tensor.width))
            others = [
                self._given(each, image, rows) if each.batched else each
                for each in tensor.inputs[1:]
            ]
            x = Tensor(op, (x, *others), shape)
            if tensor is self.chain.reading[-1]:
                target = _rows_of(self.builder.output(tensor, narrow=True), tensor, rows, image)
            self.part.placement.put(x, target)
            self.lower_op(self.part, x)


def lower_chain(
    builder: Builder, chain: Chain, lower_op: Callable[[Builder, Tensor], None]
) -> None:
    made, middle = chain.made, chain.reading[0]
    row_floats = View.of(made.shape).image // made.height * _window_of(middle).rows.stride
    room = CORE_CACHE // 4 * builder.storage(made).per_lane
    height = min(max(room // row_floats, 2), middle.height)
    sections = [_Section(builder, chain, height, lower_op) for _ in range(builder.threads)]
    for image in range(builder.capacity):
        for number, section in enumerate(sections):
            edges = [middle.height * each // builder.threads for each in (number, number + 1)]
            section.add_rows(image, range(*edges))
            section.ends.append(len(section.part.steps.records))
    records = [
        Section(
            steps=section.part.steps.records, ends=builder.constants.table(np.array(section.ends))
        )
        for section in sections
    ]
    titles = dict.fromkeys(
        each.title for each in sections[0].part.steps.infos if each.title != "copy"
    )
    macs = sum(each.op.macs(each) for each in chain.tensors)
    scratch = max(section.part.steps.scratch for section in sections)
    title = "row fusion: " + ", ".join(titles)
    builder.add("fused_rows", FusedRows(sections=records), builder.threads, title, macs, scratch)
