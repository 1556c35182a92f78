"""Files that hold arrays: NumPy's .npy and .npz, and the IDX files of MNIST and its relatives."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cnndsl.data.arrays import Array, shape_text
from cnndsl.data.unpacking import decoding, read_at_most, require_unpackable, unpacking
from cnndsl.errors import DataError
from cnndsl.files import PathLike, reading

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _is_idx_start(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 0 < start[3] < 5


def is_idx(path: Path) -> bool:
    if not path.is_file():  # Looking into a pipe would use up its first bytes.
        return False
    with unpacking(path) as stream:
        return _is_idx_start(stream.read(4))


def read_idx(path: Path) -> Array:
    with unpacking(path) as stream:
        if not _is_idx_start(magic := stream.read(4)):
            raise DataError(f"{path} is not an IDX file")
        if len(sizes := stream.read(4 * magic[3])) < 4 * magic[3]:
            raise DataError(f"{path} is cut short inside its header")
        shape, dtype = np.frombuffer(sizes, ">u4").tolist(), np.dtype(_IDX_TYPES[magic[2]])
        if (size := math.prod(shape) * dtype.itemsize) == 0:
            raise DataError(f"{path} is empty")
        require_unpackable(size, str(path))
        content = read_at_most(stream, size + 1)
    if len(content) != size:
        fault = f"is cut short at {len(content):,}" if len(content) < size else "holds more"
        raise DataError(f"{path} promises {shape_text(shape)} values in {size:,} bytes but {fault}")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def idx_labels(images: Path) -> Path | None:
    """The labels file for `train-images-idx3-ubyte.gz`: `train-labels-idx1-ubyte[.gz]`."""

    def plain(name: str) -> str:
        return re.sub(r"idx\d|[-._]", "", name.lower().removesuffix(".gz"))

    wanted = re.sub("images?", "labels", plain(images.name))
    beside = sorted(file for file in images.parent.iterdir() if plain(file.name) == wanted)
    return next((file for file in beside if file.is_file() and file.name != images.name), None)


@contextmanager
def _numpy_file(path: PathLike, kind: str) -> Iterator[None]:
    with reading(path), decoding(path, f"cut short, damaged or not {kind} file"):
        try:
            yield
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            raise DataError(
                f"{path} holds pickled Python objects, which are never loaded",
                "save arrays of numbers or strings, with samples of one size",
            ) from error


def read_npy(path: PathLike) -> Array:
    """Map the array into memory, so that a large file is read only as it is used."""
    with _numpy_file(path, "a .npy"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def npz_names(path: PathLike) -> list[str]:
    with _numpy_file(path, "a .npz"), zipfile.ZipFile(path) as archive:
        return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: PathLike, name: str) -> Array:
    with _numpy_file(path, "a .npz"), zipfile.ZipFile(path) as archive:
        member = archive.getinfo(f"{name}.npy")
        if member.compress_type != zipfile.ZIP_STORED:
            require_unpackable(member.file_size, f"`{name}` in {path}")
        with archive.open(member) as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
        return array
