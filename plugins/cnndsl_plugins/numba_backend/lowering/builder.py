"""A Builder: what the lowering rules find tensors and add steps with."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from cnndsl.ops import Array, Shape, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Copy, Gather
from cnndsl_plugins.numba_backend.arguments.schedule import Step
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.layout import InputBinding, PaddedView, View, is_thin
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, LINE, whole_vectors
from cnndsl_plugins.numba_backend.memory import Lifetime
from cnndsl_plugins.numba_backend.passes.fused_ops import Moved
from cnndsl_plugins.numba_backend.runtime.linking import PLANNED, SPAN, addresses_in, buffer_of

# Cycles of work below which handing a step to other threads costs more than it saves.
WORTH_SHARING = 8_000


@dataclass(frozen=True)
class PlannedStep:
    step: Step
    title: str
    layers: str
    fused: tuple[str, ...]
    macs: int


class Builder:
    """`view` looks for a tensor in `deferred`, `views`, `inputs` and the store, in that order."""

    def __init__(self, constants: ConstantPool, capacity: int, threads: int) -> None:
        self.constants, self.capacity, self.threads = constants, capacity, threads

        # What is known of the Program.
        self.consumers: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.weight_floats = 0
        self.homes: dict[Tensor, tuple[Tensor, int]] = {}  # a concat, and the first channel in it
        self.label = ""  # the layers that are being planned, a line each

        # Where each tensor lies.
        self.deferred: dict[Tensor, Callable[[], None]] = {}  # makes a view when it is read
        self.views: dict[Tensor, View] = {}
        self.inputs: dict[Tensor, InputBinding] = {}  # still in the caller's array
        self.planar: dict[
            Tensor, PaddedView
        ] = {}  # channel by channel, which convolutions can read
        self.bordered: dict[
            Hashable, PaddedView
        ] = {}  # copies with a border, kept for other consumers
        self.argmax: dict[Tensor, int] = {}  # which corner won each pool, for its gradient

        # The result, for linking.
        self.steps: list[PlannedStep] = []
        self.scratch = 0  # floats for each thread
        self.sizes: list[int] = []  # of each buffer
        self.callers: dict[int, tuple[int, int]] = {}  # buffers that are the caller's arrays
        self.written_in_place: dict[int, int] = {}  # buffers that are weights
        self.callbacks: list[Any] = []  # ops that run in Python, and what they raise
        self.failures: list[BaseException] = []

    def for_one_thread(self) -> "Builder":
        """A plan for part of one image, whose buffers are this plan's."""
        part = Builder(self.constants, 1, 1)
        part.sizes, part.callbacks, part.failures = self.sizes, self.callbacks, self.failures
        return part

    def add(
        self,
        kernel: Any,
        arguments: Any,
        tasks: int,
        title: str = "",
        macs: int = 0,
        scratch: int = 0,
    ) -> None:
        layers, *fused = self.label.split("\n")
        step = Step(kernel=kernel, arguments=[arguments], tasks=tasks)
        self.steps.append(PlannedStep(step, title or kernel, layers, tuple(fused), macs))
        self.scratch = max(self.scratch, -(-scratch // LINE) * LINE)

    def tasks(self, cycles: float, most: int) -> int:
        """How many tasks to cut a step into. Spare ones let a thread that is ahead take more."""
        if self.threads == 1 or cycles < WORTH_SHARING:
            return 1
        each = min(max(int(cycles / self.threads / (6 * WORTH_SHARING)), 1), 4)
        return max(min(self.threads * each, most), 1)

    def images(self, view: View) -> int:
        return self.capacity if view.batched else 1

    def buffer(self, floats: int) -> int:
        self.sizes.append(floats)
        return PLANNED + (len(self.sizes) - 1) * SPAN

    def temporary(self, shape: Shape, dense: bool = False) -> View:
        """Any kernel can read a dense tensor, but only `copy` and `gather` can write one."""
        view = View.of(shape, dense=dense)
        return replace(view, address=self.buffer(self.images(view) * view.pixels * view.stride))

    def callers_array(self, shape: Shape) -> View:
        """The next of the arrays that the caller passes: the inputs, and then the outputs."""
        view = View.of(shape, self.buffer(0), dense=True)
        self.callers[len(self.sizes) - 1] = (len(self.callers), view.image)
        return view

    def output(self, tensor: Tensor) -> View:
        """Where a step should write `tensor`."""
        if tensor not in self.views and tensor in self.homes:
            whole, start = self.homes[tensor]
            self.views[tensor] = self.output(whole).channels_from(start, tensor.channels)
        elif tensor not in self.views:
            self.views[tensor] = self.temporary(tensor.shape)
        return self.views[tensor]

    def view(self, tensor: Tensor) -> View:
        """Where a step can read `tensor`."""
        if tensor in self.deferred:
            self.deferred.pop(tensor)()
        if tensor in self.views:
            return self.views[tensor]
        if tensor in self.inputs:
            self.views[tensor] = self.temporary(tensor.shape, is_thin(tensor))
            self.copy(self.inputs[tensor], self.views[tensor])
            return self.views[tensor]
        return View.of(tensor.shape, self.arranged(tensor, "as it is", lambda values: values))

    def arranged(self, tensor: Tensor, key: Hashable, arrange: Callable[[Array], Array]) -> int:
        """The address of `arrange(tensor)`, which may only move values and add zeros.

        Fixed values are arranged now. For those that change, it is their positions that are
        arranged, into the table of a step that gathers the values on each call.
        """
        constants = self.constants
        if constants.is_fixed(tensor):
            return constants.keep(
                (tensor, key), lambda: constants.pool.placed(arrange(constants.value(tensor)))
            )
        moved = tensor.op if isinstance(tensor.op, Moved) else None
        origin = tensor.inputs[0] if moved else tensor
        source = self.view(origin)
        positions = np.arange(1, source.channels + 1, dtype=np.int32).reshape(origin.shape)
        table = arrange(moved.evaluate(positions) if moved else positions) - 1
        target = self.buffer(whole_vectors(table.size))
        if table.size:  # a phase of a transposed convolution may have no taps
            self.gather(source.address, table, target)
        return target

    def gather(
        self,
        source: int,
        table: Array,
        target: int,
        source_image: int | None = None,
        parts: int = 1,
        part_step: int = 0,
    ) -> None:
        """target[i] = source[table[i]]: for each image, if there is a `source_image`."""
        vectors = np.pad(table.ravel(), (0, -table.size % LANES), constant_values=-1).reshape(
            -1, LANES
        )
        # In the order of the source, so that each of its cache lines is used up while it is near.
        order = (
            np.argsort(vectors.max(axis=1), kind="stable")
            if table.size > CORE_CACHE // 16
            else np.arange(len(vectors))
        )
        arguments = Gather(
            source=source,
            source_image=source_image or 0,
            table=self.constants.table(vectors[order]),
            places=self.constants.table(order * LANES),
            target=target,
            length=table.size,
            batched=source_image is not None,
            parts=parts,
            part_step=part_step,
        )
        count = len(vectors) * (1 if source_image is None else self.capacity)
        self.add("gather", arguments, self.tasks(count * LANES * parts, count))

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
        )
        if not frame and source.stride == target.stride == source.channels:
            run = next(
                size for size in range(min(source.pixels, 1024), 0, -1) if source.pixels % size == 0
            )
            length = run * source.channels
            frame = {
                "lines": source.pixels // run,
                "length": length,
                "source_line": length,
                "target_line": length,
            }
        arguments = replace(arguments, **frame)
        if binding.scale is not None and binding.shift is not None:
            arguments.scale = self.constants.floats(np.resize(binding.scale, arguments.length))
            arguments.shift = self.constants.floats(np.resize(binding.shift, arguments.length))
        lines = arguments.lines * self.images(target)
        is_short = target.batched and not (frame or arguments.scale) and source.channels <= LANES
        tasks = self.tasks(lines * (2 if is_short else 8 + 3 * arguments.length / LANES), lines)
        self.add("copy_pixels" if is_short else "copy", arguments, tasks, "copy")

    def per_channel(self, tensor: Tensor, channels: int) -> int:
        """The address of a bias, with a value for each channel."""
        if prod(tensor.shape) == channels:
            return self.view(tensor).address
        return self.arranged(
            tensor, channels, lambda value: np.resize(value, whole_vectors(channels))
        )

    def lifetimes(self) -> dict[int, Lifetime]:
        """The buffers that need memory of their own."""
        found: dict[int, Lifetime] = {}
        for index, planned in enumerate(self.steps):
            for buffer in map(buffer_of, addresses_in(planned.step)):
                if (
                    buffer is not None
                    and buffer not in self.callers
                    and buffer not in self.written_in_place
                ):
                    found.setdefault(
                        buffer, Lifetime(self.sizes[buffer], index, index)
                    ).last = index
        return found
