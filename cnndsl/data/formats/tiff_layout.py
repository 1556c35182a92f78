"""What a TIFF file holds: how its pages and bands make up depth and channels."""

import io
import logging
import lzma
import math
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFrame, TiffPage

from cnndsl import limits
from cnndsl.data.arrays import Array, Shape, require_sample_size, shape_text
from cnndsl.data.unpacking import BEST_RATIO, InMemory, decoding, require_unpackable
from cnndsl.errors import DataError, LimitError, import_extra
from cnndsl.files import PathLike

# tifffile's letters for axes. The others are Y and X, Z for depth, T for time, and rarer ones.
_CHANNELS = "CSE"
_UNNAMED = "IQ"
# The orientation tag: whether to swap rows and columns, then the step down and the step across.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1)}
_UPRIGHT |= {5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
NAME_THE_AXES = 'name its axes, as `tifffile.imwrite(…, metadata={"axes": "ZCYX"})` does'

# tifffile's readers of these dialects open other files, or walk every page before any check.
_AS_PLAIN: dict[str, Any] = {f"is_{it}": False for it in ("lsm", "ndpi", "mmstack", "ndtiff")}
_DEFLATE = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.PIXTIFF)
_FOR_PILLOW = (*range(1, 9), *_DEFLATE, COMPRESSION.PACKBITS, COMPRESSION.LZMA, COMPRESSION.ZSTD)
_TRUSTED_BYTES = 1 << 28

_reading = threading.local()


class Stack:
    """Every page but thumbnails and GDAL's masks, as one array, while its file is open."""

    def __init__(self, file: TiffFile, path: PathLike) -> None:
        full = [it for it in file.series if not (it.keyframe.is_reduced or it.keyframe.is_mask)]
        self._series = full or file.series[:1]
        first, *others = self._series
        if others and (
            file.is_ome or any((it.shape, it.dtype) != (first.shape, first.dtype) for it in others)
        ):
            sizes = ", ".join(shape_text(it.shape) for it in self._series[:4])
            raise DataError(
                f"{path} holds {len(self._series):,} separate images ({sizes})",
                "save each as a file",
            )
        named = zip("I" + first.axes, (len(self._series), *first.shape), strict=True)
        kept = [(axis, size) for axis, size in named if size > 1 or axis in "YX"]
        self.axes = "".join(axis for axis, _ in kept)
        self.stored_shape: Shape = tuple(size for _, size in kept)
        require_sample_size(self.stored_shape, path)
        require_sample_size(first.keyframe.chunks, path)
        require_unpackable(first.nbytes * len(self._series), str(path))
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
    def is_grey(self) -> bool:
        return self.page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)

    @property
    def is_rgb(self) -> bool:
        """JPEG's decoder gives RGB for the YCbCr that it stores."""
        stored = (self.page.photometric, self.page.compression, self.page.planarconfig)
        is_jpeg = stored == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG, 1)
        return is_jpeg or self.page.photometric == PHOTOMETRIC.RGB

    @property
    def suits_pillow(self) -> bool:
        """Whether it is one page of grey or colours, which Pillow reads with nothing lost."""
        page = self.page
        if self.axes not in ("YX", "YXS", "SYX") or page.sampleformat != 1:
            return False
        is_first = page.offset == page.parent.pages.first.offset  # and not after a thumbnail
        if not (is_first and page.compression in _FOR_PILLOW):
            return False
        if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 1:
            bits = (page.bitspersample, page.parent.byteorder)
            return page.bitspersample in (1, 2, 4, 8, 16) or bits == (12, "<")
        has_bands = page.extrasamples or (self.is_grey and page.samplesperpixel > 1)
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
        for page in (page for each in self._series if not each.dataoffset for page in each):
            if page is None:
                raise EOFError("some of its pages are missing")
            _refuse_bomb(page)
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
        source = io.BytesIO(path.content) if isinstance(path, InMemory) else path
        with decoding(path), TiffFile(source, **_AS_PLAIN) as file:
            _require_bounded(file, path)
            _require_whole(file)
            stack = Stack(file, path)
            if not faults:
                yield stack
            if faults:
                raise EOFError(faults[0])
    finally:
        _reading.faults = None


def _require_bounded(file: TiffFile, path: PathLike) -> None:
    """tifffile would follow a loop of pages for ever, and do whatever OME-XML says."""
    too_many = LimitError(f"{path} has more than the limit of {limits.TIFF_PAGES:,} pages")
    with suppress(IndexError):
        file.pages[limits.TIFF_PAGES]
        raise too_many
    if not file.ome_metadata:
        return
    root = ElementTree.fromstring(file.ome_metadata)
    for name in root.iterfind(".//{*}TiffData/{*}UUID"):
        is_own_name = name.get("FileName", "").lower() == file.filename.lower()
        if not (name.text == root.get("UUID") if root.get("UUID") else is_own_name):
            raise DataError(
                f"{path} names `{name.get('FileName', '')[:80]}`, so it is one of a set of files, "
                "or was renamed",
                "save the whole stack as one file",
            )
    for it in root.iter():
        planes = math.prod(int(it.get(f"Size{axis}", 1)) for axis in "ZCT")
        if max(planes, int(it.get("PlaneCount", it.get("NumPlanes", 0)))) > limits.TIFF_PAGES:
            raise too_many


def _require_whole(file: TiffFile) -> None:
    """tifffile only logs these faults, and a program may have turned its log off."""
    if not file.series:
        raise EOFError("it has no page")
    if link := file.pages.next_page_offset:
        file.filehandle.seek(link)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise EOFError(f"its chain of pages breaks off after {len(file.pages):,}")
    if file.is_imagej and file.series[0].kind == "generic":
        raise EOFError("it has fewer images than its ImageJ description says")


def _refuse_bomb(page: TiffPage | TiffFrame) -> None:
    """Without imagecodecs, tifffile unpacks a strip or a tile whole, however large it grows."""
    first, file = page.keyframe, page.parent.filehandle
    assert first is not None
    is_lzma = first.compression == COMPRESSION.LZMA
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
        if is_lzma or (first.compression in _DEFLATE and count * BEST_RATIO > _TRUSTED_BYTES):
            most = math.prod(first.chunks) * math.ceil(first.bitspersample / 8)
            unpacker = lzma.LZMADecompressor() if is_lzma else zlib.decompressobj()
            file.seek(offset)
            if len(unpacker.decompress(file.read(min(count, file.size)), most + 1)) > most:
                raise ValueError("a strip unpacks to more than its pixels")


def _catch_fault(record: logging.LogRecord) -> bool:
    """tifffile logs damage to a page, and goes on with what it has."""
    faults = getattr(_reading, "faults", None)
    if faults is None:
        return True
    message = record.getMessage()
    if record.levelno >= logging.ERROR and "TiffTag" not in message:  # A bad tag harms no pixel.
        faults.append(message.partition("> ")[2] or message)
    return False


logging.getLogger("tifffile").addFilter(_catch_fault)
