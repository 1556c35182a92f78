"""A Builder: what the lowering rules find tensors and add steps with."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from cnndsl.ops import FLOAT32, Array, Shape, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Copy, Gather
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.addresses import packed
from cnndsl_plugins.numba_backend.lowering.arena import Buffers
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool, encoded
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.gathering import in_strips
from cnndsl_plugins.numba_backend.lowering.layout import InputBinding, View, is_consecutive, is_thin
from cnndsl_plugins.numba_backend.lowering.placement import Placement
from cnndsl_plugins.numba_backend.lowering.steps import Steps
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import Moved
from cnndsl_plugins.numba_backend.plan import Fallback

# Cycles of work below which handing a step to other threads costs more than it saves.
WORTH_SHARING = 8_000
COPIED_VECTORS = 128  # a longer line is copied in pieces, which threads can share


class Builder:
    """Brings a tensor to the step that needs it, with a copy or a gather where it has to."""

    def __init__(
        self,
        facts: Facts,
        constants: ConstantPool,
        capacity: int,
        threads: int,
        buffers: Buffers | None = None,
    ) -> None:
        self.facts, self.constants = facts, constants
        self.capacity, self.threads = capacity, threads
        self.buffers, self.placement, self.steps = buffers or Buffers(), Placement(), Steps()

    def for_one_thread(self) -> "Builder":
        """A builder for part of one image, whose buffers are this one's."""
        facts = Facts(inlined=self.facts.inlined, rounds=self.facts.rounds)
        return Builder(facts, self.constants, 1, 1, self.buffers)

    def add(
        self,
        kernel: str | Fallback,
        arguments: Any,
        tasks: int,
        title: str = "",
        macs: int = 0,
        scratch: int = 0,
    ) -> None:
        self.steps.add(kernel, arguments, tasks, title or str(kernel), macs, scratch)

    def tasks(self, cycles: float, most: int) -> int:
        """How many tasks to cut a step into. Spare ones let a thread that is ahead take more."""
        if self.threads == 1 or cycles < WORTH_SHARING:
            return 1
        each = min(max(int(cycles / self.threads / (6 * WORTH_SHARING)), 1), 4)
        return max(min(self.threads * each, most), 1)

    def is_large(self, cells: int) -> bool:
        """Whether a step finds so much outside its cores' caches, and should fetch ahead."""
        return cells > self.threads * CORE_CACHE

    def images(self, view: View) -> int:
        return self.capacity if view.batched else 1

    def buffer(self, values: int, storage: Storage = WIDE) -> int:
        return packed(self.buffers.new(-(-values // storage.per_lane)), storage.per_lane)

    def temporary(
        self, shape: Shape, dense: bool = False, dtype: np.dtype = FLOAT32, storage: Storage = WIDE
    ) -> View:
        """Any kernel can read a dense tensor, but only `copy` and `gather` can write one."""
        view = View.of(shape, dense=dense)
        values = self.images(view) * view.pixels * view.stride
        address = self.buffer(-(-values * dtype.itemsize // 4), storage)
        return replace(view, address=address, storage=storage)

    def storage(self, tensor: Tensor) -> Storage:
        """The narrowest that holds its values."""
        placed = self.placement.binding(tensor) or self.placement.get(tensor)
        return self.facts.storages.get(tensor, placed.storage if placed else WIDE)

    def output(self, tensor: Tensor, narrow: bool = False) -> View:
        """Where a step should write `tensor`: as float32, unless it can write a `narrow` one."""
        if view := self.placement.get(tensor):
            return view
        storage = self.storage(tensor) if narrow else WIDE
        whole, start = self.facts.concat_slices.get(tensor, (None, 0))
        if whole and self.storage(whole) == storage:
            view = self.output(whole, narrow=True).channels_from(start, tensor.channels)
        view = view or self.temporary(tensor.shape, dtype=tensor.dtype, storage=storage)
        return self.placement.put(tensor, view)

    def found(self, tensor: Tensor) -> View:
        """Where a step can read `tensor`, in whichever storage it lies."""
        if view := self.placement.demand(tensor):
            return view
        if binding := self.placement.binding(tensor):
            view = self.temporary(tensor.shape, is_thin(tensor), storage=binding.storage)
            self.copy(binding, view)
            return self.placement.put(tensor, view)
        return View.of(tensor.shape, self.arranged(tensor, "as it is", lambda values: values))

    def view(self, tensor: Tensor, storage: Storage = WIDE) -> View:
        """Where a step can read `tensor` in this storage."""
        view, converted = self.found(tensor), self.placement.converted
        if view.storage == storage:
            return view
        if (tensor, storage) not in converted:
            is_dense = view.stride == view.channels
            converted[tensor, storage] = self.temporary(tensor.shape, is_dense, storage=storage)
            self.copy(view, converted[tensor, storage])
        return converted[tensor, storage]

    def arranged(
        self,
        tensor: Tensor,
        key: Hashable,
        arrange: Callable[[Array], Array],
        storage: Storage = WIDE,
    ) -> int:
        """The address of `arrange(tensor)`, which may only move values and add zeros.

        Fixed values are arranged now. For those that change, it is their positions that are
        arranged, into the table of a step that gathers the values on each call.
        """
        constants = self.constants
        if constants.is_fixed(tensor):
            return constants.keep(
                (tensor, key, storage.element),
                lambda: constants.pool.placed(
                    arrange(encoded(constants.value(tensor), storage.element))
                ),
            )
        moved = tensor.op if isinstance(tensor.op, Moved) else None
        origin = tensor.inputs[0] if moved else tensor
        source = self.view(origin)
        positions = np.arange(1, source.channels + 1, dtype=np.int32).reshape(origin.shape)
        if order := self.facts.packed.get(origin):
            positions = order.unpack(positions)
        table = arrange(moved.evaluate(positions) if moved else positions) - 1
        if order and storage == WIDE and is_consecutive(table):
            return source.address
        target = self.buffer(-(-whole_vectors(table.size) // storage.per_lane))
        if table.size:  # a phase of a transposed convolution may have no taps
            self.gather(source.address, table, packed(target, storage.per_lane), storage=storage)
        return target

    def gather(
        self,
        source: int,
        table: Array,
        target: int,
        source_image: int | None = None,
        parts: int = 1,
        part_step: int = 0,
        storage: Storage = WIDE,
    ) -> None:
        """target[i] = source[table[i]]: for each image, if there is a `source_image`."""
        strips = in_strips(table)
        arguments = Gather(
            source=source,
            source_image=source_image or 0,
            table=self.constants.table(strips.table),
            starts=self.constants.table(strips.starts),
            places=self.constants.table(strips.places),
            strips=len(strips.table),
            target=target,
            length=table.size,
            batched=source_image is not None,
            parts=parts,
            part_step=part_step,
        )
        images = 1 if source_image is None else self.capacity
        tasks = self.tasks(images * table.size * parts / 2, images * arguments.strips)
        self.add(storage.kernels.kernel("gather"), arguments, tasks, "gather")

    def copy(self, origin: View | InputBinding, target: View, **frame: int) -> None:
        """Copy pixel by pixel, or in the longer lines and with the border that `frame` gives."""
        binding = origin if isinstance(origin, InputBinding) else InputBinding(origin)
        source = binding.view
        arguments = Copy(
            source=source.address,
            source_line=source.stride,
            source_image=source.image,
            target=target.address,
            target_line=target.stride,
            target_image=target.image,
            lines=source.pixels,
            length=source.channels,
            batched=target.batched,
            **source.storage.fields("source"),
            **target.storage.fields("out"),
        )
        if not frame and source.stride == target.stride == source.channels:
            frame = {"lines": 1, "length": source.pixels * source.channels}
        arguments = replace(arguments, **frame)
        piece = LANES * source.stride * -(-COPIED_VECTORS // source.stride)
        arguments.piece = min(arguments.length, piece)
        if binding.scale is not None and binding.shift is not None:
            arguments.scale = self.constants.floats(np.resize(binding.scale, arguments.piece))
            arguments.shift = self.constants.floats(np.resize(binding.shift, arguments.piece))
        lines = arguments.lines * self.images(target)
        narrow = source.storage if target.storage == WIDE else target.storage
        assert source.storage.precision in ("float32", narrow.precision)
        is_plain = narrow == WIDE and not (frame or arguments.scale)
        is_short = target.batched and is_plain and source.channels <= LANES
        pieces = -(-arguments.length // arguments.piece)
        cycles = lines * (2 if is_short else 8 + 3 * arguments.length / LANES)
        tasks = self.tasks(cycles, max(lines, pieces))
        arguments.column_tasks = tasks if pieces > lines else 1
        kernel = "copy_pixels" if is_short else narrow.kernels.kernel("copy")
        self.add(kernel, arguments, tasks, "copy")

    def per_channel(self, tensor: Tensor, channels: int) -> int:
        """The address of a bias, with a value for each channel."""
        if prod(tensor.shape) == channels:
            return self.view(tensor).address
        return self.arranged(
            tensor, channels, lambda value: np.resize(value, whole_vectors(channels))
        )
