"""Lower precision: these passes mark with an `ops.Round` each tensor that may be narrow."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Program, Tensor
from cnndsl.passes.batchnorm import fold_batchnorm
from cnndsl.passes.fixed import FixedValues
from cnndsl.passes.rewriting import Rule, rewrite

Rounder = Callable[[Tensor], Tensor]

FILTER_CODES = ops.Quantize(-128, 127)
LEAST_SCALE = 1e-15  # the product of two is still a normal float32
MOST_SCALE = 1e36  # every code still stands for a finite value

_SELECTIONS = (
    *(ops.Reshape, ops.Transpose, ops.Flatten, ops.Slice, ops.Concat, ops.Pad),
    *(ops.PixelShuffle, ops.ChannelShuffle, ops.MaxPool, ops.Max),
)


@dataclass(frozen=True)
class Grid:
    """The 256 values of an activation in uint8: `(code - zero) * scale`."""

    scale: float
    zero: int

    @classmethod
    def over(cls, low: float, high: float) -> "Grid":
        """Zero is always on it, since padding and relu must be exact."""
        low, high = min(low, 0), max(high, 0)
        scale = float(np.float32(max((high - low) / 255, LEAST_SCALE)))
        return cls(scale, round(-low / scale))

    @classmethod
    def if_valid(cls, scale: float, zero: float) -> "Grid | None":
        is_valid = LEAST_SCALE <= scale <= MOST_SCALE and zero in range(256)
        return cls(scale, int(zero)) if is_valid else None

    @classmethod
    def of(cls, rounded: Tensor, fixed: FixedValues) -> "Grid | None":
        """The one that a tensor is rounded to, if it is an activation in uint8."""
        if rounded.op != ops.Quantize() or not rounded.batched:
            return None
        numbers = [it for it in rounded.inputs[1:] if fixed.is_fixed(it) and prod(it.shape) == 1]
        return cls.if_valid(*(fixed.value(it).item() for it in numbers)) if numbers[1:] else None

    def __call__(self, x: Tensor) -> Tensor:
        return ops.Quantize()(x, ops.constant(self.scale), ops.constant(self.zero))


def is_product(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.PRODUCTS) and tensor.inputs[0].batched


def is_selection(tensor: Tensor) -> bool:
    """Whether it holds only values of its inputs, and zeros, so that rounding commutes with it."""
    resizes = isinstance(tensor.op, ops.Resize | ops.Interpolate) and tensor.op.mode == "nearest"
    return tensor.batched and (resizes or isinstance(tensor.op, _SELECTIONS))


def stored_narrow(program: Program, products: Iterable[Tensor]) -> set[Tensor]:
    """The activations to round for these products, as early as the result is the same.

    A residual add reads one of its addends from memory, so that is narrow too. Indices must
    stay exact, and so must all that they are made from.
    """
    stored, pending = set[Tensor](), [each.inputs[0] for each in products]
    while pending:
        if (tensor := pending.pop()) not in stored:
            stored.add(tensor)
            pending += tensor.inputs if is_selection(tensor) else ()
    sums = [each.inputs[0] if len(each.inputs) == 1 else each for each in stored]  # before any relu
    stored |= {
        each.inputs[1]
        for each in sums
        if each.op == ops.add
        and all(it.shape == each.shape and it not in stored for it in each.inputs)
    }
    indices = (each.inputs[0] for each in program.tensors if each.op.index_count(each))
    return stored.difference(ops.in_order(indices))


def selection_groups(stored: set[Tensor]) -> list[set[Tensor]]:
    """The tensors that should share a grid, so that a pool or a `concat` only copies codes."""
    import networkx

    graph = networkx.Graph((x, y) for y in stored if is_selection(y) for x in y.inputs)
    graph.add_nodes_from(stored)
    return list(networkx.connected_components(graph.subgraph(stored)))


def to_bfloat16(program: Program, fixed: FixedValues) -> Program:
    """Every product takes bfloat16 operands.

    In a training step nothing else does, so sums, statistics and master weights stay exact.
    """
    bfloat16 = ops.Bfloat16()
    if not program.updates:
        program = fold_batchnorm(program, fixed)
        stored = stored_narrow(program, filter(is_product, program.tensors)) - set(program.outputs)
        program = _rounded(program, dict.fromkeys(stored, bfloat16))

    def narrow_operands(tensor: Tensor) -> Tensor | None:
        if not is_product(tensor) or ops.operand_precision(tensor) == "bfloat16":
            return None
        return tensor.op(*(x if x.op == bfloat16 else bfloat16(x) for x in tensor.inputs))

    return rewrite(program, [Rule(ops.PRODUCTS, narrow_operands)])


def to_int8(
    program: Program, fixed: FixedValues, grids: Mapping[Tensor, Grid], scales: Mapping[str, Array]
) -> Program:
    """Round the activations in `grids`, and the filters that `scales` names, and fold batchnorm.

    A product of two rounded operands is an int8 one. The others stay float32.
    """
    if any(each.op == FILTER_CODES for each in program.tensors):
        return program

    def by(scale: Array) -> Rounder:
        return lambda filters: FILTER_CODES(filters, ops.constant(scale), ops.constant(0))

    def scaled_filters(tensor: Tensor) -> Tensor | None:
        """Folding changes a filter's scale, and leaves its codes as they are but for their sign."""
        rounded, factor = tensor.inputs
        if rounded.op != FILTER_CODES or not fixed.is_fixed(factor):
            return None
        filters, scale, _ = rounded.inputs
        folded = fixed.value(scale) * fixed.value(factor)
        size = np.abs(folded).clip(min=LEAST_SCALE)
        # Runtimes prefer positive scales, but the code -128 has no opposite.
        fits = (fixed.value(tensor) / size).max() < FILTER_CODES.high + 0.5
        return by(size if fits else np.copysign(size, folded))(filters * factor)

    rounders: dict[Tensor, Rounder] = dict(grids)
    rounders |= {each: grid for each in program.tensors if (grid := Grid.of(each, fixed))}
    for filters in (each.inputs[1] for each in program.tensors if is_product(each)):
        if isinstance(filters.op, ops.Weight) and filters.op.key in scales:
            rounders[filters] = by(scales[filters.op.key])
    folded = fold_batchnorm(_rounded(program, rounders), fixed)
    return rewrite(folded, [Rule(ops.multiply, scaled_filters)])


def _rounded(program: Program, rounders: Mapping[Tensor, Rounder]) -> Program:
    """Every op reads these tensors rounded, and what is selected from them too."""
    rounding, labels = dict(rounders), dict[Tensor, str]()
    exact: dict[Tensor, Tensor] = {}
    new: dict[Tensor, Tensor] = {}
    for old in program.tensors:
        given = {rounding.get(each) for each in old.inputs}
        inherits = is_selection(old) and len(given) == 1 and old not in program.outputs
        if inherits and (rounder := given.pop()):
            rounding.setdefault(old, rounder)
        exact[old] = Tensor(old.op, tuple(new[each] for each in old.inputs), old.shape, old.dtype)
        if old not in rounding:
            new[old] = exact[old]
        elif isinstance(old.op, ops.Quantize):  # a `quantize` layer, which takes fixed numbers
            x = old.inputs[0]
            new[old] = new[x] if rounding.get(x) == rounding[old] else rounding[old](new[x])
        else:
            new[old] = rounding[old](exact[old])
        if old in program.labels:
            labels[exact[old]] = program.labels[old]
            labels.setdefault(new[old], program.labels[old])
    inputs = [exact[each] for each in program.inputs]
    return Program(inputs, [new[each] for each in program.outputs], {}, labels)


def filter_scale(product: Tensor, filters: Array) -> Array:
    """A scale for each output channel, which gives its largest weight the code 127 or -127."""
    # A transposed convolution has its outputs along the second axis, which its groups share.
    axis = int(isinstance(product.op, ops.ConvTranspose) and len(filters) > product.op.groups)
    others = tuple(each for each in range(filters.ndim) if each != axis)
    return (np.abs(filters).max(others, keepdims=True) / 127).clip(min=LEAST_SCALE)
