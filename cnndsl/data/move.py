"""An affine map for each sample of a batch, which moves its inputs and its targets alike."""

from dataclasses import dataclass
from operator import mod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.errors import DataError

# What a move leaves uncovered holds one value, or goes on from the map in one of these ways.
Gap = float | str
PAD_MODES: dict[str, Any] = {"edge": "edge", "reflect": "symmetric"}


@dataclass(frozen=True, eq=False)
class Move:
    """A position is (x, y) in an image and (x, y, z) in a volume, from the first pixel's corner."""

    size: Shape  # the input's spatial sizes, in the order of its axes
    matrices: Array  # samples x axes x (axes + 1): a position p goes to matrix @ [*p, 1]
    gap: Gap = 0

    @staticmethod
    def shifting(size: Shape, offsets: ArrayLike, gap: Gap = 0) -> "Move":
        """`offsets` has a row for each sample, in the order of the axes."""
        steps = np.asarray(offsets)
        matrices = np.tile(np.eye(len(size), len(size) + 1), (len(steps), 1, 1))
        matrices[..., -1] = steps[:, ::-1]
        return Move(size, matrices, gap)

    def then(self, linear: Array) -> "Move":
        """Followed by a linear map for each sample, about the middle of the input."""
        middle = np.array(self.size[::-1]) / 2
        matrices = linear @ self.matrices
        matrices[..., -1] += middle - linear @ middle
        return Move(self.size, matrices, self.gap)

    @property
    def mirrored(self) -> Array:
        """For each sample, whether left and right have changed places."""
        return np.asarray(np.linalg.det(self.matrices[..., :-1]) < 0)

    def points(self, points: Array) -> Array:
        """Where positions go. They have a row for each sample, and their coordinates last."""
        rows = points.reshape(len(points), -1, len(self.size))
        moved: Array = rows @ self.matrices[..., :-1].mT + self.matrices[:, None, :, -1]
        return moved.reshape(points.shape)

    def apply(self, maps: Array, fill: float | None = None) -> Array:
        """A moved copy of maps that lie over the input, and may be a whole number of times larger.

        Floats are interpolated, and integers are labels, which take the nearest. Where the input's
        gap holds one value, theirs holds `fill`.
        """
        size, gap = maps.shape[1 : 1 + len(self.size)], self.gap
        if fill is not None and not isinstance(gap, str):
            gap, maps = fill, maps.astype(np.result_type(maps, np.min_scalar_type(fill)))
        only_flips = _only_flips(self.matrices) and not _offsets(self.matrices, self.size).any()
        if any(map(mod, size, self.size)) and not only_flips:
            raise DataError(
                f"maps of {shape_text(size)} cannot be shifted, turned or zoomed with inputs of "
                f"{shape_text(self.size)}",
                "train with flips alone",
            )
        ours, theirs = np.array([*size[::-1], 1]), np.array([*self.size[::-1], 1])
        matrices = self.matrices * ours[:-1, None] * theirs / (theirs[:-1, None] * ours)
        offsets = _offsets(matrices, size)
        if not _only_flips(matrices) or (offsets % 1).any():
            from cnndsl.data.pixel_loops import resampled  # Numba is slow to import

            return resampled(maps, matrices, gap)
        moved = shifted(maps, offsets.T[::-1].astype(int), gap)
        for axis, signs in enumerate(matrices.diagonal(0, 1, 2).T[::-1], 1):
            moved[signs < 0] = np.flip(moved[signs < 0], axis)
        return moved


def _only_flips(matrices: Array) -> bool:
    """Whether they neither turn nor zoom."""
    return bool((abs(matrices[..., :-1]) == np.eye(matrices.shape[1])).all())


def _offsets(matrices: Array, size: Shape) -> Array:
    """The shifts that come before their flips."""
    ends = matrices[..., -1]
    return np.where(matrices.diagonal(0, 1, 2) < 0, np.array(size[::-1]) - ends, ends)


def shifted(maps: Array, offsets: ArrayLike, gap: Gap = 0) -> Array:
    """A copy of the batch, moved along each spatial axis by one offset, or one for each sample."""
    count, size = len(maps), maps.shape[1 : 1 + len(np.asarray(offsets))]
    steps = np.reshape(offsets, (len(size), -1)).clip(-_column(size), _column(size))
    margins = abs(steps).max(1).tolist()
    if not any(margins):
        return maps.copy()
    flat = maps.reshape(count, *size, -1)
    channels = flat.shape[-1]
    if isinstance(gap, str):
        padded = np.pad(flat, [(0, 0), *((it, it) for it in margins), (0, 0)], PAD_MODES[gap])
    else:
        larger = (n + 2 * it for it, n in zip(margins, size, strict=True))
        padded = np.full((count, *larger, channels), gap, maps.dtype)
        padded[:, *(slice(it, it + n) for it, n in zip(margins, size, strict=True))] = flat
    # With channels folded into the rows, each window is copied a whole row at a time.
    rows = padded.reshape(*padded.shape[:-2], -1)
    windows = sliding_window_view(
        rows, (*size[:-1], size[-1] * channels), tuple(range(1, rows.ndim))
    )
    starts = _column(margins) - steps
    starts[-1] *= channels
    chosen: Array = windows[np.arange(count), *starts]
    return chosen.reshape(maps.shape)


def _column(values: ArrayLike) -> Array:
    return np.array(values)[:, None]
