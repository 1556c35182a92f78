"""Writes chains of elementwise ops as instructions for the formula kernel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Shape, Tensor
from cnndsl_plugins.numba_backend.arguments.compiled_formulas import CompiledFormula
from cnndsl_plugins.numba_backend.arguments.formulas import Action, Formula, Instruction, Operand
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.addresses import Region, region_of, start_of
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.compiled_formulas import find_compiled
from cnndsl_plugins.numba_backend.lowering.elementwise import Outside, action_for
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.movement import gather_into
from cnndsl_plugins.numba_backend.machine import LANES, vectors_in

AHEAD = 64  # vectors, that a compiled formula fetches
REGISTER = 768  # floats; a dozen fit the nearest cache


class Assembler:
    """Writes one Formula, whose every block covers part of `space`."""

    def __init__(self, builder: Builder, space: View) -> None:
        self.builder, self.space = builder, space
        self.vectors = vectors_in(space.channels)
        self.block_vectors = min(self.vectors, REGISTER // LANES)
        self.rows = builder.images(space) * space.pixels
        self.block_rows = min(REGISTER // LANES // self.block_vectors, self.rows)
        self.instructions: list[Instruction] = []
        self.registers = 0
        self.free: list[Operand] = []

    def emit(self, action: int, *operands: Operand, once: bool = False) -> Operand:
        padded = [*operands, *[Operand()] * (4 - len(operands)), Operand(local=1)]
        self.instructions.append(Instruction(action=action, operands=padded, once=once))
        return operands[0]

    def register(self, reusable: bool = True) -> Operand:
        if reusable and self.free:
            return self.free.pop()
        self.registers += 1
        return Operand(register=(self.registers - 1) * REGISTER, local=1, step=LANES)

    def in_memory(self, view: View) -> Operand:
        return Operand(address=view.address, stride=view.stride, moving=1, step=LANES)

    def is_contiguous(self, view: View) -> bool:
        """Whether a block of it is one stretch of memory, which instructions can use in place."""
        return self.block_rows == 1 or view.stride == self.vectors * LANES

    def read(self, view: View) -> Operand:
        """A view with a row for each row of the space."""
        if view.storage != WIDE:
            return self.convert("widen", view, self.register(reusable=False), self.in_memory(view))
        if self.is_contiguous(view):
            return self.in_memory(view)
        return self.emit(Action.LOAD, self.register(reusable=False), self.in_memory(view))

    def convert(self, routine: str, narrow: View, target: Operand, source: Operand) -> Operand:
        self.emit(Action.CONVERT, target, source)
        instruction, storage = self.instructions[-1], narrow.storage
        instruction.convert, instruction.x_zero = storage.kernels.kernel(routine), storage.zero
        instruction.x_factor = storage.scale if routine == "widen" else 1 / storage.scale
        return target

    def number(self, value: float) -> Operand:
        return Operand(address=self.builder.constants.floats(np.full(LANES, value)))

    def operand(self, tensor: Tensor, shape: Shape) -> Operand:
        """A tensor that is in memory, broadcast to `shape`."""
        builder, space = self.builder, self.space
        # A batch counts as -1 in these products, so 1 means one number for all the images.
        if prod(tensor.shape) == 1 and builder.constants.is_fixed(tensor):
            return self.number(builder.constants.value(tensor).item())
        is_whole = prod(tensor.shape) == prod(shape)
        view = builder.found(tensor) if is_whole else builder.view(tensor)
        if prod(tensor.shape) == 1:
            one_vector = replace(self.register(reusable=False), step=0)
            return self.emit(
                Action.LOAD_SCALARS, one_vector, Operand(address=view.address), once=True
            )
        if is_whole:  # a value for each value
            return self.read(view if view.batched else replace(view, stride=space.stride))
        is_per_channel = not view.batched and view.channels == tensor.channels == space.channels
        if space.batched and is_per_channel:
            channels = self.in_memory(replace(view, stride=0))
            if self.block_rows == 1:
                return channels
            return self.emit(Action.LOAD, self.register(reusable=False), channels, once=True)
        if view.batched and view.pixels in (1, space.pixels):
            # A value for each pixel, each image, or each channel of each image.
            whole = view.channels == space.channels
            source = replace(self.in_memory(view), repeat=space.pixels // view.pixels, moving=whole)
            return self.emit(
                Action.LOAD if whole else Action.LOAD_SCALARS, self.register(reusable=False), source
            )
        spread = builder.temporary(shape)  # any other broadcast is written out first
        sizes = tuple(abs(size) for size in shape)
        offsets = np.broadcast_to(view.offsets(tensor.shape), sizes)
        gather_into(builder, view.address, view.image, offsets, spread)
        return self.read(spread if spread.batched else replace(spread, stride=space.stride))

    def compute(self, *wanted: Tensor, written: Sequence[Tensor] = ()) -> list[Operand]:
        """Emit the code for the `wanted` operands, and for the tensors that are `written` out."""
        results = [*written, *wanted]
        outside = Outside(self.builder.facts.inlined, written)
        order = ops.in_order(results, stop=outside)
        consumers = Counter(results) + Counter(
            each for tensor in order if tensor not in outside for each in tensor.inputs
        )
        operands: dict[Tensor, Operand] = {}
        outs = {each: as_rows(self.builder.output(each)) for each in written}
        for tensor in order:
            if tensor in outside:
                operands[tensor] = self.operand(tensor, results[0].shape)
                continue
            op, sources = tensor.op, [operands[each] for each in tensor.inputs]
            for each in tensor.inputs:
                consumers[each] -= 1
                if not consumers[each] and each not in outside:
                    self.free.append(operands[each])
            if isinstance(op, ops.Clip):
                sources += [self.number(op.low), self.number(op.high)]
            elif isinstance(op, ops.LeakyRelu):
                sources.append(self.number(op.slope))
            action = action_for(op)
            assert action is not None
            is_direct = tensor in written[-1:] and self.is_contiguous(outs[tensor])
            target = self.in_memory(outs.pop(tensor)) if is_direct else self.register()
            operands[tensor] = self.emit(action, target, *sources)
        # Only now, since an update may be written over a weight that a later one has read.
        for tensor, out in outs.items():
            self.emit(Action.STORE, self.in_memory(out), operands[tensor])
        return [operands[each] for each in wanted]

    def read_like(self, result: Operand) -> list[Region]:
        """The other regions of which each value is read only where `result` has its own."""
        is_alike: dict[Region, bool] = {}
        for operand in (each for step in self.instructions for each in step.operands):
            region = region_of(operand.address)
            is_same = operand == replace(result, address=start_of(*region))
            is_alike[region] = is_same and is_alike.get(region, True)
        return [each for each, it in is_alike.items() if it and each != region_of(result.address)]

    def _fetch_ahead(self) -> None:
        """Instructions share out the fetching of the next block, so that memory is never idle."""
        working = [each for each in self.instructions if each.action < Action.LOAD]
        operands = (operand for each in working for operand in each.operands)
        streams = list({each.address: each for each in operands if each.stride}.values())
        shares = min(max(len(working) // max(len(streams), 1), 1), LANES)
        block = self.block_rows * self.block_vectors * LANES
        for each, (part, stream) in zip(working, product(range(shares), streams), strict=False):
            start = block + block * part // shares
            each.operands[-1] = replace(stream, register=start, step=-(-LANES // shares))

    def cycles(self) -> float:
        return self.rows * self.vectors * (4 + 2 * len(self.instructions))

    def finish(
        self, title: str, groups: int = 0, per_image: bool = False, largest: bool = False
    ) -> None:
        """Without `groups`, the rows are shared out as suits the threads."""
        most = groups * (self.builder.capacity if per_image else 1) or self.rows
        tasks = self.builder.tasks(self.cycles(), most)
        if not (per_image or largest) and (found := find_compiled(self.instructions)):
            compiled = CompiledFormula(
                operands=found[1],
                pixels=self.space.pixels,
                vectors=self.vectors,
                batched=self.space.batched,
                groups=groups or tasks,
                ahead=max(AHEAD // self.vectors, 4),
            )
            return self.builder.add(found[0], compiled, tasks, title)
        self._fetch_ahead()
        arguments = Formula(
            instructions=self.instructions,
            length=len(self.instructions),
            pixels=self.space.pixels,
            channels=self.space.channels,
            batched=self.space.batched,
            block_rows=self.block_rows,
            block_vectors=self.block_vectors,
            per_image=per_image,
            groups=groups or tasks,
            largest=largest,
        )
        return self.builder.add(
            "formula", arguments, tasks, title, scratch=self.registers * REGISTER
        )


def as_rows(view: View) -> View:
    """A tensor with no batch is seen as a column of vectors, which threads can share."""
    rows = View(view.address, vectors_in(view.channels), LANES, LANES, batched=False)
    return view if view.batched else rows
