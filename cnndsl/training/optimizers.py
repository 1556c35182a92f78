"""Optimisers, written in ops so that they compile with the rest of the step, and schedules.

The formulas and constants of SGD, Adam and AdamW are PyTorch's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

from cnndsl import ops
from cnndsl.ops import Array, Input, Tensor, Weight
from cnndsl.training.settings import Settings
from cnndsl.weights import Weights

WARM_UP = 0.05


class Optimizer(ABC):
    """Collects the updates of its own state, each of which starts at zero."""

    default_lr: float

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lr, self.ema = Input("lr", ())(), Input("ema", ())()
        self.inputs = [self.lr, self.ema]
        self.updates: dict[str, Tensor] = {}

    def scalars(self, lr: float, step: int) -> tuple[float, ...]:
        """The value of each of `inputs` at a step, counted from 1."""
        # The average reaches back about a tenth of the steps so far, and so forgets the start.
        return lr, min(self.settings.ema, (step - 1) / (step + 8))

    @abstractmethod
    def moved(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        """The weight after one step, at its `share` of the learning rate."""

    def moved_filters(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        """The same for the weight by which a hidden convolution or dense layer multiplies."""
        return self.moved(name, weight, grad, share)

    def average(self, name: str, weight: Tensor) -> None:
        self._accumulate(f"{name}/average", self.ema, weight * (1 - self.ema))

    def _accumulate(self, key: str, keep: float | Tensor, addition: Tensor) -> Tensor:
        self.updates[key] = Weight(key, addition.shape, trainable=False)() * keep + addition
        return self.updates[key]

    def _with_decay(self, weight: Tensor, grad: Tensor) -> Tensor:
        return grad + weight * self.settings.weight_decay if self.settings.weight_decay else grad


def averaged(weights: Weights, state: Mapping[str, Array]) -> Weights:
    """With the moving averages in their place, if an optimiser's `state` has any."""
    return weights.changed({name: state.get(f"{name}/average", weights[name]) for name in weights})


class Sgd(Optimizer):
    default_lr = 0.03

    def moved(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        grad = self._with_decay(weight, grad)
        if self.settings.momentum:
            grad = self._accumulate(f"{name}/velocity", self.settings.momentum, grad)
        return weight - grad * (self.lr * share)


class Adam(Optimizer):
    default_lr = 0.003
    SQUARE_MOMENTUM, EPS = 0.999, 1e-8

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Both averages start at zero, so early on they are too small by a known factor.
        self.stride, self.root_correction = Input("stride", ())(), Input("root_correction", ())()
        self.inputs += [self.stride, self.root_correction]

    def scalars(self, lr: float, step: int) -> tuple[float, ...]:
        stride = lr / (1 - self.settings.momentum**step)
        return *super().scalars(lr, step), stride, (1 - self.SQUARE_MOMENTUM**step) ** -0.5

    def moved(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        return weight - self._change(name, self._with_decay(weight, grad), share)

    def _change(self, name: str, grad: Tensor, share: float) -> Tensor:
        first, second = self.settings.momentum, self.SQUARE_MOMENTUM
        mean = self._accumulate(f"{name}/mean", first, grad * (1 - first))
        square = self._accumulate(f"{name}/square", second, grad * grad * (1 - second))
        stride = self.stride * share
        return mean * stride / (ops.sqrt(square) * self.root_correction + self.EPS)


class AdamW(Adam):
    """Adam, with the decay applied to the weight and not through the gradient."""

    def moved(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        return self._decayed(weight, share) - self._change(name, grad, share)

    def _decayed(self, weight: Tensor, share: float) -> Tensor:
        return weight * (1 - self.lr * (self.settings.weight_decay * share))


class Muon(AdamW):
    """Hidden filters move equally far along every direction of their gradient, strong or faint.

    They keep their norm, so `lr` is the share by which they change in a step. The other weights
    take AdamW's steps, in proportion to their usual size of 1 / sqrt(fan-in).
    """

    default_lr = 0.02

    def moved(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        size = math.prod(weight.shape[1:]) ** -0.5
        return self._decayed(weight, share) - self._change(name, grad, share * size)

    def moved_filters(self, name: str, weight: Tensor, grad: Tensor, share: float) -> Tensor:
        momentum, shape = self.settings.momentum, (weight.shape[0], math.prod(weight.shape[1:]))
        nesterov = grad + self._accumulate(f"{name}/velocity", momentum, grad) * momentum
        direction = ops.reshape(orthogonalized(ops.reshape(nesterov, shape)), weight.shape)
        norm = _norm(weight)
        stepped = weight - direction * (self.lr * norm * (share / math.sqrt(min(shape))))
        return stepped * (norm / _norm(stepped))


def orthogonalized(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1, by three steps of a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:  # so that the square products are the smaller ones
        return ops.transpose(orthogonalized(ops.transpose(matrix, (1, 0))), (1, 0))
    x = matrix / _norm(matrix)
    for _ in range(3):
        gram = ops.linear(x, x)
        # Keller Jordan's coefficients, which lift small values fast and never quite converge.
        x = x * 3.4445 + ops.matmul(ops.linear(gram, gram) * 2.0315 - gram * 4.775, x)
    return x


def _norm(x: Tensor) -> Tensor:
    return ops.sqrt(ops.reshape(ops.sum(x * x), ()) + 1e-30)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adam": Adam, "adamw": AdamW, "muon": Muon}


def scheduled_lr(settings: Settings, step: int, steps: int) -> float:
    """The learning rate at a step, counted from 0. `cosine` rises briefly, then falls to 0."""
    if settings.schedule == "constant":
        return settings.lr
    if settings.schedule == "linear":
        return settings.lr * (1 - step / steps)
    rising = int(WARM_UP * steps)
    if step < rising:
        return settings.lr * (step + 1) / (rising + 1)
    return settings.lr * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
