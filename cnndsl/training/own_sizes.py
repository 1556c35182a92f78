"""Labelled data at its own sizes, for measuring a fully convolutional network on it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.folder_sets.mask_files import MaskPlaces
from cnndsl.data.formats import SampleReader
from cnndsl.data.targets import Samples, Targets, kept_rows
from cnndsl.errors import DataError
from cnndsl.ops import Shape
from cnndsl.plugging.task import Task
from cnndsl.runtime.sizing import Sizing
from cnndsl.training.sources import Reader


@dataclass(frozen=True)
class OwnSizes:
    """`data` is at the network's size, and tells the tasks what they get. `whole` is not."""

    reader: Reader
    sizing: Sizing
    data: Dataset
    whole: Dataset | None = None

    @staticmethod
    def read(reader: Reader, sizing: Sizing, x: Any, y: Any) -> "OwnSizes":
        try:
            return OwnSizes(reader, sizing, reader.read(x, y, "test"))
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
        return OwnSizes(reader, sizing, _as_read(reader, sizing, whole), whole)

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
