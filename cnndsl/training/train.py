"""`fit`: from a model, data and settings to trained weights. The command line calls it too."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnndsl import zoo
from cnndsl.data.dataset import Dataset
from cnndsl.data.streams import is_stream
from cnndsl.errors import Error
from cnndsl.files import PathLike
from cnndsl.files.temporary import locked
from cnndsl.network.network import Network
from cnndsl.ops import show_shape
from cnndsl.plugging.named_weights import named_weights
from cnndsl.runtime.copies import require_copies_agree
from cnndsl.runtime.precision import note_if_unused
from cnndsl.runtime.runner import Runner
from cnndsl.training.choosing import choose_tasks, takes_boxes
from cnndsl.training.feeds import Streamed, stand_in, stream_of
from cnndsl.training.functions import Functions
from cnndsl.training.held_out import held_out_sets
from cnndsl.training.history import History
from cnndsl.training.loop import Trainer
from cnndsl.training.objective import Objective
from cnndsl.training.optimizers import averaged
from cnndsl.training.planning import planned
from cnndsl.training.progress import Watcher
from cnndsl.training.report import report
from cnndsl.training.resuming import (
    require_same_data,
    require_same_functions,
    require_same_start,
    resumed,
)
from cnndsl.training.sampling import check_scales
from cnndsl.training.scoring import Scorer
from cnndsl.training.settings import HELD_OUT, NAMES, Settings, checked, require_known
from cnndsl.training.sources import Reader
from cnndsl.training.state import TrainingState
from cnndsl.training.transfer import resized_head
from cnndsl.weights import Weights
from cnndsl.weights.weights import with_written_orders

_OTHER_NAMES = (
    "tta",
    *("test", "weights", "classes", "label", "columns", "fit", "sample_rate", "cache_mb"),
    *("ignore", "checkpoint", "resume", "watcher", "transform", "callbacks", "steps_per_epoch"),
    *("verbose", "preview"),  # which `Model.fit` takes
)


def fit(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    test: Any = None,
    tta: bool = False,
    validation: Any = None,
    weights: Weights | PathLike | None = None,
    classes: Any = None,
    label: str | None = None,
    columns: str | Sequence[str] | None = None,
    ignore: int | str | None = None,
    fit: str | None = None,
    sample_rate: int | None = None,
    cache_mb: int | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    watcher: Watcher | None = None,
    loss: Any = None,
    transform: Any = None,
    callbacks: Any = None,
    steps_per_epoch: int | None = None,
    **given: Any,
) -> History:
    """Train `runner`, which keeps the last good weights even if training is cut short.

    `test` is a path or an (x, y) pair to measure on at the end, or True for the data's own test
    part, if it has one. `validation` is the same, or a share to hold out. By default it is the
    data's own validation part; True also holds some out if there is neither part. `weights`
    are trained weights to start from, which may have had another head. `given` are the other
    fields of `Settings`. Each set of data may also be an iterable of batches.
    """
    require_known(given, (*NAMES, *_OTHER_NAMES))
    is_data = isinstance(validation, Dataset | str | os.PathLike | tuple | list)
    is_data = is_data or is_stream(validation)
    functions, given["loss"] = Functions.of(loss, transform, callbacks)
    given["precision"] = given.get("precision") or runner.options.precision
    given = checked({**given, "validation": None if is_data or validation is True else validation})
    if callable(loss) and (given.get("label_smoothing") or given.get("class_weights")):
        raise Error("label smoothing and class weights are parts of the built-in losses only")
    if resume and not checkpoint:
        raise Error("`resume` needs the `checkpoint` file to continue from")
    watcher, installed = watcher or Watcher(), runner.registry.tasks

    state, start = None, runner.weights
    if weights is not None:
        start = named_weights(weights, runner.network, runner.registry)
    if resume and checkpoint and Path(checkpoint).exists():
        state = TrainingState.read(checkpoint)
        if weights is not None:
            require_same_start(state, start)
        start = state.weights
    boxes = takes_boxes(installed, runner.network, start.metadata, given.get("task"))
    if boxes and not start.metadata.task:
        fit = fit or "letterbox"
    changes: dict[str, Any] = {"mode": fit, "sample_rate": sample_rate}
    changes["lossy_images"] = None if state else False  # New training reads images in full.
    start = start.changed(metadata=with_written_orders(start.metadata, runner.network))
    if columns:
        changes["columns"] = (columns,) if isinstance(columns, str) else tuple(columns)
    fitting = replace(start.metadata.fitting, **{k: v for k, v in changes.items() if v is not None})
    how = (label, classes, cache_mb, ignore, start.metadata.outputs, boxes)
    reader = Reader(runner.network, fitting, watcher, *how)
    stream = stream_of(x, y, reader, steps_per_epoch, given, runner.backend.shard()[1])
    data = stand_in(stream, reader) if stream else reader.read(x, y, "train")
    if stream and not state:
        given["batch_size"] = stream.batch_size
    if found := data.fitting:  # Sounds settle their rate, and a table its columns.
        fitting = replace(fitting, columns=found.columns, label_columns=found.label_columns)
        fitting = replace(fitting, sample_rate=found.sample_rate or fitting.sample_rate)
        reader = replace(reader, fitting=replace(fitting, order=found.order or fitting.order))
    start = start.changed(metadata=start.metadata.with_input(fitting=reader.fitting))
    settings = state.settings if state else Settings.of(given)
    takes_share = "validation" in given or (state and settings.validation)
    wanted = validation if is_data else not takes_share
    data, held, testing = held_out_sets(reader, data, wanted, test)
    if held is not None:
        settings = replace(settings, validation=0)
    elif stream and (settings.validation or validation is True):
        raise Error(
            "no share of your own batches can be held out", "give `validation` its own data"
        )
    batch_reader = reader.taught_by(data)

    network = _with_suited_heads(runner, start, data, settings, weights is None and not state)
    if network is not runner.network:
        watcher.resized(network)
        shapes = " and ".join(map(show_shape, network.output_shapes))
        logging.getLogger("cnndsl").info("the network is changed to give %s", shapes)
    if state:
        state = resumed(state, network, given)
        objective, data = Objective.stored(installed, network, state.weights.metadata, data)
    else:
        if validation is True and testing is None and held is None:
            settings = replace(settings, validation=HELD_OUT)
        own = runner.learned_here if weights is None else ()
        scaled = runner.options.check_scale
        state, objective, data = planned(
            installed, network, start, data, settings, given, own, scaled
        )
    if checkpoint:
        require_same_data(state, data, bool(stream))
        require_same_functions(state, functions.names)
    functions.give_losses(objective.tasks)
    if held is not None:
        held = Objective.of(objective.tasks, held)[1]
    exam = None
    if testing is not None:  # checked before training, and not after it
        exam = Objective.stored(installed, network, state.weights.metadata, testing)
        functions.give_losses(exam[0].tasks)
    if tta and not exam:
        raise Error("`tta` is for the test at the end, and there is no test set", "give it --test")
    if tta:
        require_copies_agree(network, objective.tasks)
    for part in (held, testing) if runner.options.check_scale else ():
        if part is not None:
            check_scales(part, state.weights.metadata)

    options = replace(runner.options, precision=state.settings.precision)
    note_if_unused(runner.backend, options)
    if start.quantization:
        logging.getLogger("cnndsl").info("training gives float32 weights, to be quantised again")
    learner = Runner(network, state.weights, runner.registry, runner.backend.name, options)
    streamed = Streamed(stream, batch_reader, objective.tasks) if stream else None
    trainer = Trainer(
        learner, state, objective, data, held, checkpoint, watcher, functions, streamed
    )

    def stops() -> bool:
        if functions.callbacks:  # They may save the model, or run it.
            runner.adopt(averaged(state.weights, state.optimizer), network)
        return functions.stop_after(state.epochs[-1])

    report(state, objective, network, (trainer.data, trainer.held, exam and exam[1]))
    try:
        with locked(Path(trainer.checkpoint)) if trainer.checkpoint else nullcontext():
            trainer.train(stops)
    finally:
        if state.started:
            runner.adopt(state.result, network)
            runner.learned_here = state.fresh
    history = History(state.epochs, state.best_epoch)
    history.ledger = runner.ledger
    if exam:
        scorer = Scorer(runner, runner.weights, *exam, tta)
        history.test = scorer.evaluate(trainer.watcher, "testing")
    return history


def _with_suited_heads(
    runner: Runner, start: Weights, data: Dataset, settings: Settings, goes_on: bool
) -> Network:
    """The network, or a copy with a score for each of the data's classes.

    An untrained network of the user's own is taken as it is written.
    """
    network, registry, metadata = runner.network, runner.registry, start.metadata
    has_learned = metadata.trained or bool(metadata.pretrained)
    if not (has_learned or zoo.name_at(network.source.path)):
        return network
    tasks = choose_tasks(registry.tasks, network, metadata, data, settings)
    for task, targets in zip(tasks, data.targets, strict=True):
        if not task.class_count or targets is None:
            continue
        fewest = 2 if task.classifies else 1  # a classifier's lone score tells two classes apart
        known, labels, scores = task.classes, targets.classes, max(task.class_count, fewest)
        # Some of the known classes need no new head, and a checkpoint already has one.
        count = len(known if set(labels) <= set(known) else labels)
        # A model that goes on training takes numbers as places among its own classes.
        are_places = set(labels) <= set(map(str, range(scores)))
        if fewest <= count != scores and not (are_places and goes_on and has_learned):
            name = task.output.name
            network = resized_head(network, registry.layers, name, task.class_count, count)
    return network
