"""Measuring a fully convolutional network on samples at their full size, a tile at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.folder_sets.mask_files import MaskPlaces
from cnndsl.data.formats import SampleReader
from cnndsl.data.targets import Samples, Targets, kept_rows
from cnndsl.errors import DataError
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.plugging.output import Output, middle_of
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.sizing import Sizing
from cnndsl.training.input_statistics import check_rows
from cnndsl.training.objective import Objective
from cnndsl.training.progress import Watcher
from cnndsl.training.scoring import Scored, Scorer
from cnndsl.training.sources import Reader


@dataclass(frozen=True)
class FullSizeData:
    """`data` has the network's size, for the tasks to check. `whole` is arrays of another size."""

    reader: Reader
    sizing: Sizing
    data: Dataset
    whole: Dataset | None = None

    @staticmethod
    def read(reader: Reader, sizing: Sizing, x: Any, y: Any) -> "FullSizeData":
        try:
            return FullSizeData(reader, sizing, reader.read(x, y, "test"))
        except DataError as error:
            is_folder = isinstance(x, str | Path) and Path(x).is_dir()
            whole = None
            with suppress(DataError):
                whole = None if is_folder else replace(reader, network=None).read(x, y, "test")
            if (
                whole is None
                or whole.input_shape == sizing.shape
                or not sizing.takes(whole.input_shape)
            ):
                raise error from None
        return FullSizeData(reader, sizing, _as_read(reader, sizing, whole), whole)

    @property
    def differ(self) -> bool:
        """Whether any sample is to be run otherwise than in one piece at the network's size."""
        if self.whole or self.sizing.is_tiled(self.sizing.shape):
            return True
        files = self.data.files if self.sizing.full_size and self.data.files else ()
        return any(self.sizing.own_shape(it) not in (None, self.sizing.shape) for it in files)

    def samples(self, tasks: Sequence[Task]) -> Iterator[Dataset]:
        """One at a time, with prepared targets."""
        for at in range(len(self.data)):
            own = self.whole.subset([at]) if self.whole else self._from_files(at)
            blanks = _as_read(self.reader, self.sizing, own).targets
            targets = tuple(
                replace(task.prepare(blank), stored=it.stored)
                if it and blank and not task.from_input
                else None
                for task, blank, it in zip(tasks, blanks, own.targets, strict=True)
            )
            yield replace(own, targets=targets)

    def _from_files(self, at: int) -> Dataset:
        data, file = self.data, self.data.name(at)
        if not (data.files and (shape := self.sizing.own_shape(file))):
            return data.subset([at])
        (row,) = kept_rows(data.rows, [at])
        stored = (it and it.stored for it in data.targets)
        masks = tuple(
            it.resized(row, shape[:-1]) if isinstance(it, MaskPlaces) else None for it in stored
        )
        image = SampleReader(shape, self.sizing.fitting(True))(file)
        return Dataset(data.source, (image[None],), masks, [file])


def _as_read(reader: Reader, sizing: Sizing, own: Dataset) -> Dataset:
    """With blanks of the network's sizes for its maps, and its labels as they were taught."""
    assert reader.network

    def blank(maps: Samples, size: Shape) -> Samples:
        if len(maps.shape) <= len(size):
            return maps
        return np.broadcast_to(np.uint8(0), (maps.shape[0], *size, *maps.shape[len(size) + 1 :]))

    pairs = zip(own.targets, reader.network.output_shapes, strict=False)
    targets: list[Targets | None] = [
        it and replace(it, stored=blank(it.stored, shape[:-1])) for it, shape in pairs
    ]
    inputs = (blank(own.inputs[0], sizing.shape[:-1]),)
    return reader.read(replace(own, inputs=inputs, targets=tuple(targets)), None, "test")


class TiledScorer(Scorer):
    def __init__(
        self, runner: Runner, objective: Objective, data: Dataset, sizes: FullSizeData
    ) -> None:
        super().__init__(runner, runner.weights, objective, data)
        self._own = sizes
        self._last: tuple[Runner, Scorer] | None = None

    def _scored(self, watcher: Watcher, title: str, check_scale: bool) -> Iterator[list[Scored]]:
        with watcher.working(len(self.data), title) as advance:
            for sample in self._own.samples(self.objective.tasks):
                (x,), ys = sample.arrays([0])
                if check_scale:
                    check_rows(sample, self._metadata, np.arange(1), [x])
                tiling = self._own.sizing.tiling(size := x.shape[1:-1])
                names, scorer = list(tiling.shapes), self._scorer_for(tiling.runner)
                ys = [
                    _answered(y, size, tiling.shapes[it], sample.name(0))
                    for y, it in zip(ys, names, strict=True)
                ]
                for tile in tiling.tiles:
                    parts = [tiling.cut(y, tile, it) for y, it in zip(ys, names, strict=True)]
                    found = scorer.score([tiling.cut(x, tile)], parts)
                    yield [
                        it.within(tiling.windows(name, tile)[1])
                        for it, name in zip(found, names, strict=True)
                    ]
                advance(1)

    def _scorer_for(self, runner: Runner) -> Scorer:
        if not self._last or self._last[0] is not runner:
            tasks, shapes = [copy(task) for task in self.objective.tasks], []
            outputs = Output.all_of(runner.network, runner.metadata.value_range)
            for task, output, shape in zip(
                tasks, outputs, self.objective.target_shapes, strict=True
            ):
                task.output = output
                shapes.append((*output.shape[:-1], *shape[len(output.shape) - 1 :]))
            self._last = runner, Scorer(runner, runner.weights, Objective(tasks, shapes), self.data)
        return self._last[1]


def _answered(y: Array, size: Shape, output: Shape, source: str) -> Array:
    """The part of the targets that an output of that shape answers for."""
    given = y.shape[1 : len(size) + 1]
    if given != output[:-1] and (given != size or any(np.less(given, output[:-1]))):
        raise DataError(
            f"the network gives {show_shape(output)} for {source}, but its targets are "
            f"{show_shape(y.shape[1:])}"
        )
    return middle_of(y, output[:-1])
