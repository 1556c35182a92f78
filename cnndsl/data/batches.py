"""The data that a network is run on, in batches with an array for each of its inputs."""

import math
from bisect import bisect_right
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np

from cnndsl.data.array_files import npz_names
from cnndsl.data.arrays import Array, Shape
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SampleReader, require_readers
from cnndsl.data.inputs import Input, Labelled, Numbers, input_files
from cnndsl.data.parallel import map_ahead, worker_count
from cnndsl.data.unpacking import within_memory
from cnndsl.errors import DataError, Error, listed

_Part = list[str] | tuple[str, Array]  # a run of files, or an array and its name


@dataclass(frozen=True)
class Batch:
    sources: Sequence[str]
    values: tuple[Array, ...]
    """A float32 array for each of the network's inputs."""
    originals: Sequence[str | None]
    """The file that each sample of the first input was read from, or None for an array's."""
    faults: Sequence[Error] = ()
    """Files that could not be read. Their samples are left out of every array."""


class Batches:
    """Samples are paired in order. All but tiny files are decoded on threads, a few batches ahead.

    `shapes` and `fittings` are those of the network's inputs. With `as_read`, a batch of one file
    keeps that file's type, since a large photo takes four times the memory as float32.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        shapes: Mapping[str, Shape],
        fittings: Sequence[Fitting],
        size: int,
        as_read: bool = False,
    ) -> None:
        given = _by_input(inputs, list(shapes))
        self._size = size
        self._feeds = [
            _Feed(given[name], name, shapes[name], fitting, as_read)
            for name, fitting in zip(shapes, fittings, strict=True)
        ]
        counts = [feed.starts[-1] for feed in self._feeds]
        if len(set(counts)) > 1:
            held = ", ".join(f"`{it}` has {n:,}" for it, n in zip(shapes, counts, strict=True))
            raise DataError(f"samples are paired in order, but their numbers differ: {held}")
        self.count = counts[0]

    def __iter__(self) -> Generator[Batch, None, None]:
        try:
            yield from self._batches()
        finally:
            for feed in self._feeds:
                feed.reader.report()

    def _batches(self) -> Generator[Batch, None, None]:
        for start, stop in pairwise(sorted({at for feed in self._feeds for at in feed.starts})):
            workers = max(feed.workers(start) for feed in self._feeds)
            size = min(self._size, math.ceil((stop - start) / workers))
            spans = (range(at, min(at + size, stop)) for at in range(start, stop, size))
            yield from map_ahead(self._batch, spans, workers)

    def _batch(self, rows: range) -> Batch:
        names, values, faults = zip(*(feed.read(rows) for feed in self._feeds), strict=True)
        sources = [" + ".join(dict.fromkeys(each)) for each in zip(*names, strict=True)]
        originals = self._feeds[0].originals(rows)
        if not any(faults):
            return Batch(sources, values, originals)
        failed = {row: fault for each in reversed(faults) for row, fault in each.items()}
        kept = [row for row in range(len(rows)) if row not in failed]
        return Batch(
            [sources[row] for row in kept],
            tuple(each[kept] for each in values),
            [originals[row] for row in kept],
            [failed[row] for row in sorted(failed)],
        )


class _Feed:
    """One input's samples."""

    def __init__(
        self,
        inputs: Sequence[str | Numbers],
        name: str,
        shape: Shape,
        fitting: Fitting,
        as_read: bool,
    ) -> None:
        self.reader, self._as_read = SampleReader(shape, fitting), as_read
        self._parts: list[_Part] = []
        for _, run in groupby(inputs, type):
            alike = list(run)
            if paths := [each for each in alike if isinstance(each, str)]:
                require_readers(paths)
                self._parts.append(paths)
            self._parts += [
                (it.source, it.samples(shape, name, fitting))
                for it in alike
                if isinstance(it, Numbers)
            ]
        lengths = (len(part if isinstance(part, list) else part[1]) for part in self._parts)
        self.starts = [0, *accumulate(lengths)]

    def _locate(self, row: int) -> tuple[_Part, int]:
        at = bisect_right(self.starts, row) - 1
        return self._parts[at], row - self.starts[at]

    def workers(self, row: int) -> int:
        part, _ = self._locate(row)
        return worker_count(part) if isinstance(part, list) else 1

    def originals(self, rows: range) -> Sequence[str | None]:
        part, start = self._locate(rows.start)
        return part[start : start + len(rows)] if isinstance(part, list) else [None] * len(rows)

    def read(self, rows: range) -> tuple[list[str], Array, dict[int, Error]]:
        """The names, values and faults of rows that lie in one part."""
        part, start = self._locate(rows.start)
        stop = start + len(rows)
        if isinstance(part, list):
            return part[start:stop], *self._decode(part[start:stop])
        source, samples = part
        names = [f"{source}[{row}]" for row in range(start, stop)] if len(samples) > 1 else [source]
        return names, np.ascontiguousarray(samples[start:stop], np.float32), {}

    def _decode(self, paths: Sequence[str]) -> tuple[Array, dict[int, Error]]:
        with within_memory(f"a batch that starts with {paths[0]}"):
            values = np.empty((len(paths), *self.reader.shape), np.float32)
        faults = {}
        for row, path in enumerate(paths):
            try:
                sample = self.reader(path)
                if self._as_read and len(paths) == 1:
                    return sample[None], {}
                values[row] = sample
            except Error as error:
                faults[row] = error
        return values, faults


def _by_input(inputs: Sequence[Input], names: Sequence[str]) -> dict[str, list[str | Numbers]]:
    given: dict[str, list[str | Numbers]] = {name: [] for name in names}
    for each in inputs:
        if isinstance(each, Labelled):
            if each.input_name not in given:
                raise DataError(
                    f"data was given for `{each.input_name}`, but the network takes {listed(names)}"
                )
            given[each.input_name] += each.inputs
        elif len(names) == 1 or (isinstance(each, Numbers) and all(map(each.key_for, names))):
            for data in given.values():
                data.append(each)
        else:
            raise _unlabelled(each, names)
    return given


def _unlabelled(data: str | Numbers, names: Sequence[str]) -> DataError:
    (source,) = input_files([data])
    if isinstance(data, Numbers) and isinstance(data.content, Path):
        return DataError(
            f"the network takes {listed(names)}, but {source} holds "
            f"{listed(npz_names(data.content))}",
            "name an array after each input",
        )
    example = " ".join(f"{name}={'…' if at else source}" for at, name in enumerate(names))
    return DataError(
        f"the network takes {listed(names)}, and nothing says which of them {source} is for",
        f"write `{example}`, or in Python a mapping from label to data; or give a .npz file "
        "with arrays of those names",
    )
