"""Label smoothing and class weights, which reach a task's loss through its `settings`."""

from collections.abc import Mapping, Sequence

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.errors import Error, listed
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.input_statistics import chunks
from cnndsl.training.settings import BALANCED, Settings, for_each_output


def set_loss_options(tasks: Sequence[Task], data: Dataset, settings: Settings) -> None:
    """A plain value is for every output that can take it. Those of an earlier run are dropped."""
    outputs = [task.output.name for task in tasks]
    for name in ("label_smoothing", "class_weights"):
        given = getattr(settings, name)
        is_plain = not isinstance(given, Mapping) and any(name in it.options for it in tasks)
        values = for_each_output(name, given, outputs, None)
        for at, (task, value) in enumerate(zip(tasks, values, strict=True)):
            task.settings.pop(name, None)
            if value and name in task.options:
                is_weights = name == "class_weights"
                task.settings[name] = _class_weights(task, value, data, at) if is_weights else value
            elif value and not is_plain:
                raise Error(
                    f"{task.output.title} has the task `{task.name}`, which takes no `{name}`",
                    "leave it out, or name another task with --task",
                )


def refuse_options_of_own_losses(tasks: Sequence[Task]) -> None:
    for task in tasks:
        for option in task.settings.keys() & task.options if task.own_loss else ():
            raise Error(f"`{option}` is for built-in losses", "write it into your function")


def _class_weights(task: Task, given: str | list[float], data: Dataset, at: int) -> list[float]:
    """Those of classes are scaled to a mean of 1 over the data. A label's is for its yeses."""
    no, yes = _counts(task, data, at)
    counts = np.concatenate([no, yes]) if task.classifies and len(yes) == 1 else yes
    if given == BALANCED:
        even = counts.sum() / np.count_nonzero(counts) if task.classifies else no
        weights = np.divide(even, counts, np.ones(len(counts)), where=even * counts > 0)
    elif len(weights := np.array(given)) != len(counts):
        raise Error(
            f"`class_weights` has {len(weights)} numbers, and {task.output.title} has "
            f"{len(counts)} classes",
            f"give one for each of {listed(task.classes)}, in that order",
        )
    if task.classifies and not weights @ counts:
        raise Error(f"`class_weights` gives 0 to every class that {data.source} has")
    scaled = weights * counts.sum() / (weights @ counts) if task.classifies else weights
    return [float(each) for each in scaled]


def _counts(task: Task, data: Dataset, at: int) -> Array:
    """For each score, how often its target is no and yes. An ignored position is neither."""
    targets, counts = data.targets[at], np.zeros((2, task.output.shape[-1]))
    assert targets is not None
    for rows in chunks(data):
        y = task.encode(targets.batch(rows)).reshape(-1, counts.shape[1])
        y = y[y[:, 0] >= 0]
        yes = y.sum(0, np.float64)
        counts += len(y) - yes, yes
    return counts
