"""Where a network's input lies in the image that it was read from, and the way back there."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from cnndsl.data.arrays import Array, Shape, require_sample_size
from cnndsl.data.fitting import Fitting
from cnndsl.data.resizing import resized_axis
from cnndsl.files import PathLike

_VALUES_PER_BAND = 1 << 22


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

    def restored(
        self,
        maps: Array,
        border: Shape = (),
        finish: Callable[[Array], Array] = np.asarray,
        fill: int = 0,
    ) -> Array:
        """Maps that lie over the input, or all of it but a `border`, on the original's grid.

        Floats are interpolated, and `fill` stands where the maps do not reach. `finish` turns each
        band of rows into its result, so that many channels never exist at the full size.
        """
        edges = self._edges(maps.shape, border or (0,) * len(self.size))
        # Where the maps reach, a pixel's centre lies within them.
        sides = zip(edges, maps.shape, strict=False)
        rows, *others = (np.flatnonzero(abs(it[:-1] + it[1:] - n) <= n) for it, n in sides)
        how = Fitting(interpolation="bilinear" if maps.dtype.kind == "f" else "nearest")
        nothing = finish(maps[(slice(0),) * len(edges)])
        result = np.full((*self.original, *nothing.shape[len(edges) :]), fill, nothing.dtype)
        row = prod(map(max, self.original[1:], maps.shape[1:])) * prod(maps.shape[len(edges) :])
        step = max(1, _VALUES_PER_BAND // row)
        for start in range(0, len(rows) if all(map(len, others)) else 0, step):
            band, places = maps, [rows[start : start + step], *others]
            for axis, at in enumerate(places):
                span = edges[axis][[at[0], at[-1] + 1]].clip(0, maps.shape[axis])
                band = resized_axis(band, axis, len(at), tuple(span), how)
            result[*(slice(at[0], at[-1] + 1) for at in places)] = finish(band)
        return result

    def _edges(self, shape: Shape, border: Shape) -> list[Array]:
        """Along each axis, where the edges of the original's pixels lie in maps of `shape`."""
        edges = []
        for axis, (start, stop) in enumerate(self.fitting.kept(self.original, self.size)):
            side, lost = self.size[axis], border[axis]
            in_input = (np.arange(self.original[axis] + 1) - start) * side / (stop - start)
            edges.append((in_input - lost // 2) * shape[axis] / (side - lost))
        return edges


def restored(values: Array, size: Shape, fitting: Fitting, path: PathLike) -> Array:
    """Undo `fitted` for a file of `size`. Labels stay whole, and what was cropped away is 0."""
    require_sample_size((*size, values.shape[-1]), path)
    return Placement(size, values.shape[:-1], fitting).restored(values)
