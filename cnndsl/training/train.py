"""`fit`: from a model, data and settings to trained weights. The command line calls it too."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.errors import Error
from cnndsl.files import PathLike
from cnndsl.files.temporary import locked
from cnndsl.network.network import Network
from cnndsl.plugging.named_weights import named_weights
from cnndsl.runtime.precision import note_if_unused
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.tta import require_copies_agree
from cnndsl.training.batches import Streamed, stream_of
from cnndsl.training.head_resizing import with_suited_heads
from cnndsl.training.held_out import Parts, is_data
from cnndsl.training.history import History
from cnndsl.training.input_statistics import check_scales
from cnndsl.training.loop import Trainer
from cnndsl.training.loss_options import refuse_options_of_own_losses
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
from cnndsl.training.scoring import Scorer
from cnndsl.training.settings import NAMES, Settings, checked, require_known
from cnndsl.training.sources import Reader
from cnndsl.training.state import TrainingState
from cnndsl.training.user_functions import Functions
from cnndsl.weights import Metadata, Weights
from cnndsl.weights.weights import with_written_orders

_logger = logging.getLogger("cnndsl")


class _Plan(NamedTuple):
    """All that is settled before the first step. The tasks have prepared the data's targets."""

    network: Network
    state: TrainingState
    objective: Objective
    data: Dataset
    held: Dataset | None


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
    require_known(given, _fit, *NAMES, "verbose", "preview")  # `Model.fit` takes those two
    functions, given["loss"] = Functions.of(loss, transform, callbacks)
    given["precision"] = given.get("precision") or runner.options.precision
    given["validation"] = None if validation is True or is_data(validation) else validation
    given, watcher = checked(given), watcher or Watcher()
    start, earlier = _starting_point(runner, weights, checkpoint, resume)

    task = given.get("task")
    reader = Reader.of(runner, start.metadata, task, watcher, label, classes, cache_mb, ignore)
    fitting = _fitting(start.metadata, reader.boxes, fit, sample_rate, columns, is_new=not earlier)
    reader = replace(reader, fitting=fitting)
    stream = stream_of(x, y, reader, steps_per_epoch, given, runner.backend.shard()[1])
    has_share = "validation" in given or bool(earlier and earlier.settings.validation)
    parts = Parts.read(reader, stream, x, y, validation, test, has_share)

    plan = _plan(runner, start, earlier, parts, given, goes_on=weights is None and not earlier)
    functions.give_losses(plan.objective.tasks)
    refuse_options_of_own_losses(plan.objective.tasks)
    if checkpoint:
        require_same_data(plan.state, plan.data, bool(stream))
        require_same_functions(plan.state, functions.names)
    tested = _test_set(runner, plan, parts.test, functions, tta)

    history = _train(runner, plan, parts, tested and tested[1], functions, checkpoint)
    if tested:
        watcher = Watcher() if runner.backend.shard()[0] else watcher
        history.test = Scorer(runner, runner.weights, *tested, tta).evaluate(watcher, "testing")
    return history


_fit = fit  # Within it, `fit` is the setting.


def _starting_point(
    runner: Runner, weights: Weights | PathLike | None, checkpoint: PathLike | None, resume: bool
) -> tuple[Weights, TrainingState | None]:
    """The weights to start from, and the run that they belong to if one is continued."""
    if resume and not checkpoint:
        raise Error("`resume` needs the `checkpoint` file to continue from")
    state, start = None, runner.weights
    if weights is not None:
        start = named_weights(weights, runner.network, runner.registry)
    if resume and checkpoint and Path(checkpoint).exists():
        state = TrainingState.read(checkpoint)
        if weights is not None:
            require_same_start(state, start)
        start = state.weights
    if start.quantization:
        _logger.info("training gives float32 weights, to be quantised again")
    return start.changed(metadata=with_written_orders(start.metadata, runner.network)), state


def _fitting(
    stored: Metadata,
    boxes: bool,
    mode: str | None,
    sample_rate: int | None,
    columns: str | Sequence[str] | None,
    is_new: bool,
) -> Fitting:
    """How files become samples: as was asked, and otherwise as the weights say."""
    changes: dict[str, Any] = {"mode": mode, "sample_rate": sample_rate}
    if boxes and not (mode or stored.task):
        changes["mode"] = "letterbox"
    if columns:
        changes["columns"] = (columns,) if isinstance(columns, str) else tuple(columns)
    if is_new:  # New training reads images in full.
        changes["lossy_images"] = False
    return replace(stored.fitting, **{name: it for name, it in changes.items() if it is not None})


def _plan(
    runner: Runner,
    start: Weights,
    earlier: TrainingState | None,
    parts: Parts,
    given: Mapping[str, Any],
    goes_on: bool,
) -> _Plan:
    """`goes_on` says that a new run starts from the model's own weights."""
    installed, data, scaled = runner.registry.tasks, parts.training, runner.options.check_scale
    start = start.changed(metadata=start.metadata.with_input(fitting=parts.reader.fitting))
    if parts.stream and not earlier:
        given = {**given, "batch_size": parts.stream.batch_size}
    settings = parts.suited(earlier.settings if earlier else Settings.of(given))
    network = with_suited_heads(runner, start, data, settings, goes_on)
    if network is not runner.network:
        parts.reader.watcher.resized(network)
        _logger.info("the network's last layer is resized for the data's classes")
    if earlier:
        state = resumed(earlier, network, given)
        objective, data = Objective.stored(installed, network, state.weights.metadata, data)
    else:
        own = runner.learned_here if goes_on else ()
        state, objective, data = planned(runner, network, start, data, settings, given, own, scaled)
    held = None if parts.held is None else Objective.of(objective.tasks, parts.held)[1]
    for part in (held, parts.test) if scaled else ():
        if part is not None:
            check_scales(part, state.weights.metadata)
    return _Plan(network, state, objective, data, held)


def _test_set(
    runner: Runner, plan: _Plan, test: Dataset | None, functions: Functions, tta: bool
) -> tuple[Objective, Dataset] | None:
    """The test at the end, as `evaluate` would set it. A mistake in it is found before training."""
    if tta and test is None:
        raise Error("`tta` is for the test at the end, and there is no test set", "give it --test")
    if tta:
        require_copies_agree(plan.network, plan.objective.tasks)
    if test is None:
        return None
    metadata = plan.state.weights.metadata
    objective, test = Objective.stored(runner.registry.tasks, plan.network, metadata, test)
    functions.give_losses(objective.tasks)
    return objective, test


def _train(
    runner: Runner,
    plan: _Plan,
    parts: Parts,
    test: Dataset | None,
    functions: Functions,
    checkpoint: PathLike | None,
) -> History:
    network, state, objective, data, held = plan
    options = replace(runner.options, precision=state.settings.precision)
    note_if_unused(runner.backend, options)
    learner = Runner(network, state.weights, runner.registry, runner.backend.name, options)
    streamed = None
    if parts.stream:
        parts.stream.skip(len(state.epochs))
        streamed = Streamed(parts.stream, parts.reader.taught_by(parts.training), objective.tasks)
    trainer = Trainer(
        learner, state, objective, data, held, checkpoint, parts.reader.watcher, functions, streamed
    )

    def stops() -> bool:
        if functions.callbacks:  # They may save the model, or run it.
            runner.adopt(averaged(state.weights, state.optimizer), network)
        return functions.stop_after(state.epochs[-1])

    report(state, objective, network, (trainer.data, trainer.held, test))
    try:
        with locked(Path(trainer.checkpoint)) if trainer.checkpoint else nullcontext():
            trainer.train(stops)
    finally:
        if state.started:
            runner.adopt(state.result, network)
            runner.learned_here = state.fresh
    history = History(state.epochs, state.best_epoch)
    history.ledger = runner.ledger
    return history
