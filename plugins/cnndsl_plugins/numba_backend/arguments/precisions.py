"""The narrow types. A 32-bit lane holds one float32, two bfloat16 or int16, or four uint8."""

import re
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.machine import MULTIPLIES_BYTES


@dataclass(frozen=True)
class Element:
    name: str
    per_lane: int
    is_integer: bool = False

    def titled(self, method: str) -> str:
        return method if self.per_lane == 1 else f"{method}, {self.name}"


FLOAT32, BFLOAT16 = Element("float32", 1), Element("bfloat16", 2)
INT16, UINT8 = Element("int16", 2, is_integer=True), Element("uint8", 4, is_integer=True)


@dataclass(frozen=True)
class Precision:
    """The types that one set of kernels works in."""

    stored: Element  # of activations, and so of direct products
    points: Element  # of Winograd's products
    suffix: str = ""

    @property
    def paired(self) -> Element:
        """Of Winograd's inner product, which needs a type that the processor can add."""
        return FLOAT32 if self.points == FLOAT32 else INT16

    def kernel(self, name: str) -> str:
        return name + self.suffix


PRECISIONS = {
    "float32": Precision(FLOAT32, FLOAT32),
    "bfloat16": Precision(BFLOAT16, BFLOAT16, "@bfloat16"),
    # AVX2's product of bytes saturates, so there the same codes are held in 16 bits.
    "int8": Precision(UINT8 if MULTIPLIES_BYTES else INT16, INT16, "@int8"),
}


def precision_of(kernel: str) -> str:
    return kernel.partition("@")[2] or "float32"


def group_of(kernel: str) -> str:
    """Kernels are compiled a group at a time, when one is first needed."""
    is_for_training = re.search(r"gradient|filter|unpool|input_half|formula_\d", kernel)
    return precision_of(kernel) + "-training" * bool(is_for_training)


@dataclass(frozen=True)
class Storage:
    """How a tensor's values are held. An integer code stands for `(code - zero) * scale`."""

    precision: str = "float32"
    scale: float = 1
    zero: int = 0

    @property
    def kernels(self) -> Precision:
        return PRECISIONS[self.precision]

    @property
    def element(self) -> Element:
        return self.kernels.stored

    @property
    def per_lane(self) -> int:
        return self.element.per_lane

    @property
    def low(self) -> float:
        return -self.zero * self.scale if self.element.is_integer else -inf

    @property
    def high(self) -> float:
        return (MOST_CODE - self.zero) * self.scale if self.element.is_integer else inf

    def fields(self, operand: str) -> dict[str, Any]:
        """For a record. Kernels multiply by the factor as they read, and as they write `out`."""
        factor = 1 / self.scale if operand == "out" else self.scale
        values = {"per_lane": self.per_lane, "factor": factor, "zero": self.zero}
        return {f"{operand}_{name}": value for name, value in values.items()}


WIDE = Storage()
MOST_CODE = 255
MOST_POINT = 2**14  # of a Winograd point in int16; the filters get the other bits of the int32 sum
LARGEST_PAIRED = {FLOAT32: 8, INT16: 2**12}  # what a row is scaled to for a paired product


def integer_gains(transform: Array) -> Array:
    """What to scale each of Winograd's points by, so that no codes can take it past MOST_POINT."""
    reach = np.maximum(transform.clip(min=0).sum(axis=1), -transform.clip(max=0).sum(axis=1))
    return np.asarray(MOST_POINT / (MOST_CODE * reach))
