"""Counting a classifier's answers against the true classes."""

from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.results import ClassResult, Evaluation, Mistake

_MISTAKES = 10


class Confusion:
    def __init__(self, task: Task) -> None:
        self._task = task
        # Only the pairs that occur: a matrix of 20,000 classes would take gigabytes.
        self._counts: Counter[int] = Counter()  # by label x classes + answer
        self._samples: list[tuple[Array, Array, Array]] = []  # label, answer and its probability

    def add(self, outputs: Array, targets: Array) -> None:
        """`targets` are encoded: a score for each class, or one for the second of two."""
        chances = self._task.probabilities(outputs)
        answers = chances.argmax(-1).ravel()
        labels = (targets.argmax(-1) if targets.shape[-1] > 1 else targets > 0.5).ravel()
        if self._task.per_position:  # An ignored position has scores below 0.
            labels, answers = (it[targets[..., 0].ravel() >= 0] for it in (labels, answers))
        pairs = labels.astype(np.int64) * len(self._task.classes) + answers
        found, counts = np.unique(pairs, return_counts=True)
        self._counts.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        if not self._task.per_position:
            self._samples.append((labels.astype(np.intp), answers, chances.max(-1).ravel()))

    @property
    def accuracy(self) -> float:
        labels, answers, counts = self._pairs().T
        return float(counts[labels == answers].sum() / max(counts.sum(), 1))

    def _pairs(self) -> Array:
        rows = sorted(self._counts.items())
        classes = len(self._task.classes)
        return np.array([(*divmod(at, classes), n) for at, n in rows], np.int64).reshape(-1, 3)

    def added_to(self, result: Evaluation, data: Dataset) -> Evaluation:
        classes, metrics = self._class_results(), dict(result.metrics)
        if self._task.per_position:  # A class that is neither there nor found has no IoU.
            metrics["mean_iou"] = fmean([it.iou for it in classes if it.iou is not None] or [0])
        return replace(
            result,
            accuracy=self.accuracy,
            metrics=metrics,
            classes=classes,
            confusion_pairs=self._pairs(),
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

        labels, answers, counts = self._pairs().T
        tallies = ((labels, counts * (labels == answers)), (labels, counts), (answers, counts))
        sums = (np.bincount(*each, len(self._task.classes)).astype(int) for each in tallies)
        rows = zip(self._task.classes, *(each.tolist() for each in sums), strict=True)
        return tuple(
            ClassResult(
                name, true, share(hits, true), share(hits, said), share(hits, true + said - hits)
            )
            for name, hits, true, said in rows
        )
