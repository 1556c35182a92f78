"""Measuring a network on labelled data."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import isnan, prod
from typing import Any

import numpy as np

from cnndsl.data.augment import shifted
from cnndsl.data.dataset import Dataset
from cnndsl.data.ranges import check_range
from cnndsl.errors import Error
from cnndsl.network.trace import trace
from cnndsl.ops import Array, Program
from cnndsl.runtime.runner import Runner
from cnndsl.training.objective import CLASS_TASKS, Objective, choose_task, matched
from cnndsl.training.planning import sample
from cnndsl.training.progress import Watcher
from cnndsl.training.settings import checked_value, require_known
from cnndsl.training.sources import as_dataset
from cnndsl.weights import Weights

_LARGEST_BATCH = 256
_VALUES_PER_BATCH = 1 << 23
_MISTAKES = 10


@dataclass(frozen=True)
class ClassResult:
    """A share is None where there is nothing to take it of."""

    label: str
    samples: int
    recall: float | None  # of the class's samples, the share that was found
    precision: float | None  # of the answers that named the class, the share that was right
    iou: float | None  # intersection over union


@dataclass(frozen=True)
class Mistake:
    source: str
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Only `loss` applies where there are no classes. With classes per pixel, pixels count."""

    task: str
    samples: int
    loss: float
    accuracy: float | None = None
    classes: tuple[ClassResult, ...] = field(default=(), repr=False)
    confusion: Array | None = field(default=None, repr=False)  # [true class, predicted class]
    mistakes: tuple[Mistake, ...] = field(default=(), repr=False)  # the most confident first
    shifts: tuple[float, ...] = ()  # the accuracy with images moved by 0, 1, 2… pixels


def evaluate(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    shift: int = 0,
    label: str | None = None,
    classes: Any = None,
    watcher: Watcher | None = None,
    **unknown: Any,
) -> Evaluation:
    """`shift` also measures with every image moved up, down, left and right by 1 to `shift`."""
    require_known(unknown, ("shift", "label", "classes", "watcher"))
    shift, watcher = checked_value("shift", shift), watcher or Watcher()
    network, metadata = runner.network, runner.metadata
    if not metadata.trained:
        logging.getLogger("cnndsl").warning("the network is untrained")
    data = as_dataset(runner.weights, x, y, "test", label, classes)
    metadata = metadata.with_output(task=metadata.task or choose_task(network, data))
    scorer = Scorer(runner, Weights(runner.weights, metadata), data)
    if shift and metadata.task != "classes":
        raise Error("a shift is measured only for a network that gives one class for each image")
    if shift >= max(network.input_shape[:2]):
        raise Error(f"a shift of {shift} pixels moves the whole image out of view")
    result = scorer.evaluate(watcher)
    if isnan(result.loss):
        raise Error(f"the network gives NaN on {data.source}", "look for NaN in its weights")
    if not shift:
        return result
    assert result.accuracy is not None
    moved = (scorer.shifted_accuracy(distance, watcher) for distance in range(1, shift + 1))
    return replace(result, shifts=(result.accuracy, *moved))


def checked_data(runner: Runner, weights: Weights, data: Dataset) -> tuple[Dataset, Objective]:
    """Data that `weights` can be measured on, or an error."""
    metadata = weights.metadata
    assert metadata.task
    data = matched(runner.network, data, metadata.task, metadata.classes)
    check_range(sample(data)[0], metadata.value_range, data.source)
    return data, Objective.of(runner.network, metadata, data)


class Scorer:
    """Runs the network with the loss that trains it, so that the two report alike."""

    def __init__(self, runner: Runner, weights: Weights, data: Dataset) -> None:
        self.data, self.objective = checked_data(runner, weights, data)
        traced = trace(runner.network, weights.metadata.standardizations)
        loss = self.objective.loss(traced)
        chances = [] if loss.probabilities is None else [loss.probabilities]
        program = Program([traced.input, loss.target], [loss.errors, *chances], {}, traced.labels)
        # A batch of inputs is copied several times on its way in, so it counts for more.
        largest = max(8 * prod(data.input_shape), *(prod(node.shape) for node in runner.network))
        self._size = max(1, min(_LARGEST_BATCH, len(data), _VALUES_PER_BATCH // largest))
        self._run = runner.compile(program, weights, self._size)

    def _batches(self, watcher: Watcher, title: str) -> Iterator[tuple[Array, Array]]:
        with watcher.working(len(self.data), title) as advance:
            for start in range(0, len(self.data), self._size):
                x, y = self.data.batch(np.arange(start, min(start + self._size, len(self.data))))
                yield x, y
                advance(len(x))

    def evaluate(self, watcher: Watcher, title: str = "evaluating") -> Evaluation:
        task, count = self.objective.task, len(self.data.classes)
        confusion, loss = np.zeros((count, count), np.int64), 0.0
        answers, confidences = [], []
        for x, y in self._batches(watcher, title):
            errors, *chances = self._run(x, self.objective.encode(y))
            loss += float(errors.mean(dtype=np.float64)) * len(x) / len(self.data)
            if chances:
                answer, confidence = _answers(chances[0])
                np.add.at(confusion, (y[self.objective.crop].ravel(), answer.ravel()), 1)
                if task == "classes":
                    answers.append(answer)
                    confidences.append(confidence)
        if task not in CLASS_TASKS:
            return Evaluation(task, len(self.data), loss)
        return Evaluation(
            task,
            len(self.data),
            loss,
            float(confusion.trace() / confusion.sum()),
            _class_results(self.data.classes, confusion),
            confusion,
            self._mistakes(np.concatenate(answers), np.concatenate(confidences)) if answers else (),
        )

    def _mistakes(self, answers: Array, confidences: Array) -> tuple[Mistake, ...]:
        labels, names = self.data.labels, self.data.classes
        wrong = np.flatnonzero(answers != labels)
        worst = wrong[np.argsort(-confidences[wrong], kind="stable")[:_MISTAKES]]
        return tuple(
            Mistake(
                self.data.name(at), names[labels[at]], names[answers[at]], float(confidences[at])
            )
            for at in worst.tolist()
        )

    def shifted_accuracy(self, distance: int, watcher: Watcher) -> float:
        moves = [(distance, 0), (-distance, 0), (0, distance), (0, -distance)]
        hits = 0
        for x, y in self._batches(watcher, f"shift {distance}"):
            target = self.objective.encode(y)
            for down, right in moves:
                _, chances = self._run(np.ascontiguousarray(shifted(x, down, right)), target)
                hits += int((_answers(chances)[0] == y).sum())
        return hits / (len(moves) * len(self.data))


def _answers(chances: Array) -> tuple[Array, Array]:
    """The likeliest class, and its probability. One output is the chance of the second class."""
    if chances.shape[-1] == 1:
        chances = np.concatenate([1 - chances, chances], -1)
    return chances.argmax(-1), chances.max(-1)


def _class_results(names: tuple[str, ...], confusion: Array) -> tuple[ClassResult, ...]:
    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    counts = (confusion.diagonal(), confusion.sum(1), confusion.sum(0))
    return tuple(
        ClassResult(
            name, true, share(hits, true), share(hits, said), share(hits, true + said - hits)
        )
        for name, hits, true, said in zip(names, *(each.tolist() for each in counts), strict=True)
    )
