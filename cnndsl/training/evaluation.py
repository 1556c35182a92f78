"""Measuring a network on labelled data."""

import logging
from dataclasses import replace
from math import isnan
from typing import Any

from cnndsl.errors import Error
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.sizing import Sizing
from cnndsl.runtime.tta import require_copies_agree
from cnndsl.training.augmentation import movable_size
from cnndsl.training.choosing import choose_tasks
from cnndsl.training.full_size import FullSizeData, TiledScorer
from cnndsl.training.objective import Objective
from cnndsl.training.progress import Watcher
from cnndsl.training.results import Evaluation
from cnndsl.training.scoring import Scorer
from cnndsl.training.settings import AUTO, Settings, checked_value, require_known
from cnndsl.training.sources import Reader
from cnndsl.training.user_functions import Functions

_logger = logging.getLogger("cnndsl")


def evaluate(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    shift: int = 0,
    tta: bool = False,
    task: Any = AUTO,
    loss: Any = None,
    label: str | None = None,
    classes: Any = None,
    ignore: int | str | None = None,
    full_size: bool | None = None,
    cache_mb: int | None = None,
    watcher: Watcher | None = None,
    **unknown: Any,
) -> Evaluation:
    """`shift` also measures with every input moved both ways along each axis, by 1 to `shift`.

    `task` is for weights that name none, as imported ones do. `loss` is a function, as in `fit`.
    `tta` and `full_size` are as in `predict`.
    """
    require_known(unknown, evaluate)
    shift, task = checked_value("shift", shift), checked_value("task", task or AUTO)
    network, metadata, watcher = runner.network, runner.metadata, watcher or Watcher()
    if runner.is_untrained:
        _logger.warning("the network is untrained")
    installed = runner.registry.tasks
    reader = Reader.of(runner, metadata, task, watcher, label, classes, cache_mb, ignore)
    sizing = Sizing(runner, () if reader.boxes else network.outputs, full_size)
    own = FullSizeData.read(reader, sizing, x, y)
    data = own.data
    if data.path and data.source != str(data.path):  # one of its parts
        _logger.info("measuring on %s", data.source)
    for note in data.notes:
        _logger.info(note)
    if task == AUTO and all(each.task for each in metadata.outputs):
        objective, data = Objective.stored(installed, network, metadata, data)
    else:
        tasks = choose_tasks(installed, network, metadata, data, Settings(task=task))
        objective, data = Objective.of(tasks, data)
    functions, named = Functions.of(loss)
    if named:
        raise Error(f"`evaluate` takes only a function for `loss`, not {named!r:.60}")
    functions.give_losses(objective.tasks)
    first, *others = objective.tasks
    if shift and (others or first.per_position or not first.classifies):
        raise Error("a shift is measured only for a network that gives one class for each sample")
    if tta:
        require_copies_agree(network, objective.tasks)
    size = movable_size(data, shift) if shift else ()
    scorer = (
        TiledScorer(runner, objective, data, own)
        if own.differ
        else Scorer(runner, runner.weights, objective, data, tta)
    )
    result = scorer.evaluate(watcher, check_scale=runner.options.check_scale)
    if isnan(result.loss or 0):
        raise Error(f"the network gives NaN on {data.source}", "look for NaN in its weights")
    if not shift:
        return result
    assert result.accuracy is not None
    moved = (scorer.shifted_accuracy(size, by, shift, watcher) for by in range(1, shift + 1))
    return replace(result, shifts=(result.accuracy, *moved))
