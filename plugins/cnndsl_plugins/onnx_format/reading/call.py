"""One ONNX node, as the function that translates it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from cnndsl import limits
from cnndsl.importing import Stage, Stages, Unsupported, require
from cnndsl.importing.operators.arithmetic import Constant
from cnndsl.importing.operators.views import View, channels_last
from cnndsl.ops import Array, Shape, Sides

MIXES_SAMPLES = "it works across the samples of a batch"


@dataclass(frozen=True)
class Context:
    """What holds for the whole graph."""

    stages: Stages
    opset: int
    fixed_batch: int | None
    # The constants that change with a dynamic batch, as they are for one more sample.
    with_larger_batch: dict[str, Array]
    only_gathered: set[str]  # the tensors that nothing but a Gather picks from
    # Those of them that ONNX has as one row for the whole batch. Their values keep their shape.
    unravelled: set[str] = field(default_factory=set)

    @property
    def batch(self) -> int:
        return self.fixed_batch or 1


@dataclass
class Call:
    node: NodeProto
    inputs: Sequence[View | Array | None]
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
    def x(self) -> View:
        """The first input."""
        return self.view(0)

    def view(self, index: int) -> View:
        if not isinstance(found := self.inputs[index], View):
            raise Unsupported(f"its input {index + 1} is a constant")
        return found

    @property
    def shape(self) -> Shape:
        """Of the first input, with the batch."""
        return self.context.batch, *self.x.shape[1:]

    def feature_map(self) -> Stage:
        """The first input, whose channels ONNX has first."""
        rank = self.x.rank
        require(3 <= rank <= 5, f"its input has {rank} axes, and signals to volumes have 3 to 5")
        return self.x.arranged(channels_last(rank))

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

    def reshape(self, x: View, sizes: Sequence[int]) -> View:
        """`sizes` leaves out the batch."""
        require(sizes or self.is_last, "it leaves no axis but the batch")
        # With no sizes it is one score for each sample, as `squeeze` leaves it.
        return x.reshaped((1, *(sizes or (1,))))


def operand(values: Array, x: View) -> Constant:
    """A constant that is broadcast against `x`. ONNX does not say which constants are learned."""
    require(values.ndim <= x.rank, "a constant has more axes than the input")
    is_shared = values.ndim < x.rank or len(values) == 1
    require(is_shared, "a constant differs between the samples of a batch")
    return Constant(values, "stored" if values.size > 1 else None)


Translator = Callable[[Call], View | list[View]]
