"""What a network is asked to learn: a task for each output, and the weight of its loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.data.folders import natural_order
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError, Error, PluginError, WeightsError, listed
from cnndsl.network.network import Network
from cnndsl.network.trace import Trace
from cnndsl.ops import BATCH, Array, Input, Shape, Tensor
from cnndsl.plugging.output import Output
from cnndsl.plugging.task import Task, stored_task
from cnndsl.weights import Metadata, OutputMetadata

COUNTED = ""  # among the measures: 1 for each position that counts in the others


@dataclass(frozen=True)
class Measuring:
    """The tensors that compare a traced network with its targets."""

    targets: list[Tensor]  # an Input for each output
    # By output and name. Each has a row per sample, and a task that learns has a `loss`.
    measures: dict[str, dict[str, Tensor]]

    @property
    def sums(self) -> list[Tensor]:
        return [ops.sum(it) for each in self.measures.values() for it in each.values()]

    def means(self, sums: Sequence[float], samples: int) -> dict[str, dict[str, float]]:
        """From the values of `sums`, added up over batches."""
        left = iter(sums)
        found = {}
        for output, each in self.measures.items():
            means = {name: next(left) / samples / prod(it.shape[1:]) for name, it in each.items()}
            share = means.pop(COUNTED, 1) or 1
            found[output] = {name: mean / share for name, mean in means.items()}
        return found


@dataclass(frozen=True)
class Objective:
    """It is made with its data, whose targets the tasks have then checked and converted."""

    tasks: Sequence[Task]
    target_shapes: Sequence[Shape]  # of one sample, as the losses take them

    @staticmethod
    def of(tasks: Sequence[Task], data: Dataset) -> tuple["Objective", Dataset]:
        pairs = zip(tasks, data.targets, strict=True)
        data = replace(data, targets=tuple(_prepared(*pair, data) for pair in pairs))
        encoded = Objective(tasks, ()).encode(data.arrays([0])[1])
        return Objective(tasks, [each.shape[1:] for each in encoded]), data

    @staticmethod
    def stored(
        installed: Mapping[str, type[Task]], network: Network, metadata: Metadata, data: Dataset
    ) -> tuple["Objective", Dataset]:
        """What weights were trained for."""
        outputs = zip(Output.all_of(network, metadata.value_range), metadata.outputs, strict=True)
        tasks = [task for each in outputs if (task := stored_task(installed, *each))]
        if len(tasks) < len(network.outputs):
            raise WeightsError("the weights name no task for an output")
        return Objective.of(tasks, data)

    def records(self) -> tuple[OutputMetadata, ...]:
        return tuple(OutputMetadata(it.name, it.classes or None, it.settings) for it in self.tasks)

    @property
    def loss_weights(self) -> list[float]:
        return [task.settings.get("loss_weight", 1) for task in self.tasks]

    def encode(self, ys: Sequence[Array]) -> list[Array]:
        pairs = zip(self.tasks, ys, strict=True)
        return [np.ascontiguousarray(task.encode(y), np.float32) for task, y in pairs]

    def measuring(self, traced: Trace) -> Measuring:
        targets: list[Tensor] = []
        measures = {}
        for task, shape, output in zip(self.tasks, self.target_shapes, traced.outputs, strict=True):
            targets.append(target := Input(f"target{len(targets)}", (BATCH, *shape))())
            found = {"loss": _errors(task, output, target)} if task.learns else {}
            found |= task.metrics(output, target)
            for name, tensor in found.items():
                if not (isinstance(tensor, Tensor) and tensor.batched):
                    raise PluginError(
                        f"the `{name}` of the task `{task.name}` must be a tensor with a row per "
                        f"sample, not {tensor!r:.60}",
                        "leave out the mean over the batch; training takes it",
                    )
            if (counted := task.counted(target)) is not None:
                found = {name: it * counted for name, it in found.items()} | {COUNTED: counted}
            measures[task.output.name] = found
        if len(measures) < len(targets):
            raise Error("one layer is listed twice among the outputs", "list it once to train it")
        return Measuring(targets, measures)


def _errors(task: Task, output: Tensor, target: Tensor) -> Tensor:
    if not task.own_loss:
        return task.loss(output, target)
    is_alike = prod(output.shape[1:]) == prod(target.shape[1:])  # as 1x1x10 and 10 are
    try:
        return task.own_loss(ops.reshape(output, target.shape) if is_alike else output, target)
    except TypeError as error:
        raise Error(
            f"the function for `loss` failed: {error}",
            "it gets (output, target) as tensors with no values, so write it with `cnndsl.ops`",
        ) from error


def _prepared(task: Task, targets: Targets | None, data: Dataset) -> Targets | None:
    if task.from_input:
        task.classes = task.prepare(Targets(data.source, data.inputs[0], rows=data.rows)).classes
        return None
    if targets is None:
        raise DataError(
            f"{data.source} has no labels for {task.output.title}",
            "give a folder with a folder per class, or give targets; for files named as cat.1.jpg "
            "is, pass `--label name`",
        )
    if task.classes and (task.takes_boxes or not targets.shape):
        _require_known_numbering(task, targets)
    task.settings.pop("published", None)
    is_new, targets = not task.classes, task.prepare(targets)
    task.classes = targets.classes or targets.names
    if task.class_count and len(task.classes) > max(task.class_count, 1 + task.classifies):
        raise WeightsError(
            f"the weights name {len(task.classes):,} classes, and {task.output.title} scores "
            f"{task.class_count:,}"
        )
    if is_new and targets.names and _are_sorted_words(task.classes):
        task.settings["numbered"] = True
    elif is_new:
        task.settings.pop("numbered", None)
    return targets


def _require_known_numbering(task: Task, targets: Targets) -> None:
    """Words that training put in order itself have no numbers: the data may count otherwise."""
    strangers = set(targets.classes) - set(task.classes)
    are_numbers = strangers and all(name.isdecimal() for name in strangers)
    if are_numbers and _are_sorted_words(task.classes) and not task.settings.get("numbered"):
        raise DataError(
            f"the labels of {targets.source} are numbers, and {task.output.title} was trained on "
            f"words: {listed(task.classes)}",
            "say which word each number stands for with `--classes FILE`, a file with a name on "
            "each line from 0 up; in Python, `classes=` also takes a list",
        )


def _are_sorted_words(classes: Sequence[str]) -> bool:
    has_words = not all(name.isdecimal() for name in classes)
    return has_words and list(classes) == sorted(classes, key=natural_order)
