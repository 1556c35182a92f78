"""Targets that are rows of probabilities: smoothed labels, or a yes or no for each label."""

import numpy as np

from cnndsl import Output, Targets, Task
from cnndsl.errors import DataError
from cnndsl.ops import Array

_TOLERANCE = 2e-3  # of rows that were stored as float16, or as text


def as_probabilities(targets: Targets, output: Output) -> Array | None:
    """Every sample's row, if it has a value from 0 to 1 for each of the output's scores."""
    count = output.shape[-1]
    if targets.classes or not output.is_list or targets.shape not in ((count,), output.shape):
        return None
    rows = targets.batch(np.arange(len(targets))).reshape(-1, count)
    return rows if rows.min() >= 0 and rows.max() <= 1 else None


def sigmoid(scores: Array) -> Array:
    chances: Array = np.exp(-np.logaddexp(0, -scores))
    return chances


def add_up_to_one(rows: Array) -> bool:
    return bool((abs(rows.sum(1) - 1) < _TOLERANCE).all())


def is_smoothed(rows: Array) -> bool:
    """Whether one value stands for yes and one for no, as 1 and 0 or 0.95 and 0.05 do."""
    no, yes = rows.min(), rows.max()
    are_two = ((rows - no < 1e-6) | (yes - rows < 1e-6)).all()
    return bool(are_two and no < 0.5 < yes)


def names_of(task: Task, targets: Targets, count: int) -> tuple[str, ...]:
    """What the columns stand for."""
    if task.classes and targets.names and targets.names != task.classes:
        raise DataError(
            f"the columns of {targets.source} are {', '.join(targets.names):.200}, and the network "
            f"was trained on {', '.join(task.classes):.200}",
            "give the targets in the order of training",
        )
    return task.classes or targets.names or tuple(map(str, range(count)))
