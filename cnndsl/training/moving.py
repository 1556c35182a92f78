"""Flips and shifts in training, with every target kept true to its input."""

from collections.abc import Sequence

import numpy as np

from cnndsl.data.augment import Move
from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError, Error
from cnndsl.ops import Array, Shape
from cnndsl.plugging.task import Task
from cnndsl.training.settings import Settings


def movable_size(data: Dataset, shift: int) -> Shape:
    """The spatial sizes of the first input that has any. Vectors are never moved."""
    sizes = [size for each in data.inputs if (size := each.shape[1:-1])]
    if not sizes:
        raise Error("a vector has no axis to be flipped or shifted along")
    if len(set(map(len, sizes))) > 1:
        raise Error("inputs with different numbers of axes cannot be flipped or shifted together")
    if shift >= max(sizes[0]):
        raise Error(f"a shift of {shift} moves the whole input out of view")
    return sizes[0]


def moved_inputs(xs: Sequence[Array], move: Move) -> list[Array]:
    return [np.ascontiguousarray(move.apply(x)) if x.ndim > 2 else x for x in xs]


class Augmenter:
    def __init__(self, tasks: Sequence[Task], data: Dataset, settings: Settings) -> None:
        self._tasks, self._settings = tasks, settings
        self._size = movable_size(data, settings.shift)
        self(*data.arrays([0]), np.random.default_rng(0))  # so that it stops before training

    def __call__(
        self, xs: Sequence[Array], ys: Sequence[Array], random: np.random.Generator
    ) -> tuple[list[Array], list[Array]]:
        # Under a mask the gap repeats the edge, so that every position keeps a true target.
        has_maps, settings = any(task.per_position for task in self._tasks), self._settings
        move = Move.drawn(random, len(xs[0]), self._size, settings.flip, settings.shift, has_maps)
        inputs = moved_inputs(xs, move)
        pairs = zip(self._tasks, ys, strict=True)
        return inputs, [inputs[0] if it.from_input else self._moved(it, y, move) for it, y in pairs]

    def _moved(self, task: Task, y: Array, move: Move) -> Array:
        moved = task.move(y, move)
        if moved is None and not self._settings.fixed_targets:
            raise DataError(
                f"a flip or shift would move the input, and the targets of {task.output.title} "
                "cannot follow it",
                "if they stay true, as an age does and a position does not, pass --fixed-targets "
                "(`fixed_targets=True`)",
            )
        return y if moved is None else moved
