"""A class for each position of a signal, an image or a volume."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cnndsl import Targets
from cnndsl.errors import DataError
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.tasks.classification import Classification


class Pixels(Classification):
    name = "pixels"
    summary = "a class for each position"
    per_position = True

    def prepare(self, targets: Targets) -> Targets:
        targets, output = super().prepare(targets), self.output
        if not output.answers_for(targets.shape):
            raise DataError(
                f"{output.title} gives {show_shape(output.shape)}, but the targets of "
                f"{targets.source} need {show_shape((*targets.shape, output.shape[-1]))}",
                "`cnndsl summary` shows each layer's output",
            )
        return targets

    def encode(self, y: Array) -> Array:
        return super().encode(self.output.middle(y))

    def decode(self, outputs: Array) -> Sequence[Mapping[str, Any]]:
        """The mask, and the share of it that each class takes."""
        names, answers = dict(enumerate(self.classes)), []
        for mask in self.probabilities(outputs).argmax(-1):
            shares = enumerate((np.bincount(mask.ravel()) / mask.size).tolist())
            found = {names.get(at, str(at)): share for at, share in shares if share}
            answers.append({"mask": mask, "shares": found})
        return answers
