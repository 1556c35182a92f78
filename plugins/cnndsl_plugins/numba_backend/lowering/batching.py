"""How a batch is cut up. Small chunks stay in cache between layers; large ones reuse weights."""

from typing import NamedTuple

from cnndsl import ops
from cnndsl.ops import Program
from cnndsl.passes import MultiplyAdd
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, SHARED_CACHE
from cnndsl_plugins.numba_backend.passes.fused_ops import Fused, ImageCount, Stored

WORTH_A_THREAD = 100_000  # cycles in one call; a thread with less costs more to wake than it saves


class Batching(NamedTuple):
    capacity: int  # the most images in a chunk
    threads: int  # that work on each chunk together
    copies: int = 1  # threads that take chunks of their own


_TREAT_IMAGES_APART = (
    ops.Silu,
    ops.Gelu,
    ops.HardSwish,
    ops.LeakyRelu,
    ops.Mish,
    MultiplyAdd,
    ops.Cast,
    Fused,
    ops.Input,
    ops.Elementwise,
    ops.Clip,
    ops.Reduction,
    ops.Concat,
    ops.MatMul,
    ops.Attention,
    ops.Softmax,
    ops.Embedding,
    ops.MaxPool,
    ops.MaxPoolGradient,
    ops.Resampling,
)


def _power_of_two(count: float) -> int:
    """Plans are made for these sizes only, so that there are few of them."""
    return 1 << (max(int(count), 1) - 1).bit_length()


class BatchingRule:
    def __init__(self, program: Program, threads: int) -> None:
        self.threads = threads
        batched = [each for each in program.tensors if each.batched]
        self.is_divisible = (
            not program.updates
            and all(each.batched for each in program.outputs)
            # A chunk must start on a whole cell of the caller's arrays.
            and all(each.dtype.itemsize % 4 == 0 for each in (*program.inputs, *program.outputs))
            and all(
                isinstance(each.op, _TREAT_IMAGES_APART)
                if each.batched
                else not isinstance(each.op, ImageCount)
                and not any(source.batched for source in each.inputs)
                for each in program.tensors
            )
        )
        sizes = [View.of(each.shape).image for each in batched if each.inputs] or [1]
        self.weights = program.weight_count
        # Narrow weights are quicker to fetch, and narrow layers too soon over to share well.
        is_narrow = any(isinstance(each.op, Stored) for each in batched)
        self.most_unshared = SHARED_CACHE * (4 if is_narrow else 1)
        self.cycles = (sum(each.op.macs(each) for each in program.tensors) / 2 + sum(sizes)) / LANES
        wanted = min(max(self.weights / sum(sizes), 8), 32)
        # A lone large map, such as a stem's, is mostly made in strips, so the next largest counts.
        fitting = SHARED_CACHE // sorted(sizes)[-2:][0]
        self.chunk = _power_of_two(min(wanted, fitting // 2 + 1))

    def for_batch(self, images: int) -> Batching:
        worth_waking = _power_of_two((images * self.cycles + self.weights) / WORTH_A_THREAD)
        threads = min(self.threads, max(worth_waking, 2))
        if not self.is_divisible:
            return Batching(_power_of_two(images), threads)
        fewest = 2 if self.weights < CORE_CACHE else self.chunk  # images for each thread
        if self.weights < self.most_unshared and images >= threads * fewest:
            return Batching(min(self.chunk, _power_of_two(-(-images // threads))), 1, threads)
        return Batching(min(self.chunk, _power_of_two(images)), threads)
