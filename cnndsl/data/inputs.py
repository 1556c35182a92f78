"""What a network is run on: any mix of images, folders, arrays and matrices, in batches."""

import json
import math
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from cnndsl.data import idx
from cnndsl.data.array_sets import npz_keys
from cnndsl.data.arrays import Array, Shape, as_array, as_batch, read_npy, read_npz
from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import find_images, is_image_name
from cnndsl.data.parallel import map_ahead, worker_count
from cnndsl.data.table_sets import divided, holds_samples
from cnndsl.data.table_text import parse_table, read_text
from cnndsl.data.tables import Table
from cnndsl.errors import DataError, Error
from cnndsl.files import PathLike, reading


@dataclass(frozen=True)
class Batch:
    sources: Sequence[str]
    values: Array
    faults: list[Error] = field(default_factory=list)
    """Images that could not be read, and are left out."""


@dataclass(frozen=True)
class Numbers:
    """An array or a table, whose division into samples depends on the network's input shape."""

    source: str
    content: Array | Table
    label: str | None = None

    def samples(self, shape: Shape | None) -> Array:
        content = self.content
        if isinstance(content, Table):
            if self.label or holds_samples(content, shape):
                return as_batch(divided(content, shape, self.label)[2], self.source, shape)
            content = content.numbers(content.columns)
        return as_batch(content, self.source, shape, maybe_single=True)


Input = str | Numbers
"""The path of an image, or numbers."""


def find_inputs(paths: Iterable[PathLike], label: str | None = None) -> list[Input]:
    """Folders give their images. `label` names a column to leave out of tables."""
    inputs: list[Input] = []
    for path in paths:
        with reading(path) as place:
            if place.is_dir():
                if not (images := find_images(path)):
                    raise DataError(f"{path} holds no images")
                inputs += images
            elif is_image_name(path) or _is_unnamed_image(place):
                inputs.append(os.fspath(path))
            else:
                inputs.append(Numbers(os.fspath(path), _read_numbers(place), label))
    return inputs


def data_shape(first: Input) -> Shape | None:
    """The input shape that the data suggests. Any fault is reported when it is read for use."""
    try:
        if isinstance(first, Numbers):
            return first.samples(None).shape[1:]
        from cnndsl.data.images import image_shape

        return image_shape(first)
    except DataError:
        return None


class Batches:
    """The inputs at one shape. All but tiny images are decoded on threads, a few batches ahead."""

    def __init__(self, inputs: Sequence[Input], shape: Shape, fitting: Fitting, size: int) -> None:
        self._shape, self._fitting, self._size = shape, fitting, size
        self._parts: list[list[str] | tuple[str, Array]] = []
        for _, run in groupby(inputs, type):
            alike = list(run)
            if paths := [each for each in alike if isinstance(each, str)]:
                self._parts.append(paths)
            self._parts += [
                (it.source, it.samples(shape)) for it in alike if isinstance(it, Numbers)
            ]
        self.count = sum(len(part if isinstance(part, list) else part[1]) for part in self._parts)

    def __iter__(self) -> Generator[Batch, None, None]:
        for part in self._parts:
            if isinstance(part, list):
                workers = worker_count(part)
                size = min(self._size, math.ceil(len(part) / workers))
                groups = (part[start : start + size] for start in range(0, len(part), size))
                yield from map_ahead(self._decode, groups, workers)
            else:
                yield from self._slices(*part)

    def _slices(self, source: str, samples: Array) -> Iterator[Batch]:
        for start in range(0, len(samples), self._size):
            values = np.ascontiguousarray(samples[start : start + self._size], np.float32)
            names = [f"{source}[{row}]" for row in range(start, start + len(values))]
            yield Batch(names if len(samples) > 1 else [source], values)

    def _decode(self, paths: Sequence[str]) -> Batch:
        from cnndsl.data.images import read_image

        values = np.empty((len(paths), *self._shape), np.float32)
        sources: list[str] = []
        faults = []
        for path in paths:
            try:
                values[len(sources)] = read_image(path, self._shape, self._fitting)
                sources.append(path)
            except Error as error:
                faults.append(error)
        return Batch(sources, values[: len(sources)], faults)


def built_in_sample(shape: Shape, value_range: Sequence[float] | None = None) -> Array:
    """A bright ring and a bar on a dark ground: edges in every direction, at any size and rank."""
    if len(shape) == 1:
        return built_in_sample((*shape, 1), value_range)[:, 0]
    *size, channels = shape
    axes = np.meshgrid(
        *(np.linspace(-1, 1, side, dtype=np.float32) for side in size), indexing="ij", sparse=True
    )
    radius = np.sqrt(sum(axis**2 for axis in axes))
    lit = (abs(radius - 0.6) < 0.15) | (abs(sum(axes)) < 0.15)
    low, high = value_range or (0, 255)
    levels = np.linspace(high, (low + high) / 2, channels, dtype=np.float32)
    return np.where(lit[..., None], levels, np.float32(low))


def _is_unnamed_image(path: Path) -> bool:
    """Whether a download with no suffix, or an odd one, is a PNG or a JPEG."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))


def _read_numbers(path: Path) -> Array | Table:
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() == ".npz":
        return read_npz(path, npz_keys(path, "test", labelled=False)[0])
    if idx.is_idx(path):
        return idx.read_idx(path)
    text = read_text(path).strip(" \t")
    if not text.lstrip().startswith("[["):
        return parse_table(text, str(path))
    try:
        return as_array(json.loads(text), str(path))
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("[[["):
            raise DataError(f"{path} is not a list of lists of numbers: {error}") from error
    # As NumPy prints a matrix, or as it is typed with a comma too many.
    rows = "\n".join(line.strip(" ,").replace("]", "\n") for line in text.splitlines())
    return parse_table(rows.replace("\n,", "\n").replace("[", ""), str(path))
