"""Where a network's input lies in the image that it was read from."""

from dataclasses import dataclass, field

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import read_header


@dataclass(frozen=True)
class Placement:
    """An upright image of the size `original`, which `fitting` brought to `size`. Rows first."""

    original: Shape
    size: Shape
    fitting: Fitting = field(default_factory=Fitting)

    @property
    def affine(self) -> Array:
        """The 2x3 matrix from (x, y, 1) in the input to (x, y) in the original."""
        (top, bottom), (left, right) = self.fitting.kept(self.original, self.size)
        height, width = self.size
        return np.array([[(right - left) / width, 0, left], [0, (bottom - top) / height, top]])


def size_of(original: str) -> Shape:
    return read_header(original).shape[-3:-1]
