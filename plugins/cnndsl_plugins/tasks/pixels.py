"""A class for each position of a signal, an image or a volume."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cnndsl import Answer, Move, Placement, Targets, Tensor, ops
from cnndsl.data.mask_values import CODING_KEYS, mask_colours, written_values
from cnndsl.errors import DataError, Error
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.tasks.classification import Classification, class_names

if TYPE_CHECKING:
    from PIL.Image import Image

_OPACITY = 128


class Pixels(Classification):
    name = "pixels"
    summary = "a class for each position"
    losses = (*Classification.losses, "dice")
    per_position = True
    gap = 0

    def prepare(self, targets: Targets) -> Targets:
        targets, output = super().prepare(targets), self.output
        if not output.answers_for(targets.shape):
            raise DataError(
                f"{output.title} gives {show_shape(output.shape)}, but the targets of "
                f"{targets.source} need {show_shape((*targets.shape, output.shape[-1]))}",
                "`cnndsl summary` shows each layer's output",
            )
        if "threshold" in targets.coding and "threshold" not in self.settings:
            logging.getLogger("cnndsl").info(
                f"the masks have soft edges, so levels from {targets.coding['threshold']} up count "
                "as 255 and the others as 0; `--task regression` learns the levels"
            )
        others = {key: it for key, it in self.settings.items() if key not in CODING_KEYS}
        self.settings = others | dict(targets.coding)
        return targets

    @property
    def _ignores(self) -> bool:
        return "ignore" in self.settings or self.meets_gaps

    def move(self, y: Array, move: Move) -> Array:
        return move.apply(y, fill=-1)

    def encode(self, y: Array) -> Array:
        """An ignored position has -1 for every score."""
        y = self.output.middle(y)
        scores = super().encode(y)
        return np.where(y[..., None] < 0, np.int8(-1), scores) if self._ignores else scores

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Dice is taken for each sample and class. The 1s keep an absent class from 0 / 0."""
        if self.loss_name != "dice":
            return super().loss(output, target)
        if self.settings.get("label_smoothing"):
            raise Error("label smoothing does not apply to dice", "choose another --loss")
        scores, counted = self._scores(output, target), self.counted(target)
        is_yes_or_no = scores.channels == 1 or self.output.activation == "sigmoid"
        chances = ops.sigmoid(scores) if is_yes_or_no else ops.softmax(scores)
        if counted is not None:
            chances, target = chances * counted, target * counted
        positions = tuple(range(1, len(target.shape) - 1))
        both, each = ops.sum(chances * target, positions), ops.sum(chances + target, positions)
        misses = 1 - (2 * both + 1) / (each + 1)
        weights = np.array(self.settings.get("class_weights", [1] * scores.channels))
        weights = weights[-scores.channels :]  # One score has only the second class's Dice.
        return ops.sum(misses * (weights / (weights.sum() or 1)), "c")

    def counted(self, target: Tensor) -> Tensor | None:
        return ops.where(ops.amax(target, "c") + 1, 1, 0) if self._ignores else None

    def decode(self, outputs: Array) -> Sequence[Answer]:
        return self.expected(self._labels(self.probabilities(outputs)))

    def expected(self, y: Array) -> Sequence[Answer]:
        """The mask, in the values that were taught, and the share of it that each class takes.

        A position with no label gets the ignored value, or failing that the first class's.
        """
        values = self._values.tolist()
        void = self.settings.get("ignore")
        values.append(void if isinstance(void, int) else values[0])  # for the label -1
        table = np.array(values, np.result_type(*map(np.min_scalar_type, values)))
        answers = []
        for labels in y:
            counts = np.zeros(len(values), int)
            for rows in np.array_split(labels, 1 + labels.size // 2**20):  # Counting widens them.
                counts += np.bincount(rows.ravel() + 1, minlength=len(values))
            shares = zip(self._names, (counts[1:] / labels.size).tolist(), strict=True)
            answers.append({"mask": table[labels], "shares": {k: v for k, v in shares if v}})
        return answers

    def restore(self, answer: Answer, output: Array, placement: Placement) -> Answer:
        """The probabilities are resized, and not the mask, so that outlines stay smooth."""
        chances = self.probabilities(output[None])[0]
        labels = placement.restored(chances, self.output.border, self._labels, fill=-1)
        return self.expected(labels[None])[0]

    def draw(self, picture: Image, answer: Answer) -> Image:
        """Each class tints the picture, but for black, which is the background as a rule."""
        from PIL.Image import fromarray

        colours = mask_colours(self.classes, self.settings, self._values.tolist(), greys=False)
        for value, colour in colours.items():
            if any(colour) and (inside := answer["mask"] == value).any():
                picture.paste(colour, mask=fromarray(inside * np.uint8(_OPACITY)))
        return picture

    @property
    def _names(self) -> Sequence[str]:
        return class_names(self, max(self.output.shape[-1], 2))

    @property
    def _values(self) -> Array:
        return written_values(self._names, self.settings)

    def _labels(self, chances: Array) -> Array:
        return chances.argmax(-1).astype(np.min_scalar_type(-1 - chances.shape[-1]))
