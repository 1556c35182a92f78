"""Decoding the maps of an anchor-free detection head into boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np

from cnndsl.ops.composite import Composite
from cnndsl.ops.elementwise import exp, minimum, sigmoid
from cnndsl.ops.movement import Slice, concat, reshape
from cnndsl.ops.tensor import Shape, Tensor, constant

_LARGEST_LOG = 10  # of a side. Far beyond it, areas overflow and the loss is NaN.


@dataclass(frozen=True)
class Detections(Composite):
    """A box from each cell of each map: left, top, right, bottom, and each class's probability.

    A cell holds its box's x and y offset from the cell's centre, in cells; the logarithms of its
    width and height, in units of `SIDE` cells; and a score for each class. The corners come out
    as fractions of the map's width and height.
    """

    SIDE: ClassVar[int] = 5

    def shape(self, *maps: Shape) -> Shape:
        return maps[0][0], sum(prod(each[1:-1]) for each in maps), maps[0][-1]

    def expand(self, *maps: Tensor) -> Tensor:
        return self.rows([self._decoded(each) for each in maps])

    @staticmethod
    def rows(maps: Sequence[Tensor]) -> Tensor:
        """A row for each cell: map after map, and in reading order within each."""
        flat = (reshape(each, (each.shape[0], prod(each.size), each.channels)) for each in maps)
        return concat(*flat, axis=1)

    def _decoded(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        columns = constant((np.arange(width)[None, :, None] + 0.5) * [1, 0])
        rows = constant((np.arange(height)[:, None, None] + 0.5) * [0, 1])
        centre = Slice(3, 0, 2)(x) + (columns + rows)
        half = exp(minimum(Slice(3, 2, 4)(x), _LARGEST_LOG)) * (self.SIDE / 2)
        corners = concat(centre - half, centre + half) / ([width, height] * 2)
        return concat(corners, sigmoid(Slice(3, 4, channels)(x)))
