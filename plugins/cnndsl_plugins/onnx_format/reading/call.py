"""One ONNX node, as the function that translates it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from cnndsl import limits
from cnndsl.importing import (
    Order,
    Stage,
    Stages,
    Value,
    channels_first,
    inverse,
    permuted,
    unchanged,
)
from cnndsl.ops import Array, Shape, Sides, show_shape


class Unsupported(Exception):
    """Why a node cannot be imported."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


@dataclass(frozen=True)
class Context:
    """What holds for the whole graph."""

    stages: Stages
    opset: int
    fixed_batch: int | None
    # The ranks at which a tensor is taken for a feature map: an image's, and those of the inputs.
    map_ranks: frozenset[int]
    # The constants that change with a dynamic batch, as they are for one more sample.
    with_larger_batch: dict[str, Array]
    only_gathered: set[str]  # the tensors that nothing but a Gather picks from
    # Those of them that ONNX has as one row for the whole batch. Their values keep their shape.
    unravelled: set[str] = field(default_factory=set)

    @property
    def batch(self) -> int:
        return self.fixed_batch or 1

    def usual_order(self, rank: int) -> Order:
        return channels_first(rank) if rank in self.map_ranks else unchanged(rank)


@dataclass
class Call:
    node: NodeProto
    inputs: Sequence[Value | Array | None]
    context: Context
    is_last: bool  # only activations, which take any shape, lie between it and the outputs

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {each.name: helper.get_attribute_value(each) for each in self.node.attribute}
        return {key: v.decode() if isinstance(v, bytes) else v for key, v in values.items()}

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def sides(self, name: str, default: int = 1) -> Sides:
        """An attribute with a number for each spatial axis."""
        dims = self.x.rank - 2
        sides = tuple(self.get(name) or (default,) * dims)
        require(len(sides) == dims, f"its `{name}` is not {dims}-D, as its input is")
        require(
            default <= min(sides) <= max(sides) <= self.longest, f"its `{name}` is out of range"
        )
        return sides

    @property
    def longest(self) -> int:
        """The limit on a spatial size."""
        return limits.LENGTH if self.x.rank == 3 else limits.SIDE

    def given(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    @property
    def x(self) -> Value:
        """The first input."""
        first = self.inputs[0]
        if not isinstance(first, Value):
            raise Unsupported("its first input is a constant")
        return first

    def feature_map(self) -> Stage:
        """The first input, whose channels ONNX has first."""
        self.require_spatial()
        return self.x.in_order(channels_first(self.x.rank))

    def require_spatial(self) -> None:
        rank = self.x.rank
        require(3 <= rank <= 5, f"its input has {rank} axes, and signals to volumes have 3 to 5")

    def is_map(self, x: Value) -> bool:
        return x.rank in self.context.map_ranks

    def add(self, kind: str, /, *inputs: Stage, **arguments: Any) -> Stage:
        return self.context.stages.add(kind, *inputs, **arguments)

    def _fixed(self, index: int) -> Array:
        found = self.inputs[index]
        if not isinstance(found, np.ndarray):
            raise Unsupported(f"its input {index + 1} must be a constant")
        require(found.dtype.kind not in "cOSU", f"its input {index + 1} does not hold real numbers")
        return found

    def constant(self, index: int) -> Array:
        found = self._fixed(index)
        varies = self.node.input[index] in self.context.with_larger_batch
        require(not varies, f"its input {index + 1} depends on the batch size")
        return found

    def floats(self, index: int) -> Array:
        return self.constant(index).astype(np.float32, copy=False)

    def option(self, name: str, index: int, default: Any = None) -> Any:
        """What was an attribute in early opsets and is an input in later ones."""
        return self.constant(index).tolist() if self.given(index) else self.get(name, default)

    def sizes(self, index: int) -> list[int]:
        """A shape, whose first size alone may follow the batch."""
        sizes = self._fixed(index).tolist()
        other = self.context.with_larger_batch.get(self.node.input[index])
        require(other is None or other.tolist()[1:] == sizes[1:], MIXES_SAMPLES)
        return [int(size) for size in sizes]

    def axis(self, axis: int, rank: int | None = None) -> int:
        """An ONNX axis counted from the front. It may not be the batch."""
        rank = rank or self.x.rank
        require(-rank <= axis < rank, f"its input has no axis {axis}")
        require(axis % rank, MIXES_SAMPLES)
        return axis % rank

    def stage_axes(self, axes: Sequence[int], x: Value | None = None) -> int | list[int]:
        """ONNX axes as the `axis` argument of a layer."""
        x = x or self.x
        found = sorted({x.order[self.axis(axis, x.rank)] - 1 for axis in axes})
        if len(found) != 1:
            return found
        return -1 if found[0] == x.rank - 2 else found[0]

    def apply(self, kind: str, x: Value | None = None, /, **arguments: Any) -> Value:
        """A layer that leaves the axes in their order."""
        x = x or self.x
        return Value(self.add(kind, x.stage, **arguments), x.order)

    def reshape(self, x: Value, sizes: Shape) -> Value:
        """`sizes` leaves out the batch."""
        require(sizes or self.is_last, "it leaves no axis but the batch")
        sizes = sizes or (1,)  # one score for each sample, as `squeeze` leaves it
        if sizes == x.sizes:
            return x
        if _lists_pixels(x, sizes):
            rows = Value.of(x.stage).reshaped(sizes[::-1])
            return Value(rows.stage, channels_first(3), x.reshaped_from or x)
        y, order = x.reshaped(tuple(sizes)), self.context.usual_order(len(sizes) + 1)
        return Value(y.in_order(order), order, y.reshaped_from)

    def stretch(self, x: Value, shape: Shape) -> Value:
        """Broadcast to `shape`, which includes the batch."""
        require(len(shape) == x.rank and shape[0] == self.context.batch, MIXES_SAMPLES)
        if shape[1:] == x.sizes:
            return x
        return self.apply("stretch", x, shape=list(permuted(shape, inverse(x.order))[1:]))

    def aligned(self, values: Array, x: Value) -> Array:
        """A constant that is broadcast against `x`, with the axes of x's stage."""
        shape = (1,) * (x.rank - values.ndim) + values.shape
        require(len(shape) == x.rank, "a constant has more axes than the input")
        require(shape[0] == 1, "a constant differs between the samples of a batch")
        fits = all(size in (1, full) for size, full in zip(shape[1:], x.sizes, strict=True))
        require(fits, f"a constant of {show_shape(values.shape)} does not stretch to the input")
        return np.asarray(values.reshape(shape).transpose(inverse(x.order))[0])


def _lists_pixels(x: Value, sizes: Shape) -> bool:
    """Whether a map's pixels go into one row for each channel, which needs no transpose."""
    is_map = x.rank > 3 and x.order == channels_first(x.rank)
    return is_map and len(sizes) == 2 and sizes[0] == x.sizes[0] and min(sizes) > 1


MIXES_SAMPLES = "it works across the samples of a batch"

Translator = Callable[[Call], Value | list[Value]]
