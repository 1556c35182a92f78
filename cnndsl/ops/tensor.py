"""Symbolic tensors, and the ops that make them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnndsl.errors import PluginError, ShapeError

Array = NDArray[Any]
Shape = tuple[int, ...]
Pair = tuple[int, int]
Sides = tuple[int, ...]  # a number for each spatial axis, as in (height, width)
Gradients = Sequence["Tensor | None"]
Initializer = Callable[["np.random.Generator", Shape], Array]  # quoted: slow to import

# The first size of every tensor that holds one row per sample. A Program serves any batch size.
BATCH = -1
FLOAT32 = np.dtype(np.float32)

# Within a layer, `if x:` asks for a tensor's values. In a pass it only asks whether there is one.
inside_layer = ContextVar("inside_layer", default=False)


def show_shape(shape: Shape) -> str:
    """A shape as users write it, without the batch: 28x28x1."""
    return "x".join(str(size) for size in shape if size != BATCH) or "1"


class Op(ABC):
    """One coarse operation, with its rules side by side. Subclasses are frozen dataclasses."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._check_settings()
        shape = self.shape(*(each.shape for each in inputs))
        return Tensor(self, inputs, shape, self.result_type(*(each.dtype for each in inputs)))

    def _check_settings(self) -> None:
        """Passes look ops up by their fields, and follow only the tensors that are inputs."""
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                raise PluginError(f"the `{name}` of the op {self.name} cannot be a tensor")
            if isinstance(value, list | np.ndarray):
                try:
                    hash(self)
                except TypeError:
                    message = f"the `{name}` of the op {self.name} cannot be a list or an array"
                    raise PluginError(message, "give a number or a tuple") from None

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def shape(self, *args: Any, **kwargs: Any) -> Shape:
        """The output's shape, given each input's. Raises ShapeError if they do not fit."""

    def result_type(self, *dtypes: np.dtype) -> np.dtype:
        """The output's dtype, given each input's. Nothing is converted but by a `Cast`."""
        if any(each != dtypes[0] for each in dtypes):
            given = " and ".join(dict.fromkeys(each.name for each in dtypes))
            raise ShapeError(f"the op {self.name} cannot combine {given}", "`Cast` one of them")
        return dtypes[0] if dtypes else FLOAT32

    @abstractmethod
    def evaluate(self, *args: Any, **kwargs: Any) -> Array:
        """The reference result, given each input as a NumPy array."""

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        """The gradient of each of `out.inputs`, as more ops, given that of `out`."""
        raise ShapeError(f"the op {self.name} has no gradient, so it cannot be trained through")

    def macs(self, out: Tensor) -> int:
        """Multiply-adds per sample."""
        return 0

    def scratch(self, out: Tensor) -> int:
        """The values per sample that `evaluate` holds while it works, where they are many."""
        return 0

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        """The first and last input position behind each output position, along a spatial axis.

        They lie outside the input where a window covers padding.
        """
        return positions, positions

    def mixes(self, out: Tensor, source: Tensor, axis: int) -> bool:
        """Whether each output position reads all of an input's, along a spatial axis."""
        return False

    def index_count(self, out: Tensor) -> int:
        """If its first input holds indices, the number of items that they pick from."""
        return 0


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Tensor:
    """The result of an op. It has a shape and a dtype, but no values.

    Feature maps are channels last: (BATCH, L, C), (BATCH, H, W, C) or (BATCH, D, H, W, C).
    """

    op: Op
    inputs: tuple[Tensor, ...]
    shape: Shape
    dtype: np.dtype = FLOAT32

    # Makes `array * tensor` come here, and not loop over the array.
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"<{self.op.name} {show_shape(self.shape)}>"

    def __bool__(self) -> bool:
        _refuse_as_condition()
        return True

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | np.number | np.ndarray):
            _refuse_as_condition()
        return self is other

    __hash__ = object.__hash__

    @property
    def batched(self) -> bool:
        return self.shape[:1] == (BATCH,)

    @property
    def dims(self) -> int:
        """The number of spatial axes: 1, 2 or 3, and 0 for a vector or any other shape."""
        return spatial_dims(self.shape[1:])

    @property
    def is_image(self) -> bool:
        return self.batched and self.dims == 2

    @property
    def size(self) -> Sides:
        return spatial_size(self.shape)

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        return tuple(range(1, 1 + len(self.size)))

    @property
    def height(self) -> int:
        return self._image_size()[0]

    @property
    def width(self) -> int:
        return self._image_size()[1]

    def _image_size(self) -> Sides:
        if len(self.size) != 2:
            message = f"this layer needs an image, but its input is {show_shape(self.shape)}"
            raise ShapeError(message, code="needs-image")
        return self.size

    @property
    def channels(self) -> int:
        return self.shape[-1]

    if TYPE_CHECKING:  # operators.py binds these, since each is an op, and ops are made of tensors

        def __add__(self, other: Operand) -> Tensor: ...
        def __radd__(self, other: Operand) -> Tensor: ...
        def __sub__(self, other: Operand) -> Tensor: ...
        def __rsub__(self, other: Operand) -> Tensor: ...
        def __mul__(self, other: Operand) -> Tensor: ...
        def __rmul__(self, other: Operand) -> Tensor: ...
        def __truediv__(self, other: Operand) -> Tensor: ...
        def __rtruediv__(self, other: Operand) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __pow__(self, exponent: float) -> Tensor: ...
        def __matmul__(self, matrix: Operand) -> Tensor: ...


Operand = Tensor | ArrayLike


def _refuse_as_condition() -> None:
    if inside_layer.get():
        raise PluginError(
            "a tensor has no values while the network is built, so it cannot be a condition",
            "`ops.where(x, a, b)` is `a` where x > 0; `is not None` tests for a missing tensor",
        )


def spatial_dims(sample: Shape) -> int:
    """The number of spatial axes in a shape that leaves out the batch."""
    return len(sample) - 1 if 2 <= len(sample) <= 4 else 0


def spatial_size(shape: Shape) -> Sides:
    """The sizes between the batch and the channels."""
    if not spatial_dims(shape[1:]):
        raise ShapeError(
            f"this layer needs a signal, image or volume, but its input is {show_shape(shape)}",
            "move it before the `dense` or `flatten` that made a flat vector",
            code="needs-image",
        )
    return shape[1:-1]


@dataclass(frozen=True)
class Leaf(Op):
    """An op with no inputs, whose value comes from outside the Program."""

    key: str
    dims: Shape
    dtype: np.dtype = field(default=FLOAT32, kw_only=True)

    def shape(self) -> Shape:
        return self.dims

    def result_type(self, *dtypes: np.dtype) -> np.dtype:
        return self.dtype

    def evaluate(self) -> Array:
        raise LookupError(f"no value was given for `{self.key}`")


@dataclass(frozen=True)
class Input(Leaf):
    """An array that is passed on each call."""

    plain: bool = False  # whether it stands for what is no feature map; see `is_feature_map`


@dataclass(frozen=True)
class Noise(Input):
    """Random numbers for each training step: uniform from 0 to 1, or standard normal."""

    plain: bool = True
    normal: bool = False

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        shape = (samples, *self.dims[1:])
        if self.normal:
            return random.standard_normal(shape, np.float32)
        return random.random(shape, np.float32)


@dataclass(frozen=True)
class Weight(Leaf):
    """An array that is stored with the network."""

    trainable: bool = True
    initial: Initializer | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Constant(Op):
    """Numbers that are fixed by the network's text. Bytes keep the op hashable."""

    data: bytes
    dims: Shape

    def shape(self) -> Shape:
        return self.dims

    def evaluate(self) -> Array:
        return np.frombuffer(self.data, np.float32).reshape(self.dims)


def constant(values: ArrayLike) -> Tensor:
    if values is None:  # NumPy would make it NaN
        raise PluginError("a tensor or numbers are needed, not None")
    array = np.asarray(values, np.float32)
    return Constant(array.tobytes(), array.shape)()


def as_tensor(value: Operand) -> Tensor:
    return value if isinstance(value, Tensor) else constant(value)
