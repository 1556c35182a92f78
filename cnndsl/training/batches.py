"""Where each epoch's batches come from: a data set that is shuffled, or the user's own batches."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.streams import Batch, Stream, as_pair, is_stream, joined
from cnndsl.errors import Error
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.objective import Objective
from cnndsl.training.settings import checked_value
from cnndsl.training.sources import Reader


class Shuffled:
    def __init__(self, data: Dataset, batch_size: int, processes: int) -> None:
        # A last batch too small to share, or to have a variance, joins the one before it.
        least = min(max(2, processes), batch_size, len(data))
        self._bounds = [*range(0, len(data) - least + 1, batch_size), len(data)]
        self._data, self.steps = data, len(self._bounds) - 1

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Dataset, Array]]:
        """An epoch's batches, each as rows of a data set."""
        order = random.permutation(len(self._data))
        return ((self._data, order[start:stop]) for start, stop in pairwise(self._bounds))


def stream_of(
    x: Any, y: Any, reader: Reader, steps: int | None, given: Container[str], processes: int
) -> Stream | None:
    """If the training data is the user's own batches. `given` are the settings that were."""
    if y is not None or not is_stream(x):
        if steps is not None:
            raise Error("`steps_per_epoch` is for an iterable of batches")
        return None
    if "batch_size" in given:
        raise Error("your own batches keep their size, so give no `batch_size`")
    if processes > 1:
        raise Error("processes cannot share your own batches", "give arrays, or a data set's path")
    return reader.stream(x, 0 if steps is None else checked_value("steps_per_epoch", steps))


def stand_in(stream: Stream, reader: Reader) -> Dataset:
    """A data set to plan by, of an epoch's length: the surveyed samples, repeated if need be."""
    with reader.watcher.working(None, "reading the batches"):
        data = reader.read(*as_pair(stream.survey()), "train")
    notes = () if len(data) == stream.samples else (f"planned from {len(data):,} of the samples",)
    rows = np.arange(max(len(data), stream.samples)) % len(data)
    return replace(data.subset(rows), notes=notes)


@dataclass(frozen=True)
class Streamed:
    """Each batch is read as a validation set is, so that its classes are those of the plan."""

    stream: Stream
    reader: Reader
    tasks: Sequence[Task]

    @property
    def steps(self) -> int:
        return self.stream.steps

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Dataset, Array]]:
        for batch in self._without_lone_end():
            data = Objective.of(self.tasks, self.reader.read(*as_pair(batch), "validation"))[1]
            yield data, np.arange(len(data))

    def _without_lone_end(self) -> Iterator[Batch]:
        batches = iter(self.stream)
        held = next(batches)
        for batch in batches:
            if len(next(iter(batch.values()))) == 1 < self.stream.batch_size:
                held = joined([held, batch])  # One sample has no variance for batchnorm.
            else:
                yield held
                held = batch
        yield held
