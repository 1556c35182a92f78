"""What a TIFF file holds: how its pages and bands make up depth and channels."""

import io
import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from cnndsl.data.arrays import Array, Shape, require_sample_size, shape_text
from cnndsl.data.unpacking import InMemory, decoding
from cnndsl.errors import DataError, import_extra
from cnndsl.files import PathLike

# tifffile's letters for axes. The others are Y and X, Z for depth, T for time, and rarer ones.
_CHANNELS = "CSE"
_UNNAMED = "IQ"
# The orientation tag: whether to swap rows and columns, then the step down and the step across.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1)}
_UPRIGHT |= {5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
NAME_THE_AXES = 'name its axes, as `tifffile.imwrite(…, metadata={"axes": "ZCYX"})` does'

_reading = threading.local()


class Stack:
    """Every page but thumbnails, as one array. It is valid while its file is open."""

    def __init__(self, file: TiffFile, path: PathLike) -> None:
        self._series = [it for it in file.series if not it.keyframe.is_reduced] or file.series[:1]
        first, *others = self._series
        if others and (
            file.is_ome or any((it.shape, it.dtype) != (first.shape, first.dtype) for it in others)
        ):
            sizes = ", ".join(shape_text(it.shape) for it in self._series[:4])
            raise DataError(
                f"{path} holds {len(self._series):,} separate images ({sizes})",
                "save each as a file",
            )
        if first.is_multifile:
            raise DataError(f"{path} is part of a set of files", "save the whole stack as one file")
        named = zip("I" + first.axes, (len(self._series), *first.shape), strict=True)
        kept = [(axis, size) for axis, size in named if size > 1 or axis in "YX"]
        self.axes = "".join(axis for axis, _ in kept)
        self.stored_shape: Shape = tuple(size for _, size in kept)
        require_sample_size(self.stored_shape, path)
        self.page, self.is_imagej, self._path = first.keyframe, file.is_imagej, path
        self._deep = [at for at, axis in enumerate(self.axes) if axis not in "YX" + _CHANNELS]
        self._bands = [at for at, axis in enumerate(self.axes) if axis in _CHANNELS]
        self._swap, *self._steps = _UPRIGHT.get(self.page.tags.valueof("Orientation"), (0, 1, 1))

    @property
    def has_unnamed_axes(self) -> bool:
        return any(axis in _UNNAMED for axis in self.axes)

    @property
    def has_alpha(self) -> bool:
        return self.page.extrasamples in ((EXTRASAMPLE.UNASSALPHA,), (EXTRASAMPLE.ASSOCALPHA,))

    @property
    def is_picture(self) -> bool:
        """Whether it is one page of grey or colours, which Pillow reads with nothing lost."""
        page = self.page
        if self.axes not in ("YX", "YXS", "SYX") or page.sampleformat != 1:
            return False
        if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 1:
            bits = (page.bitspersample, page.parent.byteorder)
            return page.bitspersample in (1, 2, 4, 8, 16) or bits == (12, "<")
        is_grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        has_bands = page.extrasamples or (is_grey and page.samplesperpixel > 1)
        return page.bitspersample in (1, 2, 4, 8) and (self.has_alpha or not has_bands)

    @property
    def shape(self) -> Shape:
        """Depth x height x width x channels. Slices, or else time points, are the depth."""
        if len(self._deep) > 1:
            raise DataError(
                f"{self._path} is {shape_text(self.stored_shape)} along {self.axes}, "
                "and only one axis besides rows, columns and channels can be the depth",
                NAME_THE_AXES if self.has_unnamed_axes else "save each time point as a file",
            )
        depth, bands = (
            math.prod(self.stored_shape[at] for at in axes) for axes in (self._deep, self._bands)
        )
        height, width = (self.stored_shape[at] for at in self._plane)
        return depth, height, width, bands

    def stored(self) -> Array:
        """The levels, along `axes`."""
        if any(page is None for each in self._series if not each.dataoffset for page in each):
            raise EOFError("some of its pages are missing")
        try:
            # Files are already read on several threads.
            parts = [each.asarray(maxworkers=1) for each in self._series]
        except (ValueError, NotImplementedError, ImportError) as error:
            if "imagecodecs" in str(error) or isinstance(error, ImportError):
                import_extra("imagecodecs", "tiff", f"decoding {self._path}")
            raise
        return (np.stack(parts) if parts[1:] else parts[0]).reshape(self.stored_shape)

    def levels(self) -> Array:
        """The levels, upright and of `shape`."""
        shape, (down, across) = self.shape, self._steps
        ordered = self.stored().transpose(*self._deep, *self._plane, *self._bands)
        return ordered.reshape(shape)[:, ::down, ::across]

    @property
    def _plane(self) -> list[int]:
        return [self.axes.index(axis) for axis in ("XY" if self._swap else "YX")]


@contextmanager
def opened(path: PathLike) -> Iterator[Stack]:
    faults: list[str] = []
    _reading.faults = faults
    try:
        with (
            decoding(path),
            TiffFile(io.BytesIO(path.content) if isinstance(path, InMemory) else path) as file,
        ):
            if not file.series:
                raise EOFError("it has no page")
            stack = Stack(file, path)
            if not faults:
                yield stack
            if faults:
                raise EOFError(faults[0])
    finally:
        _reading.faults = None


def _catch_fault(record: logging.LogRecord) -> bool:
    """tifffile logs a broken chain of pages, and goes on with those that it has."""
    faults = getattr(_reading, "faults", None)
    if faults is None:
        return True
    message = record.getMessage()
    if record.levelno >= logging.ERROR and "TiffTag" not in message:  # A bad tag harms no pixel.
        faults.append(message.partition("> ")[2] or message)
    return False


logging.getLogger("tifffile").addFilter(_catch_fault)
