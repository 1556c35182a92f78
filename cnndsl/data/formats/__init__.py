"""The kinds of file that hold one sample each, and the module that reads each kind."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Protocol, cast

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.fitting import Fitting
from cnndsl.data.unpacking import within_memory
from cnndsl.errors import DataError
from cnndsl.files import PathLike, as_path

Note = Callable[[int, str], None]
"""Takes a logging level, and what was done to a file: `padded with silence`."""


@dataclass(frozen=True)
class Header:
    shape: Shape
    """Channels last."""
    sample_rate: int | None = None
    corners: Array | None = None
    """Where a scan's first and last corners lie in the scanner, in millimetres."""
    orientation: int = 1
    """The EXIF orientation that turns a photo upright."""
    palette: tuple[int, ...] | None = None
    """The colour behind each index, as a mask's label."""
    least_alpha: int | None = None
    """For an image of one colour that has an alpha channel, the lowest level in that."""


class Reader(Protocol):
    """A format's module. It has `read_mask` and `write` only if its `Format` says so."""

    def read_header(self, path: PathLike) -> Header: ...

    def read(self, path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array: ...

    def read_mask(self, path: PathLike, size: Shape, fitting: Fitting) -> Array: ...

    def write(
        self, path: PathLike, sample: Array, like: PathLike | None, fitting: Fitting
    ) -> None: ...


@dataclass(frozen=True)
class Format:
    module: str
    suffixes: tuple[str, ...]
    spatial_axes: tuple[int, ...]
    has_masks: bool = True
    written: tuple[str, ...] = ()

    @property
    def is_visual(self) -> bool:
        return 2 in self.spatial_axes

    @cached_property
    def reader(self) -> Reader:
        """Imported on first use, since each stands on a library that is slow to load."""
        return cast(Reader, import_module(f"{__name__}.{self.module}"))


_PICTURES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".jpx", ".apng", ".dib"),
    # These cannot be read, but must be named as unreadable, not left out in silence.
    *(".heic", ".heif"),
)
FORMATS = (
    Format("images", _PICTURES, (2,)),
    Format("tiff", (".tif", ".tiff"), (2, 3), written=(".tif", ".tiff")),
    Format("nifti", (".nii", ".nii.gz"), (3,), written=(".nii", ".nii.gz")),
    Format("sounds", (".wav", ".flac", ".ogg"), (1,), has_masks=False, written=(".wav",)),
)
SOFTWARE = "written by cnndsl"  # near the start of each PNG, TIFF, NIfTI and WAV result
WRITABLE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.written)
_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def suffix_of(path: PathLike) -> str:
    """In lower case. That of `a.nii.gz` is `.nii.gz`."""
    name = os.fspath(path).lower()
    return name[name.rfind(".", 0, -3 if name.endswith(".gz") else None) :]


def is_sample_name(path: PathLike) -> bool:
    return suffix_of(path) in _BY_SUFFIX


def format_of(path: PathLike) -> Format:
    """Only a picture is known by its content, so a file of any other name is taken for one."""
    return _BY_SUFFIX.get(suffix_of(path), FORMATS[0])


def require_readers(paths: Iterable[PathLike]) -> None:
    """Name a missing library once, and not as a fault of every file."""
    for each in {format_of(path).module: path for path in paths}.values():
        format_of(each).reader  # noqa: B018


def read_header(path: PathLike) -> Header:
    return format_of(path).reader.read_header(path)


def size_of(image: PathLike) -> Shape:
    """Its upright height and width."""
    return read_header(image).shape[-3:-1]


def read_mask(path: PathLike, size: Shape, fitting: Fitting) -> Array:
    """A whole number for each pixel or voxel, resized by taking the nearest."""
    if not format_of(path).has_masks:
        raise DataError(f"{path} is no kind of file that holds a mask")
    if fitting.mode == "letterbox":
        raise DataError(
            f"{path} is a mask, and a letterbox's border has no class", "use --fit crop"
        )
    with within_memory(path):
        return format_of(path).reader.read_mask(path, size, fitting)


def reversed_colours(values: Array) -> Array:
    """From RGB to BGR, or back. Alpha and other bands stay behind them."""
    channels = values.shape[-1]
    return values[..., [2, 1, 0, *range(3, channels)]] if channels > 2 else values


@dataclass(frozen=True)
class SampleReader:
    """Reads files of any format at one shape, on any thread, and tells what it had to change."""

    shape: Shape
    fitting: Fitting = field(default_factory=Fitting)
    _noted: defaultdict[tuple[int, str], set[str]] = field(default_factory=lambda: defaultdict(set))

    def __call__(self, path: PathLike) -> Array:
        def note(level: int, change: str) -> None:
            self._noted[level, change].add(os.fspath(path))

        kind = format_of(path)
        with within_memory(path):
            sample = kind.reader.read(path, self.shape, self.fitting, note)
        is_bgr = self.fitting.order == "bgr" and kind.is_visual
        return reversed_colours(sample) if is_bgr else sample

    def report(self) -> None:
        """Log one line for each kind of change, however many files it was made to."""
        for (level, change), paths in sorted(self._noted.items()):
            files = f"and {len(paths) - 1:,} more were" if len(paths) > 1 else "was"
            logging.getLogger("cnndsl").log(level, f"{min(paths)} {files} {change}")
        self._noted.clear()


def write_sample(
    path: PathLike,
    values: Array,
    like: PathLike | None = None,
    fitting: Fitting | None = None,
    is_mask: bool = False,
) -> None:
    """Write one result, channels last, or a mask of whole numbers, which has no channel axis.

    If `like` is the file that was read for it, with `fitting`, and is of the same format, the
    result goes back on that file's grid: its size and orientation, or its sample rate.
    """
    kind = format_of(as_path(path))
    if suffix_of(path) not in kind.written:
        raise DataError(f"cannot write {path}", f"end it in one of {', '.join(WRITABLE_SUFFIXES)}")
    if (axes := values.ndim - (not is_mask)) not in kind.spatial_axes or is_mask > kind.has_masks:
        result = f"{axes}-D {'mask' if is_mask else 'result'}" if axes else "vector"
        raise DataError(f"{path} cannot hold a {result}", "write it to a .npy file")
    if is_mask:
        sample = values[..., None].astype(
            np.min_scalar_type(values.max()) if values.min() >= 0 else np.float32
        )
    else:
        sample = values.astype(np.float32)
    like = like if like and is_sample_name(like) and format_of(like) is kind else None
    with within_memory(path):
        kind.reader.write(path, sample, like, fitting or Fitting())
