"""The one place that decides which task each output has."""

from collections.abc import Iterator
from math import prod

import numpy as np

from cnndsl.data.box_targets import BoxTargets
from cnndsl.data.dataset import Dataset
from cnndsl.data.folder_sets.mask_names import pair_up
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError, Error, listed
from cnndsl.network.network import Network
from cnndsl.plugging.output import Output
from cnndsl.plugging.registry import Catalog
from cnndsl.plugging.task import Task, stored_task
from cnndsl.training.settings import AUTO, Settings, for_each_output
from cnndsl.weights import Metadata, OutputMetadata

Tasks = Catalog[type[Task]]


def choose_tasks(
    installed: Tasks, network: Network, metadata: Metadata, data: Dataset, settings: Settings
) -> list[Task]:
    """For each output: the task that is named, else the weights', else the one that suits best."""
    names = for_each_output("task", settings.task, network.outputs, AUTO)
    losses = for_each_output("loss", settings.loss, network.outputs, AUTO)
    tasks = []
    for at, output in enumerate(Output.all_of(network, metadata.value_range)):
        stored = next(iter(metadata.outputs[at:]), OutputMetadata())
        targets, loss = data.targets[at], losses[at]
        if names[at] != AUTO:
            task = _started(installed.named(names[at]), output, stored)
        elif kept := _kept(installed, output, stored, targets, loss):
            task = kept
        elif targets is None and len(network.outputs) > 1:
            raise DataError(
                f"{data.source} has no targets for {output.title}",
                f"give it an array named `{output.name}`; or, if it needs none, name its task "
                f"with `--task {output.name}=…`",
            )
        else:
            task = _best(installed, output, stored, targets, loss, data.source)
            if task.from_input or prod(output.shape[:-1]) > 1:
                _refuse_paired_folders(data, task)
        if loss != AUTO:
            _set_loss(task, loss)
        tasks.append(task)
    return tasks


def takes_boxes(installed: Tasks, network: Network, metadata: Metadata, named: object) -> bool:
    """The network says so, and not the data, where a text beside an image may be its caption."""
    names = (named, *(output.task for output in metadata.outputs))
    has_task = any(kind.takes_boxes and name in names for name, kind in installed.items())
    return has_task or any("detects" in node.layer.traits for node in network)


def require_known_task(installed: Tasks, name: str) -> None:
    if name != AUTO:
        installed.named(name)


def require_known_loss(installed: Tasks, loss: str) -> None:
    known = sorted({name for task in installed.values() for name in task.losses})
    if loss != AUTO and loss not in known:
        raise Error(f"`loss` must be one of {', '.join([AUTO, *known])}, not {loss!r}")


def _started(kind: type[Task], output: Output, stored: OutputMetadata) -> Task:
    """What another task decided means nothing to this one, but for the classes."""
    if stored.task is None and stored.classes:  # Another program's list gives them their numbers.
        return kind(output, stored.classes, {"numbered": True})
    return kind(output, stored.classes, stored.settings if stored.task == kind.name else None)


def _kept(
    installed: Tasks, output: Output, stored: OutputMetadata, targets: Targets | None, loss: str
) -> Task | None:
    """Weights keep their task if it can serve, unless the data has classes that are new to it."""
    task = stored_task(installed, output, stored)
    if task is None or loss not in (AUTO, *task.losses) or (rank := task.suits(targets)) < 0:
        return None
    has_others = task.classes and targets is not None and set(targets.classes) - set(task.classes)
    return None if has_others and rank else task


def _best(
    installed: Tasks,
    output: Output,
    stored: OutputMetadata,
    targets: Targets | None,
    loss: str,
    source: str,
) -> Task:
    require_known_loss(installed, loss)
    ranks = dict(_volunteers(installed, output, stored, targets, loss))
    if not ranks and loss == AUTO and isinstance(targets, BoxTargets):
        raise DataError(
            f"{source} has boxes, but {output.title} ends in `{output.ending}`",
            "end it with a `detect` stage",
        )
    if not ranks:
        holds = "no targets" if targets is None else "classes" if targets.classes else "values"
        holds = "boxes" if isinstance(targets, BoxTargets) else holds
        raise DataError(
            f"{source} has {holds}, and no task learns those for {output.title}"
            + ("" if loss == AUTO else f" by {loss}"),
            "choose another --loss, or name the task with --task",
        )
    best = [task for task, rank in ranks.items() if rank == max(ranks.values())]
    if best[1:]:
        raise Error(
            f"the tasks {listed([task.name for task in best])} suit {output.title} equally",
            "name one with --task, or its loss with --loss",
        )
    return best[0]


def _volunteers(
    installed: Tasks, output: Output, stored: OutputMetadata, targets: Targets | None, loss: str
) -> Iterator[tuple[Task, int]]:
    for kind in installed.values():
        task = _started(kind, output, stored)
        reads_them = kind.takes_boxes or not isinstance(targets, BoxTargets)
        if reads_them and loss in (AUTO, *kind.losses) and (rank := task.suits(targets)) > 0:
            yield task, rank


def _refuse_paired_folders(data: Dataset, task: Task) -> None:
    """`noisy/` and `clean/` are read as two classes, and an autoencoder would mix them."""
    if len(data.classes) != 2 or not data.files or (labels := data.labels) is None:
        return
    if pair_up(*([data.name(int(at)) for at in np.flatnonzero(labels == it)] for it in (0, 1))):
        otherwise = "pass `--task autoencoder`" if task.from_input else "end with `dense 2`"
        raise DataError(
            f"the files of {listed(data.classes)} in {data.source} pair up by name, so one of "
            "those may hold the targets",
            "call the folders `images` and `masks`, or give `x` and `y` in a .npz file; if both "
            f"hold inputs, {otherwise}",
        )


def _set_loss(task: Task, loss: str) -> None:
    if loss not in task.losses:
        raise Error(
            f"the task `{task.name}` has no loss `{loss}`",
            f"it has {listed(task.losses)}" if task.losses else "it has only its own",
        )
    task.settings.pop("loss", None)
    if loss != task.loss_name:
        task.settings["loss"] = loss
