"""Measuring a fully convolutional network on samples of any size, a tile at a time."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.plugging.output import Output, middle_of
from cnndsl.runtime.runner import Runner
from cnndsl.training.objective import Objective
from cnndsl.training.own_sizes import OwnSizes
from cnndsl.training.progress import Watcher
from cnndsl.training.sampling import check_rows
from cnndsl.training.scoring import Scored, Scorer


class TiledScorer(Scorer):
    def __init__(
        self, runner: Runner, objective: Objective, data: Dataset, sizes: OwnSizes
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
