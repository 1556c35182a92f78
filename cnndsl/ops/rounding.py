"""Rounding to a narrow format, also known as fake quantisation.

The result is still float32, so every other op takes it as it is. But a backend may store it narrow
with no loss, and may multiply two such operands with the processor's narrow instructions.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cnndsl.ops.convolution import Conv, ConvFilterGradient, ConvTranspose
from cnndsl.ops.elementwise import absolute, where
from cnndsl.ops.matmul import Linear, LinearWeightGradient
from cnndsl.ops.tensor import Array, Gradients, Op, Shape, Tensor

# The ops that can take narrow operands. Their sums are float32 or int32.
PRODUCTS = (Conv, ConvTranspose, ConvFilterGradient, Linear, LinearWeightGradient)


class Round(Op):
    """Its gradient passes straight through, since the true one is zero almost everywhere."""

    precision: ClassVar[str]

    def shape(self, x: Shape, *grid: Shape) -> Shape:
        return x

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [grad]


@dataclass(frozen=True)
class Bfloat16(Round):
    """Keep the upper half of each float32, rounding ties to even."""

    precision = "bfloat16"

    def evaluate(self, x: Array) -> Array:
        bits = np.asarray(x, np.float32).view(np.uint32)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return np.where(np.isnan(x), x, rounded.view(np.float32))


@dataclass(frozen=True)
class Quantize(Round):
    """The nearest `(code - zero) * scale`, for a whole code from `low` to `high`.

    It is ONNX's QuantizeLinear and then DequantizeLinear. `scale` and `zero` broadcast over x.
    """

    precision = "int8"
    low: int = 0
    high: int = 255

    def codes(self, x: Array, scale: Array, zero: Array) -> Array:
        return np.clip(np.rint(x / scale) + zero, self.low, self.high)

    def evaluate(self, x: Array, scale: Array, zero: Array) -> Array:
        return np.asarray((self.codes(x, scale, zero) - zero) * scale)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        """But not where x is clipped, since that may stand for a relu."""
        x, scale, _ = out.inputs
        return where(scale - absolute(x - out), grad, 0), None, None


def operand_precision(product: Tensor) -> str:
    """The narrow format that both of a product's operands are in, or else float32."""
    first, second = (
        each.op.precision if isinstance(each.op, Round) else "float32"
        for each in product.inputs[:2]
    )
    return first if first == second else "float32"
