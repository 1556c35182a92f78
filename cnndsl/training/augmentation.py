"""Augmentation in training, with every target kept true to its input."""

from collections.abc import Sequence

import numpy as np

from cnndsl.data.augment import Augmentation, mixed, parsed
from cnndsl.data.dataset import Dataset
from cnndsl.data.move import Move
from cnndsl.errors import DataError, Error
from cnndsl.network.network import Network
from cnndsl.network.trace import index_counts
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.plugging.task import Task
from cnndsl.training.objective import Objective
from cnndsl.training.progress import Preview
from cnndsl.training.settings import Settings
from cnndsl.training.user_functions import Functions
from cnndsl.weights import Metadata

_IF_THEY_STAY = (
    "if they stay true, as an age does and a position does not, pass --fixed-targets "
    "(`fixed_targets=True`)"
)


def movable_size(data: Dataset, shift: float) -> Shape:
    """The spatial sizes of the first input that has any. Vectors are never moved."""
    sizes = [size for each in data.inputs if (size := each.shape[1:-1])]
    if not sizes:
        raise Error("a vector has no axis to be flipped or shifted along")
    if len(set(map(len, sizes))) > 1:
        raise Error("inputs with different numbers of axes cannot be flipped or shifted together")
    if shift >= max(sizes[0]):
        raise Error(f"a shift of {shift:g} moves the whole input out of view")
    return sizes[0]


def moved_inputs(xs: Sequence[Array], move: Move) -> list[Array]:
    return [np.ascontiguousarray(move.apply(x)) if x.ndim > 2 else x for x in xs]


def augmentation_of(settings: Settings, tasks: Sequence[Task]) -> Augmentation:
    """`flip` and `shift` are short for `flip=random,shift=N,gap=0`, or `gap=edge` under maps."""
    if words := parsed(settings.augment):
        gap = next((task.gap for task in tasks if task.gap != Task.gap), Task.gap)
    else:
        gap = "edge" if any(task.per_position for task in tasks) else 0
    flags = {"flip": "random" * settings.flip, "shift": settings.shift}
    # The flags come last, as the words may be a task's default.
    words |= {"gap": words.get("gap", gap)} | {name: it for name, it in flags.items() if it}
    return Augmentation(**words)


class Augmenter:
    """From a batch as the data set gives it to the batch that the network and the losses get."""

    def __init__(
        self,
        network: Network,
        metadata: Metadata,
        objective: Objective,
        data: Dataset,
        settings: Settings,
        how: Augmentation,
        functions: Functions,
    ) -> None:
        self._functions, self._objective, self._inputs = functions, objective, metadata.inputs
        self._how, self._fixed = how, settings.fixed_targets
        changes_values = how.rotate or how.zoom or how.color or how.erase or how.mixup
        self.active = bool(how.moves or changes_values or functions.transform)
        if changes_values and index_counts(network):
            raise Error("an input of indices can only be flipped and shifted")
        if how.moves or how.color or how.erase:
            self._size = movable_size(data, how.shift)
            for word in ("vflip", "rotate", "color"):
                if getattr(how, word) and sum(length > 1 for length in self._size[-2:]) < 2:
                    raise Error(
                        f"`{word}` is for images and volumes, and the input is a signal",
                        "a signal takes flip, shift, zoom, erase and mixup",
                    )
        for task in objective.tasks:
            if how.mixup and not task.mixes:
                raise DataError(f"`mixup` cannot blend the targets of the task `{task.name}`")
            if how.color and task.in_target_units and not (task.from_input or self._fixed):
                raise DataError(
                    f"`color` would change the input, and not the targets of {task.output.title}",
                    _IF_THEY_STAY,
                )
        # Each sample is mirrored in every other epoch, so that two epochs show all there is.
        self._first_turns = np.random.default_rng([settings.seed, 0, 1]).random(len(data)) < 0.5
        # Targets that cannot follow a move stop the run now, before anything is compiled.
        self._augmented(*data.arrays([0]), np.random.default_rng(0))

    def turns(self, rows: Array, epoch: int) -> Array:
        return np.asarray(self._first_turns[rows] ^ bool(epoch % 2))

    def encoded(self, batch: Preview) -> tuple[list[Array], list[Array]]:
        """The inputs, and the targets as the losses take them."""
        ys = self._objective.encode(batch.ys)
        for y, shape in zip(ys, self._objective.target_shapes, strict=True):
            if y.shape[1:] != shape:
                raise DataError(f"`transform` gave targets of another shape: {show_shape(y.shape)}")
        return list(batch.xs), ys if batch.shares is None else [mixed(y, batch.shares) for y in ys]

    def changed(
        self,
        xs: Sequence[Array],
        ys: Sequence[Array],
        random: np.random.Generator,
        turns: Array | None = None,
    ) -> Preview:
        """`turns` says which samples are mirrored."""
        tasks = self._objective.tasks
        xs, ys = self._functions.transformed(*self._augmented(xs, ys, random, turns), random)
        for task, y in zip(tasks, ys, strict=True) if self._functions.transform else ():
            if task.classifies and y.dtype.kind in "iu" and y.max() >= len(task.classes):
                raise DataError(
                    f"`transform` gave the class {y.max()}",
                    f"the {len(task.classes)} classes are numbered from 0",
                )
        shares = self._how.mixup_shares(random, len(xs[0])) if self._how.mixup else None
        xs = xs if shares is None else [mixed(x, shares) for x in xs]
        return Preview(xs, ys, shares, tasks, self._inputs)

    def _augmented(
        self,
        xs: Sequence[Array],
        ys: Sequence[Array],
        random: np.random.Generator,
        turns: Array | None = None,
    ) -> tuple[list[Array], list[Array]]:
        """Moved, recoloured and erased. It may write into `xs`."""
        how, tasks = self._how, self._objective.tasks
        if how.moves:
            move = how.move(random, len(xs[0]), self._size, turns)
            xs = moved_inputs(xs, move)
            ys = [self._moved(task, y, move) for task, y in zip(tasks, ys, strict=True)]
        maps = [(x, stored) for x, stored in zip(xs, self._inputs, strict=True) if x.ndim > 2]
        for x, stored in maps if how.color else ():
            how.recolour(random, x, *stored.value_range or (x.min(), x.max()))
        # An autoencoder learns to restore what is erased.
        ys = [xs[0].copy() if it.from_input else y for it, y in zip(tasks, ys, strict=True)]
        for x, stored in maps if how.erase else ():
            how.erase_patches(random, x, np.array(stored.mean or np.mean(stored.value_range or 0)))
        return list(xs), ys

    def _moved(self, task: Task, y: Array, move: Move) -> Array:
        moved = y if task.from_input else task.move(y, move)
        if moved is None and not self._fixed:
            raise DataError(
                f"a flip or shift would move the input, and the targets of {task.output.title} "
                "cannot follow it",
                _IF_THEY_STAY,
            )
        return y if moved is None else moved
