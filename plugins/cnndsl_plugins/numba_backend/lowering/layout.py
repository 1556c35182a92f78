"""Where a tensor's values lie in memory."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Pair, Shape, Tensor
from cnndsl_plugins.numba_backend.machine import LANES, whole_vectors


@dataclass(frozen=True)
class View:
    """Where a tensor lies. One without a batch is a single pixel that holds all its values.

    The address counts cells of 4 bytes, and the rest count values of the tensor's dtype.
    """

    address: int
    pixels: int
    channels: int
    stride: int  # from one pixel to the next; lanes past `channels` hold anything at all
    batched: bool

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
        """Floats from one image to the next."""
        return self.pixels * self.stride if self.batched else 0

    def channels_from(self, start: int, count: int) -> "View":
        return replace(self, address=self.address + start, channels=count)

    def offsets(self, shape: Shape) -> Array:
        """Where each value of one image lies, in an array of the tensor's shape."""
        offsets = np.arange(self.pixels)[:, None] * self.stride + np.arange(self.channels)
        return offsets.reshape(shape)


def is_thin(tensor: Tensor) -> bool:
    """Whether it is an image that would be mostly padding, with a whole vector for each pixel."""
    return tensor.is_image and 2 * tensor.channels <= LANES


@dataclass(frozen=True)
class InputBinding:
    """One of the caller's arrays. It is standardised as it is copied in."""

    view: View
    scale: Array | None = None
    shift: Array | None = None


@dataclass(frozen=True)
class PaddedView:
    """Images in any layout. A border of zeros lets a kernel read any window without checking."""

    address: int
    size: Pair  # with the border
    image: int
    row: int  # floats from one to the next
    column: int
    channel: int = 1
    top: int = 0
    left: int = 0

    @staticmethod
    def of(view: View, size: Pair, top: int = 0, left: int = 0) -> "PaddedView":
        return PaddedView(
            view.address, size, view.image, size[1] * view.stride, view.stride, 1, top, left
        )

    def corners(self, rows: Array, columns: Array, images: int) -> Array:
        """The offset of each (image, row, column)."""
        pixels = np.add.outer((rows + self.top) * self.row, (columns + self.left) * self.column)
        return np.add.outer(np.arange(images) * self.image, pixels)

    def taps(self, rows: Array, columns: Array, channels: range) -> Array:
        """The offset of each (row tap, column tap, channel), at these distances from a corner."""
        pixels = np.add.outer(rows * self.row, columns * self.column)
        return np.add.outer(pixels, np.array(channels) * self.channel)

    def offsets(self, rows: Array, columns: Array, channels: int) -> Array:
        """The offsets of these pixels' channels, and -1 for pixels outside."""
        rows, columns = rows + self.top, columns + self.left
        inside = (rows >= 0) & (rows < self.size[0]) & (columns >= 0) & (columns < self.size[1])
        offsets = np.add.outer(
            rows * self.row + columns * self.column, np.arange(channels) * self.channel
        )
        return np.where(inside[..., None], offsets, -1)
