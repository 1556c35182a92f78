"""A class for each position of a signal, an image or a volume."""

import logging
from collections.abc import Sequence

import numpy as np

from cnndsl import Answer, Move, Targets, Tensor, ops
from cnndsl.data.mask_values import CODING_KEYS, written_values
from cnndsl.errors import DataError
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.tasks.classification import Classification


class Pixels(Classification):
    name = "pixels"
    summary = "a class for each position"
    per_position = True
    gap = 0
    _meets_gaps = False  # whether augmentation leaves positions with no label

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
        return "ignore" in self.settings or self._meets_gaps

    def move(self, y: Array, move: Move) -> Array:
        self._meets_gaps = not isinstance(move.gap, str)
        return move.apply(y, fill=-1)

    def encode(self, y: Array) -> Array:
        """An ignored position has -1 for every score."""
        y = self.output.middle(y)
        scores = super().encode(y)
        return np.where(y[..., None] < 0, np.int8(-1), scores) if self._ignores else scores

    def counted(self, target: Tensor) -> Tensor | None:
        return ops.where(ops.amax(target, "c") + 1, 1, 0) if self._ignores else None

    def decode(self, outputs: Array) -> Sequence[Answer]:
        """The mask, in the values that were taught, and the share of it that each class takes."""
        names, answers = dict(enumerate(self.classes)), []
        values = written_values(self.classes, self.settings)
        for mask in self.probabilities(outputs).argmax(-1):
            shares = enumerate((np.bincount(mask.ravel()) / mask.size).tolist())
            found = {names.get(at, str(at)): share for at, share in shares if share}
            answers.append({"mask": values[mask] if names else mask, "shares": found})
        return answers
