"""Setting training up: what is stored with the weights, and the settings that were left open."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError, Error
from cnndsl.network.network import Network
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.training import transfer
from cnndsl.training.choosing import choose_tasks
from cnndsl.training.initialization import with_imprinted_head, with_measured_weights
from cnndsl.training.input_statistics import is_full_size, sample, with_measured_inputs
from cnndsl.training.loss_options import set_loss_options
from cnndsl.training.objective import Objective
from cnndsl.training.optimizers import OPTIMIZERS
from cnndsl.training.settings import Settings, for_each_output
from cnndsl.training.state import TrainingState, digest
from cnndsl.training.target_scaling import Scale, suited_scale
from cnndsl.weights import Weights

_VALUES_PER_BATCH = 1 << 28
# Full-sized steps would undo what trained layers have learned. The first gradients that come
# through new layers are noise, so beside those the share of the rate is smaller still.
_RETUNE, _RETUNE_BESIDE_NEW = 0.1, (0.003, 0.03)
# Within those bounds it grows with the labels, since a large network soon learns a few by heart.
_RETUNE_PER_LABEL = 1e-5


def planned(
    runner: Runner,
    network: Network,
    stored: Weights,
    data: Dataset,
    settings: Settings,
    given: Mapping[str, Any],
    learned_here: tuple[str, ...] = (),
    check_scale: bool = True,
) -> tuple[TrainingState, Objective, Dataset]:
    """The state before the first step. `stored` may have had another head.

    `given` are the settings that the user chose. `learned_here` are the layers that an earlier
    `fit` of this model took from initial values.
    """
    weights, new = transfer.with_new_head(network, stored, settings.seed)
    trained = weights.metadata.trained
    if settings.freeze and not trained:
        raise Error("there are no trained weights to freeze", "name them with --weights")
    metadata = with_measured_inputs(weights, network, data, check_scale)
    tasks = choose_tasks(runner.registry.tasks, network, metadata, data, settings)
    shares = for_each_output("loss_weights", settings.loss_weights, network.outputs, None)
    for task, targets, share in zip(tasks, data.targets, shares, strict=True):
        if not task.learns:
            raise Error(
                f"the task `{task.name}` has no loss, so {task.output.title} cannot be trained",
                'keep its backbone under a new head, with `network "FILE" until=STAGE`',
            )
        if share is not None:
            task.settings["loss_weight"] = share
        if task.class_count and targets is not None and _needs_new_head(task, targets, data):
            head = transfer.head_of(network, task.output.name)
            weights = transfer.restarted(network, weights, head, settings.seed)
            new, task.classes = (*new, *head), ()
    objective, data = Objective.of(tasks, data)
    full_size = all(task.per_position for task in tasks) and is_full_size(data)
    metadata = metadata.with_input(full_size=full_size)
    defaults = {name: value for task in tasks[::-1] for name, value in task.defaults.items()}
    settings = replace(Settings.of(given, defaults), validation=settings.validation)
    set_loss_options(tasks, data, settings)

    arrays, scales = dict(weights), [Scale()] * len(tasks)
    if any(task.in_target_units for task in tasks):
        fresh = new if trained else network.nodes
        scales = [
            suited_scale(network, task.output, y, arrays, fresh)
            if task.in_target_units
            else Scale()
            for task, y in zip(tasks, objective.encode(sample(data)[1]), strict=True)
        ]
    frozen = transfer.frozen_layers(network, settings.freeze, new)
    # A second round, as after freezing, still gives the pretrained layers their lower rate.
    added = (new or metadata.added) if trained else ()
    own = (*added, *learned_here) if trained else tuple(network.nodes)
    learning = [it.name for it in network if it.weights and it.name not in frozen]
    retuned = () if settings.freeze is True else tuple(it for it in learning if it not in own)
    if "retune" in given and not retuned:
        raise Error("`retune` is for trained layers, and none learn", "name them with --weights")
    labels = len(data) * max(prod(task.output.shape[:-1]) for task in tasks)
    settings, retuned = _with_rates(settings, "lr" in given, retuned, len(learning), labels)
    metadata = replace(metadata, trained=True, outputs=objective.records(), added=added)
    weights = weights.changed(arrays, metadata)
    weights = with_imprinted_head(runner, network, weights, stored, tasks, data, new)
    state = TrainingState(
        _completed(settings, network, len(data)),
        with_measured_weights(weights, network, data, new if trained else network.nodes),
        frozen=frozen,
        scales=tuple(scales),
        began_with=digest(stored),
        retuned=retuned,
        fresh=own,
    )
    return state, objective, data


def _needs_new_head(task: Task, targets: Targets, data: Dataset) -> bool:
    """Whether the data has other classes than the head was trained for, and as many."""
    known, labels = task.classes, targets.classes
    if task.classifies and len(labels) == 1 and not known:
        raise DataError(
            f"{targets.source} has one class, `{labels[0]}`, so there is nothing to tell apart",
            "name the folder that directly holds a folder for each class"
            if data.files and not targets.shape
            else None,
        )
    if not known or set(labels) <= set(known):
        return False
    try:
        replace(targets, names=()).with_classes(known)  # New names may be for new classes.
    except DataError as error:
        if len(known) == len(labels):
            return True
        error.help = (
            f"for a new head, give the network's last layer {len(labels)} outputs, not "
            f"{len(known)}; the layers before it keep their weights"
        )
        raise
    return False


def _with_rates(
    settings: Settings, lr_is_given: bool, trained: tuple[str, ...], learning: int, labels: int
) -> tuple[Settings, tuple[str, ...]]:
    """Of the layers that are `learning`, those that are `trained` may get a rate of their own."""
    lr = settings.lr or OPTIMIZERS[settings.optimizer].default_lr
    has_new = len(trained) < learning
    beside_new = float(np.clip(labels * _RETUNE_PER_LABEL, *_RETUNE_BESIDE_NEW))
    share = settings.retune or (1 if lr_is_given else beside_new if has_new else _RETUNE)
    if not trained or share == 1:
        return replace(settings, lr=lr), ()
    if has_new or settings.retune:
        return replace(settings, lr=lr, retune=share), trained
    return replace(settings, lr=lr * share), ()


def _completed(settings: Settings, network: Network, samples: int) -> Settings:
    """A small data set gets smaller batches and more epochs, so that it has steps enough."""
    most = _VALUES_PER_BATCH // sum(prod(node.shape) for node in network)
    suited = max(1, min(128, max(8, samples // 50), most))
    batch_size = settings.batch_size or 2 ** (suited.bit_length() - 1)
    return replace(
        settings,
        batch_size=batch_size,
        epochs=settings.epochs or min(30, max(5, ceil(500 * batch_size / samples))),
    )
