"""Measuring a network on labelled data."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from math import isnan, prod
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.move import Move
from cnndsl.errors import Error
from cnndsl.network.trace import trace
from cnndsl.ops import Array, Program
from cnndsl.runtime.runner import Runner
from cnndsl.training.choosing import choose_tasks, takes_boxes
from cnndsl.training.confusion import Confusion
from cnndsl.training.functions import Functions
from cnndsl.training.moving import movable_size, moved_inputs
from cnndsl.training.objective import Objective
from cnndsl.training.progress import Watcher
from cnndsl.training.results import Evaluation, Measures, combined
from cnndsl.training.sampling import check_rows
from cnndsl.training.settings import AUTO, Settings, checked_value, require_known
from cnndsl.training.sources import Reader
from cnndsl.weights import Weights

_LARGEST_BATCH = 256
_VALUES_PER_BATCH = 1 << 23


def evaluate(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    shift: int = 0,
    task: Any = AUTO,
    loss: Any = None,
    label: str | None = None,
    classes: Any = None,
    ignore: int | str | None = None,
    cache_mb: int | None = None,
    watcher: Watcher | None = None,
    **unknown: Any,
) -> Evaluation:
    """`shift` also measures with every input moved both ways along each axis, by 1 to `shift`.

    `task` is for weights that name none, as imported ones do. `loss` is a function, as in `fit`.
    """
    require_known(unknown, ("shift", "task", "label", "classes", "ignore", "cache_mb", "watcher"))
    shift, task = checked_value("shift", shift), checked_value("task", task or AUTO)
    network, metadata, watcher = runner.network, runner.metadata, watcher or Watcher()
    if not metadata.trained:
        logging.getLogger("cnndsl").warning("the network is untrained")
    installed = runner.registry.tasks
    boxes = takes_boxes(installed, network, metadata, task)
    how = (label, classes, cache_mb, ignore, metadata.outputs, boxes)
    data = Reader(network, metadata.fitting, watcher, *how).read(x, y, "test")
    for note in data.notes:
        logging.getLogger("cnndsl").info(note)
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
    size = movable_size(data, shift) if shift else ()
    scorer = Scorer(runner, runner.weights, objective, data)
    result = scorer.evaluate(watcher, check_scale=runner.options.check_scale)
    if isnan(result.loss or 0):
        raise Error(f"the network gives NaN on {data.source}", "look for NaN in its weights")
    if not shift:
        return result
    assert result.accuracy is not None
    moved = (scorer.shifted_accuracy(size, by, shift, watcher) for by in range(1, shift + 1))
    return replace(result, shifts=(result.accuracy, *moved))


class Scorer:
    """Runs the network with the loss that trains it, and names classes as `predict` does."""

    def __init__(
        self, runner: Runner, weights: Weights, objective: Objective, data: Dataset
    ) -> None:
        self.objective, self.data, network = objective, data, runner.network
        self._metadata = weights.metadata
        traced = trace(network, weights.metadata.standardizations)
        self._measuring = objective.measuring(traced)
        # The outputs that are looked at themselves, and not only through their measures.
        self._read = [at for at, it in enumerate(objective.tasks) if it.classifies or it.tally()]
        # Each sample's measures, since a sum over the batch would wait for other processes.
        measures = [it for each in self._measuring.measures.values() for it in each.values()]
        program = Program(
            [*traced.inputs.values(), *self._measuring.targets],
            [*(traced.outputs[at] for at in self._read), *measures],
            {},
            traced.labels,
        )
        # A batch of inputs is copied several times on its way in, so it counts for more.
        inputs = 8 * sum(map(prod, network.input_shapes.values()))
        largest = max(inputs, *(prod(node.shape) for node in network))
        self._size = max(1, min(_LARGEST_BATCH, len(data), _VALUES_PER_BATCH // largest))
        self._ledger = runner.ledger
        self._run, self._count = runner.compile(program, weights, self._size), len(measures)

    def _batches(
        self, watcher: Watcher, title: str, check_scale: bool = False
    ) -> Iterator[tuple[list[Array], list[Array]]]:
        with watcher.working(len(self.data), title) as advance:
            for start in range(0, len(self.data), self._size):
                rows = np.arange(start, min(start + self._size, len(self.data)))
                xs, ys = self.data.arrays(rows)
                if check_scale:
                    check_rows(self.data, self._metadata, rows, xs)
                yield xs, ys
                advance(len(xs[0]))

    def evaluate(
        self, watcher: Watcher, title: str = "evaluating", check_scale: bool = False
    ) -> Evaluation:
        tasks, samples = self.objective.tasks, len(self.data)
        confusions = {at: Confusion(tasks[at]) for at in self._read if tasks[at].classifies}
        tallies = {at: tally for at in self._read if (tally := tasks[at].tally())}
        sums = np.zeros(self._count)
        for xs, ys in self._batches(watcher, title, check_scale):
            targets = self.objective.encode(ys)
            results = self._run(*xs, *targets)
            sums += [each.sum(dtype=np.float64) for each in results[len(self._read) :]]
            for at, outputs in zip(self._read, results, strict=False):
                if at in confusions:
                    confusions[at].add(outputs, targets[at])
                if at in tallies:
                    tallies[at].add(outputs, ys[at])
        results_of = {}
        for at, (name, means) in enumerate(self._measuring.means(sums.tolist(), samples).items()):
            task = tasks[at]
            result = self._result(task.name, means)
            result = replace(result, loss_name=task.loss_name, per_position=task.per_position)
            if tally := tallies.get(at):
                metrics = {**result.metrics, **tally.result()}
                result = replace(result, metrics=metrics, by_class=tally.by_class())
            results_of[name] = (
                confusions[at].added_to(result, self.data) if task.classifies else result
            )
        each = {name: it.measures for name, it in results_of.items()}
        whole = self._result(None, combined(each, self.objective.loss_weights))
        if len(tasks) == 1:
            return replace(results_of[name], loss=whole.loss)
        return replace(whole, outputs=results_of)

    def shifted_accuracy(
        self, size: tuple[int, ...], distance: int, reach: int, watcher: Watcher
    ) -> float:
        """Only the axes that are longer than `reach`, the largest distance, are moved along."""
        steps = np.eye(len(size), dtype=int)[np.greater(size, reach)] * distance
        confusion = Confusion(self.objective.tasks[0])
        for xs, ys in self._batches(watcher, f"shift {distance}"):
            targets = self.objective.encode(ys)
            for step in (*steps, *-steps):
                move = Move.shifting(size, [step] * len(xs[0]))
                confusion.add(self._run(*moved_inputs(xs, move), *targets)[0], targets[0])
        return confusion.accuracy

    def _result(self, task: str | None, measures: Measures) -> Evaluation:
        others = dict(measures)
        loss, accuracy = others.pop("loss", None), others.pop("accuracy", None)
        return Evaluation(task, len(self.data), loss, accuracy, others, ledger=self._ledger)
