"""Which kernels run each op: the first rule that fits, or else the op's own NumPy rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cnndsl import ops
from cnndsl.ops import Op, Tensor
from cnndsl.passes import Pattern, matches
from cnndsl_plugins.numba_backend.lowering import lookup, movement
from cnndsl_plugins.numba_backend.lowering.attention import lower_attention, lower_softmax
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.elementwise import is_elementwise
from cnndsl_plugins.numba_backend.lowering.fallback import lower_fallback
from cnndsl_plugins.numba_backend.lowering.formulas import (
    lower_stored,
    lower_together,
    reduced_axes,
)
from cnndsl_plugins.numba_backend.lowering.matmul import lower_matmul
from cnndsl_plugins.numba_backend.lowering.sliding import windows
from cnndsl_plugins.numba_backend.lowering.sliding.convolution import lower_convolution
from cnndsl_plugins.numba_backend.lowering.sliding.filter_gradient import lower_filter_gradient
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    Convolution,
    FilterGradient,
    Moved,
    Repeated,
    Stored,
    Unpooled,
    is_float32,
)


class Lowering(NamedTuple):
    pattern: Pattern
    lower: Callable[[Builder, Tensor, Any], None]
    when: Callable[[Tensor, Any], object] = lambda tensor, op: True


LOWERINGS = (
    Lowering(Op, lower_fallback, lambda tensor, _: not is_float32(tensor)),
    Lowering(Convolution, lower_convolution),
    Lowering(FilterGradient, lower_filter_gradient),
    Lowering(Stored, lower_stored),
    Lowering(Moved, movement.lower_moved),
    Lowering(Repeated, movement.lower_repeated, movement.repeats_whole_images),
    Lowering(
        Op,
        lambda builder, tensor, _: lower_together(builder, tensor),
        lambda tensor, _: is_elementwise(tensor) or reduced_axes(tensor),
    ),
    Lowering(
        ops.EmbeddingGradient,
        lookup.lower_embedding_gradient,
        lambda tensor, _: tensor.inputs[0].batched,
    ),
    Lowering(ops.MatMul, lower_matmul),
    Lowering(Op, lower_fallback, lambda tensor, _: not tensor.batched),
    Lowering((ops.Attention, ops.AttentionGradient), lower_attention),
    Lowering(ops.Softmax, lower_softmax),
    Lowering(ops.Embedding, lookup.lower_embedding),
    Lowering(ops.Concat, movement.lower_concat, movement.joins_natively),
    Lowering(ops.MaxPool, windows.lower_max_pool, windows.always_sees_a_pixel),
    Lowering(Unpooled, lambda builder, tensor, _: windows.lower_unpooled(builder, tensor)),
    Lowering(ops.MaxPoolGradient, windows.lower_max_pool_gradient),
    Lowering(ops.Resampling, windows.lower_resampling),
    Lowering(Op, lower_fallback),
)


def lower_op(builder: Builder, tensor: Tensor) -> None:
    op = tensor.op
    rule = next(each for each in LOWERINGS if matches(each.pattern, op) and each.when(tensor, op))
    rule.lower(builder, tensor, op)
