"""How a batch is cut up. Small chunks stay in cache between layers; large ones reuse weights."""

from cnndsl import ops
from cnndsl.ops import Program
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, SHARED_CACHE
from cnndsl_plugins.numba_backend.passes.fused_ops import Fused, ImageCount

# The most images in a chunk, and how many threads take chunks of their own. With 1, all the
# threads work on each chunk together.
Batching = tuple[int, int]

_TREAT_IMAGES_APART = (
    ops.Silu,
    ops.Gelu,
    Fused,
    ops.Input,
    ops.Elementwise,
    ops.Clip,
    ops.Reduction,
    ops.Concat,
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
        wanted = min(max(self.weights / sum(sizes), 8), 32)
        # A lone large map, such as a stem's, is mostly made in strips, so the next largest counts.
        fitting = SHARED_CACHE // sorted(sizes)[-2:][0]
        self.chunk = _power_of_two(min(wanted, fitting // 2 + 1))

    def for_batch(self, images: int) -> Batching:
        if not self.is_divisible:
            batching = _power_of_two(images), 1
        elif self.weights < SHARED_CACHE and images >= self.threads * (
            2 if self.weights < CORE_CACHE else self.chunk
        ):
            batching = min(self.chunk, _power_of_two(-(-images // self.threads))), self.threads
        else:
            batching = min(self.chunk, _power_of_two(images)), 1
        return batching
