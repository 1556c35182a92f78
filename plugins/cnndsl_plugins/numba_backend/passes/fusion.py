"""Fusion: what follows a convolution joins its epilogue, so that its output is written once."""

from collections import Counter
from dataclasses import replace
from math import inf
from operator import floordiv, mod

from cnndsl import ops
from cnndsl.ops import Op, Program, Sides, Tensor, Window
from cnndsl.passes import (
    FixedValues,
    Folding,
    Rule,
    Uses,
    as_affine,
    is_per_channel,
    multiply_add,
    rewrite,
)
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    HALVING,
    MOVEMENTS,
    OTHER_DTYPES_STAY,
    WHOLE_ACTIVATIONS,
    Convolution,
    Moved,
    Stored,
    Unpooled,
    over_lines,
    within,
)

MOST_MOVES = 32  # in one tensor; each tensor of a run holds a copy of them
# The pools that a convolution can do itself, by the number of axes.
EPILOGUE_POOLS: dict[int, list[Sides]] = {1: [(4,), (2,)], 2: [(2, 2)], 3: [(1, 2, 2)]}


def fuse(program: Program, fixed: FixedValues) -> Program:
    uses = Uses(_reads_of_values(program))
    program = rewrite(program, _Fusion(fixed, uses).rules, uses)
    return rewrite(program, [Rule(ops.where, _tested_before_the_clip)])


def _tested_before_the_clip(tensor: Tensor) -> Tensor | None:
    """A relu's gradient can test what the relu read, which batchnorm's gradient has at hand."""
    test, passed, otherwise = tensor.inputs
    if not isinstance(clip := test.op, ops.Clip) or clip.low or clip.high <= 0:
        return None
    if passed.op == ops.where:  # relu6 has a second test
        bound, value, zero = passed.inputs
        high = ops.constant(clip.high)
        is_bound = bound.op == ops.subtract and bound.inputs[0].op == high.op
        if is_bound and bound.inputs[1] is test and zero.op == otherwise.op == ops.constant(0).op:
            return within(*test.inputs, high, value)
    return ops.where(*test.inputs, passed, otherwise)


def _reads_of_values(program: Program) -> Counter[Tensor]:
    """The gradient of a fused pool needs only its argmax, so it does not count as a consumer.

    But a pool that stores a narrow result notes no argmax.
    """
    counts, pooled = program.consumer_counts(), set[Tensor]()
    pool, gradient = ops.MaxPool(HALVING), ops.MaxPoolGradient(HALVING)
    for tensor in program.tensors:
        if tensor.op == pool and not isinstance(tensor.inputs[0].op, Stored):
            pooled.add(tensor.inputs[0])
        elif tensor.op == gradient and tensor.inputs[0] in pooled:
            counts[tensor.inputs[0]] -= 1
    return counts


def _tiling_window(size: Sides) -> Window:
    return Window.over(size, size, size)


class _Fusion:
    """Each rule absorbs a tensor into the op before it, if nothing else reads that.

    When a convolution absorbs a pool, the map before the pool no longer exists. `_successors` leads
    the pool's gradient from that map to the convolution, which notes the argmax for it.
    """

    def __init__(self, fixed: FixedValues, uses: Uses) -> None:
        self._fixed, self._is_shared = fixed, uses.is_shared
        self._successors: dict[tuple[Op, tuple[Tensor, ...]], Tensor] = {}
        self.rules = (
            OTHER_DTYPES_STAY,
            Rule(MOVEMENTS, self._one_move),
            Rule((ops.subtract, multiply_add), self._shift_into_bias),
            Rule(ops.add, self._into_convolution),
            *Folding(fixed, uses).rules,  # for the runs that spelling out composites has made
            Rule(ops.add, self._into_multiply_add),
            Rule(WHOLE_ACTIVATIONS, self._activation_into_epilogue),
            Rule(ops.Clip, self._clip_into_epilogue),
            Rule(Stored, self._rounding_into_epilogue),
            Rule(ops.MaxPool, self._pool_into_epilogue),
            Rule(ops.MaxPoolGradient, self._unpool_by_argmax),
        )

    def _one_move(self, tensor: Tensor) -> Tensor:
        (x,) = tensor.inputs
        is_needed = x.batched and self._is_shared(x)
        if isinstance(x.op, Stored) and not is_needed:  # only float32 can be gathered
            return Stored(tensor.shape, x.op.storage)(tensor.op(*x.inputs))
        if isinstance(x.op, Moved) and not is_needed and len(x.op.moves) < MOST_MOVES:
            return Moved(tensor.shape, (*x.op.moves, tensor.op))(*x.inputs)
        return Moved(tensor.shape, (tensor.op,))(x)

    def _private(self, x: Tensor) -> Convolution | None:
        return x.op if isinstance(x.op, Convolution) and not self._is_shared(x) else None

    def _open(self, x: Tensor) -> Convolution | None:
        """The convolution that makes `x`, if it can still take a bias or an addend."""
        op = self._private(x)
        is_open = op and (op.low, op.high, op.pool, op.storage) == (-inf, inf, (), WIDE)
        return op if is_open else None

    def _shift_into_bias(self, tensor: Tensor) -> Tensor | None:
        affine = as_affine(tensor, self._fixed) if self._open(tensor.inputs[0]) else None
        if affine and affine.only_shifts:
            return self._added(affine.x, ops.constant(affine.shift))
        return None

    def _into_convolution(self, tensor: Tensor) -> Tensor | None:
        first, second = tensor.inputs
        return self._added(second, first) or self._added(first, second)

    def _added(self, x: Tensor, other: Tensor) -> Tensor | None:
        if not (convolution := self._open(x)):
            return None
        source, filters, bias, *addends = x.inputs
        is_bias = is_per_channel(other, x) and len(other.shape) <= len(x.shape)
        if is_bias and not convolution.activation:
            other = other if len(other.shape) <= 1 else ops.reshape(other, other.shape[-1:])
            is_zero = bias.op == ops.constant(0).op
            return convolution(source, filters, other if is_zero else bias + other, *addends)
        if other.shape == x.shape and not addends and not convolution.is_depthwise(filters.shape):
            return convolution(source, filters, bias, other)
        return None

    def _into_multiply_add(self, tensor: Tensor) -> Tensor | None:
        for x, other in (tensor.inputs[::-1], tensor.inputs):
            if x.op == ops.multiply and not self._is_shared(x) and x.shape == tensor.shape:
                return multiply_add(*x.inputs, other)
        return None

    def _activation_into_epilogue(self, tensor: Tensor) -> Tensor | None:
        """It may also go back over reshapes and transposes, as in a detector's head."""
        (moved,) = tensor.inputs
        moves = moved.op.moves if isinstance(moved.op, Moved) and not self._is_shared(moved) else ()
        is_reshaped = moves and all(isinstance(it, ops.Reshape | ops.Transpose) for it in moves)
        x = moved.inputs[0] if is_reshaped else moved
        if (made := self._open(x)) and not made.activation and len(x.inputs) == 3:
            activated = replace(made, activation=tensor.op)(*x.inputs)
            return moved.op(activated) if is_reshaped else activated
        return None

    def _clip_into_epilogue(self, tensor: Tensor) -> Tensor | None:
        """Clipping and max pooling commute, so they may come in either order."""
        clip, (x,) = tensor.op, tensor.inputs
        assert isinstance(clip, ops.Clip)
        if (made := self._private(x)) and (made.low, made.high, made.storage) == (-inf, inf, WIDE):
            return self._succeed(x, replace(made, low=clip.low, high=clip.high))
        return None

    def _rounding_into_epilogue(self, tensor: Tensor) -> Tensor | None:
        stored, (x,) = tensor.op, tensor.inputs
        assert isinstance(stored, Stored)
        if (made := self._private(x)) and made.storage == WIDE:
            return replace(made, storage=stored.storage)(*x.inputs)
        return None

    def _pool_into_epilogue(self, tensor: Tensor) -> Tensor | None:
        """Of a larger pool, the convolution does a part, and leaves a smaller map for the rest."""
        pool, (x,) = tensor.op, tensor.inputs
        assert isinstance(pool, ops.MaxPool)
        made, size = self._private(x), pool.window.size
        if not made or pool.window != _tiling_window(size) or max(made.window.dilation) > 1:
            return None
        _, filters, _, *addends = x.inputs
        part = next((it for it in EPILOGUE_POOLS[x.dims] if not any(map(mod, size, it))), None)
        if not part or made.pool or made.transposed or addends or made.is_depthwise(filters.shape):
            return None
        window, rest = _tiling_window(part), tuple(map(floordiv, size, part))
        dims = ops.MaxPool(window).shape(x.shape)
        pooled = self._succeed(x, replace(made, dims=dims, pool=over_lines(window).size))
        return pooled if part == size else ops.MaxPool(_tiling_window(rest))(pooled)

    def _succeed(self, x: Tensor, convolution: Convolution) -> Tensor:
        self._successors[x.op, x.inputs] = successor = convolution(*x.inputs)
        return successor

    def _unpool_by_argmax(self, tensor: Tensor) -> Tensor | None:
        x, grad = tensor.inputs
        pooled = x
        while successor := self._successors.get((pooled.op, pooled.inputs)):
            pooled = successor
        return None if pooled is x else Unpooled(tensor.shape)(pooled, grad)
