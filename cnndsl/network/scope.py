"""What a layer may ask for while it is traced: weights, noise and checks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from operator import index

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops import Array, Noise, Shape, Tensor, Weight, show_shape
from cnndsl.ops.tensor import Initializer, Operand, as_tensor


@dataclass(frozen=True)
class Uniform:
    """PyTorch's default: uniform within 1 / sqrt(the number of inputs to each output)."""

    fan_in: int

    def __call__(self, random: "np.random.Generator", shape: Shape) -> Array:
        values = random.random(shape, np.float32)
        values -= 0.5
        values *= 2 / self.fan_in**0.5
        return values


@dataclass(frozen=True)
class Fill:
    value: float

    def __call__(self, random: "np.random.Generator", shape: Shape) -> Array:
        return np.full(shape, self.value, np.float32)


@dataclass(frozen=True)
class FromData:
    """Uniform until training starts, and then `function` of (a batch of its input, shape)."""

    function: Callable[[Array, Shape], Array]

    def __call__(self, random: "np.random.Generator", shape: Shape) -> Array:
        return Uniform(prod(shape[1:]))(random, shape)


@dataclass
class Scope:
    """One stage's view of the trace. `training` says which Program is being built.

    Weights are named after `owner`. The calls of a shared stage have one owner and are given the
    same `weights` and `updates`, so each sees one tensor for a weight, as the last call left it.
    """

    name: str
    training: bool = False
    owner: str = ""
    weights: dict[str, Tensor] = field(default_factory=dict)
    updates: dict[str, Tensor] = field(default_factory=dict)
    noises: list[Tensor] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.owner = self.owner or self.name
        self._earlier_updates = dict(self.updates)

    def weight(
        self,
        name: str,
        shape: Shape,
        initial: Initializer | float | None = None,
        trainable: bool = True,
    ) -> Tensor:
        """A stored array. `initial` is a number, or a function of (generator, shape)."""
        shape = tuple(map(index, shape))
        self.require(min(shape, default=1) >= 1, f"its `{name}` would be empty")
        if initial is None:
            initial = Uniform(prod(shape[1:]))
        elif not callable(initial):
            initial = Fill(initial)
        key = f"{self.owner}.{name}"
        weight = self.weights.setdefault(key, Weight(key, shape, trainable, initial)())
        if weight.shape != shape:
            shapes = f"{show_shape(weight.shape)} and as {show_shape(shape)}"
            raise ShapeError(f"it asks for its `{name}` as {shapes}", code="bad-argument")
        return self._earlier_updates.get(key, weight)

    def update(self, name: str, value: Operand) -> None:
        """Give a weight that is not trainable a new value after each training step."""
        self.updates[f"{self.owner}.{name}"] = as_tensor(value)

    def noise(self, shape: Shape, normal: bool = False) -> Tensor:
        """Fresh numbers at each training step, uniform from 0 to 1 or else standard normal.

        `shape` starts with BATCH.
        """
        self.require(self.training, "noise is only available in training")
        self.noises.append(Noise(f"{self.name}.noise{len(self.noises)}", shape, normal=normal)())
        return self.noises[-1]

    def require(
        self,
        condition: bool,
        message: str,
        *,
        at: str | None = None,
        help: str | None = None,
        code: str = "bad-argument",
    ) -> None:
        """Report a mistake in the user's file, underlining the argument named by `at`."""
        if not condition:
            raise ShapeError(message, help, code=code, at=at)
