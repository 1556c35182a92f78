"""The ops that fusion makes. They exist only inside this backend."""

from dataclasses import dataclass
from math import inf, prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Op, Shape, Sides, Slide, Tensor, Window
from cnndsl.passes import Pattern, Rule
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage

HALVING = Window.over((2, 2), (2, 2), (2, 2))  # the fused pool whose argmax can be noted
MOVEMENTS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Unslice)

_ACTIVATION_NAMES: dict[Op, str] = {
    ops.sigmoid: "sigmoid",
    ops.tanh: "tanh",
    ops.Silu(): "silu",
    ops.Gelu(): "gelu",
    ops.Gelu(approximate=True): "gelu_tanh",
    ops.Mish(): "mish",
    ops.HardSwish(): "hardswish",
}
# These are not spelled out: each is one instruction of a formula, or part of an epilogue.
WHOLE_ACTIVATIONS: Pattern = (ops.LeakyRelu, *_ACTIVATION_NAMES)
WHOLE_GRADIENTS: dict[Op, str] = {
    ops.ActivationGradient(ops.Silu()): "silu_gradient",
    ops.ActivationGradient(ops.Gelu()): "gelu_gradient",
}
# The gradient of a clip from 0 to `high`.
within = ops.Elementwise(
    "within",
    lambda test, high, value: np.where((test > 0) & (test < high), value, 0),
    lambda grad, out, test, high, value: (),
)


def activation_name(op: Op) -> str | None:
    return "leaky_relu" if isinstance(op, ops.LeakyRelu) else _ACTIVATION_NAMES.get(op)


def is_float32(tensor: Tensor) -> bool:
    """Whether its op reads and writes nothing else, as every kernel needs."""
    return all(each.dtype == ops.FLOAT32 for each in (tensor, *tensor.inputs))


# First in each table, since an op must stay whole for its NumPy rule to run it.
OTHER_DTYPES_STAY = Rule(Op, lambda tensor: None if is_float32(tensor) else tensor)


def size_of(shape: Shape, axes: int = 2) -> Sides:
    """An image's or a volume's sides. Anything else is seen as one line, among as many `axes`."""
    return shape[1:-1] if len(shape) in (4, 5) else (*[1] * (axes - 1), prod(shape[1:-1]))


def over_lines(window: Window) -> Window:
    """The window that slides over `size_of` its input: a signal's has a height of 1."""
    return Window(Slide(1), *window) if len(window) == 1 else window


@dataclass(frozen=True)
class Fused(Op):
    dims: Shape

    def shape(self, *inputs: Shape) -> Shape:
        return self.dims

    def evaluate(self, *arrays: Array) -> Array:
        raise NotImplementedError(f"{self.name} runs only as a kernel")


@dataclass(frozen=True)
class Convolution(Fused):
    """Inputs: x, filters as (out, in / groups, size…) even if it is transposed, bias and addends.

    Dense layers are convolutions too, whose window covers their whole input.
    """

    window: Window
    groups: int
    size: Sides  # of the output, before pooling
    transposed: bool = False
    activation: Op | None = None  # after the bias, and before the addends
    pool: Sides = ()  # the window of a max pool that it does as it goes
    low: float = -inf
    high: float = inf
    precision: str = "float32"  # that its operands may be rounded to
    storage: Storage = WIDE  # that it rounds its result to

    def is_depthwise(self, filters: Shape) -> bool:
        return self.groups > 1 and filters[:2] == (self.groups, 1)

    def macs(self, out: Tensor) -> int:
        positions = size_of(out.inputs[0].shape) if self.transposed else self.size
        return prod(positions) * prod(out.inputs[1].shape)


@dataclass(frozen=True)
class FilterGradient(Fused):
    """Inputs: x and the output's gradient."""

    window: Window
    groups: int
    precision: str = "float32"

    def macs(self, out: Tensor) -> int:
        return prod(size_of(out.inputs[1].shape)) * prod(self.dims)


@dataclass(frozen=True)
class Stored(Fused):
    """Its input, rounded to a narrow type and held in it."""

    storage: Storage


@dataclass(frozen=True)
class Unpooled(Fused):
    """A MaxPoolGradient. Inputs: a Convolution that pools and notes argmax, and its gradient."""


@dataclass(frozen=True)
class Moved(Fused):
    """Several movements in a row, done as one."""

    moves: tuple[Op, ...]

    def evaluate(self, *arrays: Array) -> Array:
        (array,) = arrays
        for move in self.moves:
            array = move.evaluate(array)
        return array


@dataclass(frozen=True)
class OneAxis(ops.Resampling):
    """As much of a Resampling as lies along one spatial axis."""

    whole: ops.Resampling
    axis: int

    def taps(self, axis: int, length: int) -> tuple[Array, Array]:
        if axis == self.axis:
            return self.whole.taps(axis, length)
        return np.arange(length)[:, None], np.ones((length, 1))


@dataclass(frozen=True)
class Repeated(Fused):
    """A Broadcast that does not keep alive the tensor whose shape it takes."""


@dataclass(frozen=True)
class ImageCount(Fused):
    """A BatchSize that reads no tensor."""
