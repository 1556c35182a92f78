"""What a network is run on: any mix of files, folders, arrays and matrices, for each input."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from cnndsl.data.array_files import is_idx, npz_names, read_idx, read_npy, read_npz
from cnndsl.data.array_sets import npz_key, npz_test_key
from cnndsl.data.arrays import Array, Shape, as_batch
from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import find_samples
from cnndsl.data.formats import is_sample_name, read_header
from cnndsl.data.frames import as_file, is_image
from cnndsl.data.signatures import is_picture, refuse_unread_format
from cnndsl.data.tables.samples import text_samples
from cnndsl.data.unpacking import InMemory, read_text, within_memory
from cnndsl.errors import DataError
from cnndsl.files import PathLike, note_read, reading

Data = PathLike | Array | bytes | IO[bytes] | Iterable[Any]  # or a Pillow image
_LABELLED = re.compile(r"([^\W\d]\w*)=(.+)")


@dataclass(frozen=True)
class Numbers:
    """An array, text or a .npz file, whose division into samples depends on the network."""

    source: str
    content: Array | str | Path
    label: str | None = None

    def samples(
        self,
        shape: Shape | None,
        input_name: str = "",
        fitting: Fitting | None = None,
        dims: int = 2,
    ) -> Array:
        """With `dims` of 1 or 3, an array is N signals or volumes of the shape that it has."""
        content = self.content
        if isinstance(content, str):
            with within_memory(self.source):
                return text_samples(content, self.source, shape, fitting or Fitting(), self.label)
        if isinstance(content, Path):
            key = self.key_for(input_name) or npz_test_key(content)
            content = read_npz(content, key)
        if dims in (1, 3) and content.ndim - dims in (1, 2):
            shape = (*content.shape[1:], 1)[: dims + 1]
        return as_batch(content, self.source, shape, maybe_single=True)

    def key_for(self, input_name: str) -> str | None:
        """The array of a .npz file that is named after an input: `left_test`, or else `left`."""
        if not (input_name and isinstance(self.content, Path)):
            return None
        names = npz_names(self.content)
        return npz_key(names, (input_name,), "test") or npz_key(names, (input_name,))


@dataclass(frozen=True)
class Labelled:
    """The data for one of a network's inputs."""

    input_name: str
    inputs: Sequence[str | Numbers]


Input = str | Numbers | Labelled
"""The path of a file that holds one sample; numbers; or either, for the input of one label."""


def find_inputs(given: Data | Mapping[str, Data], label: str | None = None) -> list[Input]:
    """Folders give their samples. `label` names a column to leave out of tables.

    A mapping, or a path written as `left=a.png`, says which input the data is for.
    """
    if isinstance(given, Mapping):
        return [Labelled(name, _found(data, label, name)) for name, data in given.items()]
    if _is_numbers(given):
        return list(_found(given, label))
    inputs: list[Input] = []
    for path in _paths(given):
        named = isinstance(path, str) and _LABELLED.fullmatch(path)
        if named and not os.path.lexists(path):  # A file may have `=` in its name.
            # A shell leaves the `~` of `left=~/a.png` as it is.
            place = os.path.expanduser(named[2])  # noqa: PTH111
            inputs.append(Labelled(named[1], _found(place, label)))
        else:
            inputs += _found(path, label)
    return inputs


def input_files(inputs: Iterable[Input]) -> list[str]:
    """The name of every file that the inputs are read from."""
    files = []
    for each in inputs:
        if isinstance(each, Labelled):
            files += input_files(each.inputs)
        else:
            files.append(each if isinstance(each, str) else each.source)
    return files


def data_shape(first: Input, dims: int = 2) -> Shape | None:
    """The input shape that the data suggests. Any fault is reported when it is read for use."""
    try:
        if isinstance(first, Labelled):
            return data_shape(first.inputs[0]) if first.inputs else None
        if isinstance(first, Numbers):
            return first.samples(None, dims=dims).shape[1:]
        return read_header(first).shape
    except DataError:
        return None


def _is_numbers(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind not in "UO"


def _paths(data: Any) -> list[PathLike]:
    is_one = isinstance(data, str) or is_image(data) or not isinstance(data, Iterable)
    paths: list[PathLike] = []
    for at, each in enumerate([data] if is_one else data):
        if not (isinstance(each, str | os.PathLike) or is_image(each)):
            raise DataError(
                "the data must be one NumPy array, or else a path, a Pillow image, a file's bytes "
                "or a uint8 frame of height x width x channels, or a list of those",
                "for several inputs, give a mapping from each one's label to any of these",
            )
        paths.append(as_file(each, f"image[{at}]") if is_image(each) else each)
    return paths


def _found(data: Data, label: str | None, array_name: str = "batch") -> list[str | Numbers]:
    if _is_numbers(data):
        return [Numbers(array_name, np.asarray(data))]
    found: list[str | Numbers] = []
    for path in _paths(data):
        if isinstance(path, InMemory):
            found.append(path)
            continue
        with reading(path) as place:
            if place.is_dir():
                if not (files := find_samples(path)):
                    raise DataError(f"{path} holds no images, sounds or volumes")
                note_read(files)
                found += files
            elif is_sample_name(path) or is_picture(place):
                found.append(os.fspath(path))
            else:
                found.append(Numbers(os.fspath(path), _read_numbers(place), label))
    return found


def built_in_sample(shape: Shape, value_range: Sequence[float] | None = None) -> Array:
    """A bright ring and a bar on a dark ground: edges in every direction, at any size and rank."""
    if len(shape) == 1:
        return built_in_sample((*shape, 1), value_range)[:, 0]
    *size, channels = shape
    axes = np.meshgrid(
        *(np.linspace(-1, 1, side, dtype=np.float32) for side in size), indexing="ij", sparse=True
    )
    radius = np.sqrt(sum(axis**2 for axis in axes))
    lit = (abs(radius - 0.6) < 0.15) | (np.abs(sum(axes)) < 0.15)
    low, high = value_range or (0, 255)
    levels = np.linspace(high, (low + high) / 2, channels, dtype=np.float32)
    return np.where(lit[..., None], levels, np.float32(low))


def _read_numbers(path: Path) -> Array | str | Path:
    refuse_unread_format(path)
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() == ".npz":
        npz_names(path)  # A damaged file is named at once; the network's labels choose its arrays.
        return path
    if is_idx(path):
        return read_idx(path)
    return read_text(path)
