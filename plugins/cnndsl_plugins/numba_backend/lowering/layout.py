"""Where a tensor's values lie in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import mul

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Shape, Sides, Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.machine import LANES, whole_vectors


@dataclass(frozen=True)
class View:
    """Where a tensor lies. One without a batch is a single pixel that holds all its values.

    All count values of its storage. For another dtype than float32, the address counts cells.
    """

    address: int
    pixels: int
    channels: int
    stride: int  # from one pixel to the next; lanes past `channels` hold anything at all
    batched: bool
    storage: Storage = WIDE

    @staticmethod
    def of(shape: Shape, address: int = 0, dense: bool = False) -> "View":
        batched = shape[:1] == (ops.BATCH,)
        has_pixels = batched and len(shape) > 1
        pixels, channels = (prod(shape[1:-1]), shape[-1]) if has_pixels else (1, abs(prod(shape)))
        return View(
            address, pixels, channels, channels if dense else whole_vectors(channels), batched
        )

    @property
    def image(self) -> int:
        """Values from one image to the next."""
        return self.pixels * self.stride if self.batched else 0

    def channels_from(self, start: int, count: int) -> "View":
        return replace(self, address=self.address + start, channels=count)

    def offsets(self, shape: Shape) -> Array:
        """Where each value of one image lies, in an array of the tensor's shape."""
        offsets = np.arange(self.pixels)[:, None] * self.stride + np.arange(self.channels)
        return offsets.reshape(shape)


@dataclass(frozen=True)
class PanelOrder:
    """Filters of (out, in, taps…) that lie as (panel, tap, in, column), as kernels read them."""

    panels: int
    width: int
    inputs: int

    def pack(self, filters: Array) -> Array:
        split = filters.reshape(self.panels, self.width, self.inputs, -1)
        return split.swapaxes(1, 3).reshape(filters.shape)

    def unpack(self, packed: Array) -> Array:
        split = packed.reshape(self.panels, -1, self.inputs, self.width)
        return split.swapaxes(1, 3).reshape(packed.shape)


def is_consecutive(offsets: Array) -> bool:
    return np.array_equal(offsets.ravel(), np.arange(offsets.size, dtype=offsets.dtype))


def is_thin(tensor: Tensor) -> bool:
    """Whether it is a map that would be mostly padding, with a whole vector for each pixel."""
    return tensor.batched and tensor.dims > 0 and 2 * tensor.channels <= LANES


@dataclass(frozen=True)
class InputBinding:
    """One of the caller's arrays. It is standardised as it is copied in."""

    view: View
    scale: Array | None = None
    shift: Array | None = None
    storage: Storage = WIDE  # that it is then rounded to


@dataclass(frozen=True)
class PaddedView:
    """Images in any layout. A border of zeros lets a kernel read any window without checking."""

    address: int
    size: Sides  # with the border
    image: int
    steps: Sides  # floats from one pixel to the next, along each axis
    channel: int = 1
    origin: int = 0  # floats from the start of an image to its first pixel

    @staticmethod
    def of(view: View, size: Sides, before: Sides = ()) -> "PaddedView":
        steps = tuple(prod(size[axis + 1 :]) * view.stride for axis in range(len(size)))
        return PaddedView(view.address, size, view.image, steps, 1, sum(map(mul, before, steps)))

    def corners(self, positions: Sequence[Array], images: int) -> Array:
        """The offset of each (image, position along each axis…)."""
        return np.add.outer(np.arange(images) * self.image + self.origin, self._grid(positions))

    def taps(self, distances: Sequence[Array], channels: range) -> Array:
        """The offset of each (tap along each axis…, channel), at these distances from a corner."""
        return np.add.outer(self._grid(distances), np.array(channels) * self.channel)

    def offsets(self, rows: Array, columns: Array, channels: int) -> Array:
        """In an image with no border: the offsets of these pixels' channels, and -1 outside."""
        inside = (rows >= 0) & (rows < self.size[0]) & (columns >= 0) & (columns < self.size[1])
        pixels = rows * self.steps[0] + columns * self.steps[1]
        offsets = np.add.outer(pixels, np.arange(channels) * self.channel)
        return np.where(inside[..., None], offsets, -1)

    def _grid(self, positions: Sequence[Array]) -> Array:
        return np.asarray(reduce(np.add.outer, map(mul, positions, self.steps)))
