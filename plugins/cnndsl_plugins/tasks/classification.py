"""A class for each sample, or for each position of a signal, an image or a volume."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from cnndsl import Move, Targets, Task, Tensor, ops
from cnndsl.errors import DataError, Error, WeightsError
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.tasks.cross_entropy import sigmoid_loss, smoothed, softmax_loss
from cnndsl_plugins.tasks.probabilities import (
    add_up_to_one,
    as_probabilities,
    is_smoothed,
    names_of,
    sigmoid,
)

_LOWEST = -3e38


def class_names(task: Task, count: int) -> tuple[str, ...]:
    """A name for each of `count` classes: those that the weights store, or else numbers."""
    if task.classes and len(task.classes) != count:
        raise WeightsError(
            f"the weights name {len(task.classes):,} classes, and {task.output.title} has {count:,}"
        )
    return task.classes or tuple(map(str, range(count)))


class Classification(Task):
    losses: ClassVar[tuple[str, ...]] = ("cross-entropy", "bce", "focal")
    options = ("label_smoothing", "class_weights")
    classifies = True

    def suits(self, targets: Targets | None) -> int:
        if targets is None or not targets.classes:
            return -1
        return 2 if bool(targets.shape) == self.per_position else -1

    def prepare(self, targets: Targets) -> Targets:
        output, count = self.output, self.output.shape[-1]
        if self.suits(targets) < 0:
            raise DataError(
                f"{output.title} gives {self.summary}, but {targets.source} has other targets"
            )
        if self.loss_name == "bce" and output.activation == "softmax":
            raise Error(
                f"`bce` asks yes or no of each class, but {output.title} ends in a softmax",
                f"remove the `{output.ending}`, or choose another --loss",
            )
        if self.classes:
            return targets.with_classes(self.classes)
        if count == 1 and len(targets.classes) > 2:
            return targets.with_class_count(1)  # raises, with the fix
        return targets.with_class_count(max(count, 2))

    def encode(self, y: Array) -> Array:
        count = self.output.shape[-1]
        return y[..., None] == (np.arange(count) if count > 1 else 1)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        scores, focal = self._scores(output, target), self.loss_name == "focal"
        smoothing, listed = self.settings.get("label_smoothing"), self.settings.get("class_weights")
        if scores.channels == 1:
            return sigmoid_loss(scores, target, smoothing, listed, focal)
        weights = ops.constant(listed) if listed else None
        if self.output.activation != "sigmoid" and self.loss_name != "bce":
            return softmax_loss(scores, target, smoothing, weights, focal)
        soft = smoothed(target, smoothing, scores.channels)
        loss = ops.sum(sigmoid_loss(scores, soft, None, None, focal), "c")
        return loss if weights is None else loss * ops.sum(target * weights, "c")

    def metrics(self, output: Tensor, target: Tensor) -> Mapping[str, Tensor]:
        scores = self._scores(output, target)
        if scores.channels == 1:
            lead = ops.where(target, scores, -scores)
        else:
            rival = ops.amax(ops.where(target, _LOWEST, scores), "c")
            lead = ops.sum(scores * target, "c") - rival
        return {"accuracy": ops.where(lead, 1, 0)}

    def probabilities(self, outputs: Array) -> Array:
        if self.loss_name == "bce" and not self.output.activation and outputs.shape[-1] > 1:
            return sigmoid(outputs)
        return super().probabilities(outputs)

    def _scores(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.reshape(self.output.scores(output), target.shape)


class Classes(Classification):
    name = "classes"
    summary = "a class for each sample"
    mixes = True

    def suits(self, targets: Targets | None) -> int:
        """Rows that add up to 1 may as well be proportions to predict, so they tie with those."""
        if targets is None or (rows := as_probabilities(targets, self.output)) is None:
            return super().suits(targets)
        if rows.shape[1] == 1:  # the probability of the second of two classes
            return 2 if is_smoothed(rows) and add_up_to_one(np.unique(rows)[None]) else 0
        if not add_up_to_one(rows):
            return -1
        return 2 if is_smoothed(rows) or self.output.activation == "softmax" else 1

    def prepare(self, targets: Targets) -> Targets:
        if not targets.classes and self.suits(targets) >= 0:
            return replace(targets, names=names_of(self, targets, max(self.output.shape[-1], 2)))
        if self.suits(targets) > 0 and not self.output.is_list:
            raise DataError(
                f"{targets.source} has one class for each sample, but {self.output.title} gives "
                f"{show_shape(self.output.shape)}",
                f"end {self.output.title} with `dense {len(targets.classes)}`",
            )
        return super().prepare(targets)

    def encode(self, y: Array) -> Array:
        return super().encode(y) if y.ndim == 1 else y.reshape(len(y), -1)

    def metrics(self, output: Tensor, target: Tensor) -> Mapping[str, Tensor]:
        if target.channels == 1:
            target = ops.where(target - 0.5, 1, 0)
        else:  # The likeliest class is the true one, and of equals the first.
            ranks = ops.where(ops.amax(target, "c") - target, 0, np.arange(target.channels, 0, -1))
            target = ops.where(ops.amax(ranks, "c") - ranks, 0, 1)
        return super().metrics(output, target)

    def move(self, y: Array, move: Move) -> Array:
        return y
