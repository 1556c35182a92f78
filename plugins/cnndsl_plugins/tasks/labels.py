"""Several yes-or-no labels for each sample, such as the tags of a photo."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cnndsl import Move, Targets, Task, Tensor, ops
from cnndsl.errors import DataError
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.tasks.classification import class_names
from cnndsl_plugins.tasks.cross_entropy import sigmoid_loss
from cnndsl_plugins.tasks.probabilities import (
    add_up_to_one,
    as_probabilities,
    is_smoothed,
    names_of,
    sigmoid,
)


class Labels(Task):
    name = "labels"
    summary = "several yes-or-no labels for each sample"
    mixes = True
    losses = ("cross-entropy", "bce", "focal")  # the first two are the same
    options = ("label_smoothing", "class_weights")

    def suits(self, targets: Targets | None) -> int:
        if targets is None or not self.output.is_list or self.output.activation == "softmax":
            return -1
        if targets.classes:  # Every sample has just one of the labels.
            return -1 if targets.shape else 0
        if (rows := as_probabilities(targets, self.output)) is None:
            return -1
        return 2 if is_smoothed(rows) and rows.shape[1] > 1 and not add_up_to_one(rows) else 0

    def prepare(self, targets: Targets) -> Targets:
        output, count = self.output, self.output.shape[-1]
        if self.suits(targets) < 0:
            raise DataError(
                f"{output.title} gives {show_shape(output.shape)} after `{output.ending}`, which "
                f"does not suit the targets of {targets.source} as yes-or-no labels",
                "give a row of 0 to 1 for each sample, and end in `dense N` or `dense N | sigmoid`",
            )
        if not targets.classes:
            return replace(targets, names=names_of(self, targets, count))
        if self.classes:
            return targets.with_classes(self.classes)
        return targets.with_class_count(count)

    def encode(self, y: Array) -> Array:
        count = self.output.shape[-1]
        return y[:, None] == np.arange(count) if y.ndim == 1 else y.reshape(len(y), count)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        scores, focal = self._scores(output, target), self.loss_name == "focal"
        smoothing, listed = self.settings.get("label_smoothing"), self.settings.get("class_weights")
        weights = (1, ops.constant(listed)) if listed else None
        return sigmoid_loss(scores, target, smoothing, weights, focal)

    def metrics(self, output: Tensor, target: Tensor) -> Mapping[str, Tensor]:
        """The share of the labels that are right, and of the samples that have them all right."""
        scores = self._scores(output, target)
        wrong = ops.where(ops.where(target - 0.5, scores, -scores), 0, 1)
        return {"accuracy": 1 - wrong, "exact_match": 1 - ops.amax(wrong, "c")}

    def move(self, y: Array, move: Move) -> Array:
        return y

    def decode(self, outputs: Array) -> Sequence[Mapping[str, Any]]:
        """The labels that apply, likeliest first, and every label's probability."""
        chances = outputs.reshape(len(outputs), -1)
        if not self.output.activation:
            chances = sigmoid(chances)
        names = class_names(self, chances.shape[1])
        return [
            {
                "labels": [names[at] for at in np.argsort(-row) if row[at] > 0.5],
                "probabilities": row,
            }
            for row in chances
        ]

    def _scores(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.reshape(self.output.scores(output), target.shape)
