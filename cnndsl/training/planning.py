"""Setting a run up: the task, what is stored with the weights, and the settings left open."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset, listed
from cnndsl.data.ranges import check_range
from cnndsl.errors import DataError, Error
from cnndsl.network.network import Network
from cnndsl.ops import Array
from cnndsl.training import transfer
from cnndsl.training.objective import (
    CLASS_TASKS,
    Objective,
    choose_task,
    matched,
    output_bounds,
)
from cnndsl.training.optimizers import OPTIMIZERS
from cnndsl.training.run import Run, digest
from cnndsl.training.settings import Settings
from cnndsl.training.step import by_output
from cnndsl.weights import Metadata, Weights

_SAMPLED_VALUES = 400_000
_VALUES_PER_BATCH = 1 << 28
_MAY_CHANGE_ON_RESUME = ("epochs", "lr")
_LINEAR = ("conv", "convtranspose", "dense")
_KEEPS_SCALE = ("relu", "leakyrelu", "upsample", "pixelshuffle", "crop", "flatten", "avgpool")


def sample(data: Dataset) -> tuple[Array, Array]:
    """Enough samples to measure by, and always the same ones."""
    count = min(len(data), max(32, _SAMPLED_VALUES // prod(data.input_shape)))
    return data.batch(np.sort(np.random.default_rng(0).choice(len(data), count, replace=False)))


def fingerprint(data: Dataset) -> str:
    """Checkpoints store it, so it rests on nothing that may change, such as NumPy's generator."""
    whole = hashlib.sha256(repr((len(data), data.classes)).encode())
    some = data.batch(range(0, len(data), len(data) // 32 + 1))
    for part in (*some, *([data.labels] if data.task == "classes" else [])):
        whole.update(part.tobytes())
    return whole.hexdigest()[:16]


def new_run(
    network: Network, weights: Weights, data: Dataset, settings: Settings, new: tuple[str, ...]
) -> Run:
    """`new` names the layers that hold initial values among trained ones."""
    trained = weights.metadata.trained
    if settings.freeze and not trained:
        raise Error("there are no trained weights to freeze", "name them with --weights")
    task = choose_task(network, data, settings.loss)
    if weights.metadata.task == "regression" and settings.loss == "auto" and data.task != "none":
        task = "regression"
    if task in CLASS_TASKS and len(data.classes) == 1 and not weights.metadata.classes:
        raise DataError(
            f"{data.source} has one class, `{data.classes[0]}`, so there is nothing to tell apart",
            "name the folder that directly holds a folder for each class"
            if data.files and task == "classes"
            else None,
        )
    if task in CLASS_TASKS and _needs_new_head(weights.metadata, data):
        new = transfer.last_learning_layer(network)
        weights = transfer.restarted(network, weights, new, settings.seed)
    labels, known = data.classes, weights.metadata.classes
    data = matched(network, data, task, known)
    if task in CLASS_TASKS and known and not set(labels) <= set(known):
        logging.getLogger("cnndsl").info(
            "the labels 0, 1… stand for the weights' classes, %s; --classes gives others",
            listed(known, 3),
        )

    x, y = sample(data)
    check_range(x, weights.metadata.value_range, data.source)
    metadata = (
        replace(weights.metadata, trained=True)
        .with_input(value_range=weights.metadata.value_range or (float(x.min()), float(x.max())))
        .with_output(task=task, classes=data.classes or None)
    )
    # Trained weights expect the standardisation that they were trained with, even if it is none.
    if not trained and not network.input.arguments:
        metadata = _standardising(metadata, x)

    frozen = transfer.frozen_layers(network, settings.freeze, new)
    retunes = trained and any(it.params and it.name not in (*frozen, *new) for it in network)
    retunes = retunes and settings.freeze is not True
    run = Run(
        _completed(settings, network, len(data), retunes),
        weights.changed(metadata=metadata),
        frozen=frozen,
    )
    objective = Objective.of(network, metadata, data)
    if task not in CLASS_TASKS:
        _suit_targets(run, network, objective, y, tuple(network.nodes) if not trained else new)
    return run


def _needs_new_head(metadata: Metadata, data: Dataset) -> bool:
    """Whether the data has other classes than the head was trained for, and as many."""
    if not metadata.classes:
        return False
    try:
        data.with_classes(metadata.classes)
    except DataError as error:
        if len(metadata.classes) == len(data.classes):
            return True
        error.help = (
            f"for a new head, give the network's last layer {len(data.classes)} outputs, not "
            f"{len(metadata.classes)}; the layers before it keep their weights"
        )
        raise
    return False


def _standardising(metadata: Metadata, x: Array) -> Metadata:
    channels = np.ascontiguousarray(x.reshape(-1, x.shape[-1]).T, np.float64)
    mean, std = channels.mean(1), channels.std(1)
    std[std < 1e-30] = std.max() if std.max() >= 1e-30 else 1
    return metadata.with_input(mean=tuple(mean.tolist()), std=tuple(std.tolist()))


def _completed(settings: Settings, network: Network, samples: int, retunes: bool) -> Settings:
    """A small data set gets smaller batches and more epochs, so that it has steps enough."""
    fitting = _VALUES_PER_BATCH // sum(prod(node.shape) for node in network)
    suited = max(1, min(128, max(8, samples // 50), fitting))
    batch_size = settings.batch_size or 2 ** (suited.bit_length() - 1)
    return replace(
        settings,
        batch_size=batch_size,
        epochs=settings.epochs or min(30, max(5, ceil(500 * batch_size / samples))),
        # Full-sized steps would undo what trained layers have learned.
        lr=settings.lr or OPTIMIZERS[settings.optimizer].default_lr / (10 if retunes else 1),
    )


def _suit_targets(
    run: Run, network: Network, objective: Objective, y: Array, fresh: tuple[str, ...]
) -> None:
    """Let the last layer reach targets that lie far from -1 to 1, such as grey levels."""
    targets, (low, high) = objective.encode(y), output_bounds(network)
    last = network.nodes[network.outputs[0]]
    if objective.rescale:
        logging.getLogger("cnndsl").info(
            "the network ends in `%s`, so it learns to redraw its input on a scale of %g to %g",
            *(last.kind, low, high),
        )
    elif targets.min() < low - 1e-3 or targets.max() > high + 1e-3:
        raise DataError(
            f"the targets go from {targets.min():g} to {targets.max():g}, but the network ends in "
            f"`{last.kind}`, which gives {low} to {high}",
            f"scale the targets, or remove the `{last.kind}`",
        )
    while last.kind in _KEEPS_SCALE:
        last = network.nodes[last.inputs[0]]
    # Each output of a dense layer may be another quantity, such as a price and a weight.
    apart = last.kind == "dense" and last.shape == objective.shape
    columns = targets.reshape(-1, targets.shape[-1] if apart else 1)
    centers, spreads = columns.mean(0, np.float64), columns.std(0, np.float64)
    ordinary = abs(centers).max() <= 2 and 0.02 <= spreads.max() <= 2
    if ordinary or not spreads.any() or last.kind not in _LINEAR or not last.weights:
        return
    run.units = tuple(np.where(spreads > 0, spreads, spreads[spreads > 0].min()).tolist())
    run.head = tuple(weight.key for weight in last.weights)
    if last.name in fresh:
        scaled = {
            name: run.weights[name] * by_output(run.units, run.weights[name].ndim)
            + (centers if name.endswith(".bias") else 0)
            for name in run.head
        }
        run.weights = run.weights.changed(scaled)


def resumed(run: Run, network: Network, given: Mapping[str, Any]) -> Run:
    """The run goes on with its own settings. Those that are given again must be the same."""
    for name, value in given.items():
        if name not in _MAY_CHANGE_ON_RESUME and value != (stored := getattr(run.settings, name)):
            raise Error(
                f"{run.weights.origin} was made with {name}={stored}, not {value}",
                "leave the setting out to continue that run, or start a new one",
            )
    return replace(
        run,
        settings=replace(run.settings, **given),
        weights=run.weights.matched_to(network),
        earlier=(*run.earlier, digest(run.result)),
    )
