"""Counting a classifier's answers against the true classes."""

from dataclasses import replace

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.results import ClassResult, Evaluation, Mistake

_MISTAKES = 10


class Confusion:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._counts = np.zeros((len(task.classes),) * 2, np.int64)
        self._samples: list[tuple[Array, Array, Array]] = []  # label, answer and its probability

    def add(self, outputs: Array, targets: Array) -> None:
        """`targets` are encoded: a score for each class, or one for the second of two."""
        chances = self._task.probabilities(outputs)
        answers = chances.argmax(-1).ravel()
        labels = (targets.argmax(-1) if targets.shape[-1] > 1 else targets > 0.5).ravel()
        np.add.at(self._counts, (labels.astype(np.intp), answers), 1)
        if not self._task.per_position:
            self._samples.append((labels.astype(np.intp), answers, chances.max(-1).ravel()))

    @property
    def accuracy(self) -> float:
        return float(self._counts.trace() / self._counts.sum())

    def added_to(self, result: Evaluation, data: Dataset) -> Evaluation:
        return replace(
            result,
            accuracy=self.accuracy,
            classes=self._class_results(),
            confusion=self._counts,
            mistakes=self._mistakes(data) if self._samples else (),
        )

    def _mistakes(self, data: Dataset) -> tuple[Mistake, ...]:
        labels, answers, chances = map(np.concatenate, zip(*self._samples, strict=True))
        names, wrong = self._task.classes, np.flatnonzero(answers != labels)
        worst = wrong[np.argsort(-chances[wrong], kind="stable")[:_MISTAKES]]
        return tuple(
            Mistake(data.name(at), names[labels[at]], names[answers[at]], float(chances[at]))
            for at in worst.tolist()
        )

    def _class_results(self) -> tuple[ClassResult, ...]:
        def share(part: int, whole: int) -> float | None:
            return part / whole if whole else None

        counts = (self._counts.diagonal(), self._counts.sum(1), self._counts.sum(0))
        rows = zip(self._task.classes, *(each.tolist() for each in counts), strict=True)
        return tuple(
            ClassResult(
                name, true, share(hits, true), share(hits, said), share(hits, true + said - hits)
            )
            for name, hits, true, said in rows
        )
