"""Random flips and shifts of a whole batch at once, for signals, images and volumes."""

from dataclasses import dataclass
from operator import mod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.errors import DataError


@dataclass(frozen=True, eq=False)
class Move:
    """How each sample of a batch is moved: first by its offsets, and then perhaps mirrored."""

    size: Shape  # the input's spatial sizes
    offsets: Array  # axes x samples, in the input's positions
    mirrored: Array  # a bool for each sample
    repeat_edge: bool = False  # whether the gap repeats the edge, or holds zeros

    @staticmethod
    def drawn(
        random: "np.random.Generator",
        count: int,
        size: Shape,
        flip: bool,
        shift: int,
        repeat_edge: bool = False,
    ) -> "Move":
        """Mirror half the samples, and move each by up to `shift` either way along each axis."""
        mirrored = random.random(count) < (0.5 if flip else 0)
        offsets = random.integers(-shift, shift + 1, (len(size), count))
        offsets[np.less_equal(size, shift)] = (
            0  # such as the width of audio that is held as an image
        )
        return Move(size, offsets, mirrored, repeat_edge)

    @property
    def mirror_axis(self) -> int:
        """The last spatial axis that is longer than 1, counted from 0: an image's width."""
        return max((axis for axis, length in enumerate(self.size) if length > 1), default=0)

    def apply(self, maps: Array) -> Array:
        """A moved copy of inputs or masks, which may be a whole number of times larger."""
        size = maps.shape[1 : 1 + len(self.size)]
        scales = [ours // theirs for ours, theirs in zip(size, self.size, strict=True)]
        if self.offsets.any() and any(map(mod, size, self.size)):
            raise DataError(
                f"maps of {shape_text(size)} cannot be shifted with inputs of "
                f"{shape_text(self.size)}",
                "train without shifts",
            )
        maps = shifted(maps, self.offsets * _column(scales), self.repeat_edge)
        maps[self.mirrored] = np.flip(maps[self.mirrored], 1 + self.mirror_axis)
        return maps


def shifted(maps: Array, offsets: ArrayLike, repeat_edge: bool = False) -> Array:
    """A copy of the batch, moved along each spatial axis by one offset, or one for each sample."""
    count, size = len(maps), maps.shape[1 : 1 + len(np.asarray(offsets))]
    steps = np.reshape(offsets, (len(size), -1)).clip(-_column(size), _column(size))
    margins = abs(steps).max(1).tolist()
    if not any(margins):
        return maps.copy()
    flat = maps.reshape(count, *size, -1)
    channels = flat.shape[-1]
    if repeat_edge:
        padded = np.pad(flat, [(0, 0), *((it, it) for it in margins), (0, 0)], "edge")
    else:
        larger = (n + 2 * it for it, n in zip(margins, size, strict=True))
        padded = np.zeros((count, *larger, channels), maps.dtype)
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
