"""Running a network beside its targets, and adding up the measures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.move import Move
from cnndsl.network.trace import trace
from cnndsl.ops import Array, Program
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.tta import Run, over_copies
from cnndsl.training.augmentation import moved_inputs
from cnndsl.training.confusion import Confusion
from cnndsl.training.input_statistics import check_rows
from cnndsl.training.objective import Objective
from cnndsl.training.progress import Watcher
from cnndsl.training.results import Evaluation, Measures, combined
from cnndsl.weights import Weights

_LARGEST_BATCH = 256
_VALUES_PER_BATCH = 1 << 23


@dataclass(frozen=True)
class Scored:
    """One output, for a batch. It has `values` if more than its measures is taken from them."""

    values: Array | None
    y: Array
    target: Array  # `y` encoded
    measures: list[Array]

    def within(self, window: tuple[slice, ...]) -> "Scored":
        """A part of maps. A measure of the whole sample counts for each position."""
        size = self.target.shape[:-1]
        measures = [
            np.broadcast_to(it, (*size, it.shape[-1]))[window] if it.ndim > 2 else it
            for it in self.measures
        ]
        values = None if self.values is None else self.values[window]
        return Scored(values, self.y[window], self.target[window], measures)


class Scorer:
    """Runs the network with the loss that trains it, and names classes as `predict` does."""

    def __init__(
        self,
        runner: Runner,
        weights: Weights,
        objective: Objective,
        data: Dataset,
        tta: bool = False,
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
        self._compile, self._tta = partial(runner.compile, program, weights, self._size), tta
        self._sizes = [prod(it.shape[1:]) for it in measures]

    @cached_property
    def _run(self) -> Run:
        return over_copies(self._compile()) if self._tta else self._compile()

    def score(self, xs: Sequence[Array], ys: Sequence[Array]) -> list[Scored]:
        targets = self.objective.encode(ys)
        results = iter(self._run(*xs, *targets))
        values = dict(zip(self._read, results, strict=False))
        return [
            Scored(values.get(at), ys[at], targets[at], [next(results) for _ in measures])
            for at, measures in enumerate(self._measuring.measures.values())
        ]

    def _scored(self, watcher: Watcher, title: str, check_scale: bool) -> Iterator[list[Scored]]:
        return (self.score(*batch) for batch in self._batches(watcher, title, check_scale))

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
        tasks = self.objective.tasks
        confusions = {at: Confusion(tasks[at]) for at in self._read if tasks[at].classifies}
        tallies = {at: tally for at in self._read if (tally := tasks[at].tally())}
        sums, counts = np.zeros((2, len(self._sizes)))
        for outputs in self._scored(watcher, title, check_scale):
            measures = [it for output in outputs for it in output.measures]
            sums += [each.sum(dtype=np.float64) for each in measures]
            counts += [each.size for each in measures]
            for at, found in enumerate(outputs):
                if at in confusions and found.values is not None:
                    confusions[at].add(found.values, found.target)
                if at in tallies and found.values is not None:
                    tallies[at].add(found.values, found.y)
        per_sample = (sums / counts * self._sizes).tolist()
        results_of = {}
        for at, (name, means) in enumerate(self._measuring.means(per_sample, 1).items()):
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
