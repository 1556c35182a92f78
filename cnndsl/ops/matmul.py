"""Matrix products. Weights are (out, in), as in PyTorch."""

from dataclasses import dataclass
from math import prod

from cnndsl.errors import ShapeError
from cnndsl.ops.movement import transpose
from cnndsl.ops.reduction import broadcast_shapes, unbroadcast
from cnndsl.ops.tensor import BATCH, Array, Gradients, Op, Shape, Tensor, show_shape


@dataclass(frozen=True)
class Linear(Op):
    """x @ weight.T"""

    def shape(self, x: Shape, weight: Shape) -> Shape:
        if len(weight) != 2 or weight[0] < 1 or x[-1:] != weight[1:]:
            raise ShapeError(f"cannot multiply {show_shape(x)} by {show_shape(weight[::-1])}")
        return (*x[:-1], weight[0])

    def evaluate(self, x: Array, weight: Array) -> Array:
        product: Array = x @ weight.T
        return product

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        x, weight = out.inputs
        return linear(grad, transpose(weight, (1, 0))), LinearWeightGradient()(x, grad)

    def macs(self, out: Tensor) -> int:
        return prod(out.shape[1:-1]) * prod(out.inputs[1].shape)


@dataclass(frozen=True)
class LinearWeightGradient(Op):
    """grad.T @ x, summed over every axis but the last."""

    def shape(self, x: Shape, grad: Shape) -> Shape:
        return grad[-1], x[-1]

    def evaluate(self, x: Array, grad: Array) -> Array:
        product: Array = grad.reshape(-1, grad.shape[-1]).T @ x.reshape(-1, x.shape[-1])
        return product

    def macs(self, out: Tensor) -> int:
        return prod(out.inputs[0].shape[1:-1]) * prod(out.shape)


@dataclass(frozen=True)
class MatMul(Op):
    """a @ b over the last two axes. The axes before them broadcast, as in NumPy."""

    def shape(self, a: Shape, b: Shape) -> Shape:
        if min(len(a), len(b)) < 2 or BATCH in a[-2:] + b[-2:] or a[-1] != b[-2]:
            raise ShapeError(f"cannot multiply {show_shape(a)} by {show_shape(b)}")
        return (*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])

    def evaluate(self, a: Array, b: Array) -> Array:
        product: Array = a @ b
        return product

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        a, b = out.inputs
        return (
            unbroadcast(matmul(grad, swap_last_axes(b)), a),
            unbroadcast(matmul(swap_last_axes(a), grad), b),
        )

    def macs(self, out: Tensor) -> int:
        return abs(prod(out.shape)) * out.inputs[0].shape[-1]

    def mixes(self, out: Tensor, source: Tensor, axis: int) -> bool:
        return source is out.inputs[1] and axis == out.dims - 1


def swap_last_axes(x: Tensor) -> Tensor:
    last = len(x.shape) - 1
    return transpose(x, (*range(last - 1), last, last - 1))


linear = Linear()
matmul = MatMul()
