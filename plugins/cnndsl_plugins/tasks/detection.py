"""Training a `detect` head. assignment.py gives its targets, and detection_loss.py its loss."""

from math import ceil
from typing import Any

import numpy as np

from cnndsl import Output, Targets, Tensor, ops
from cnndsl.ops import Array
from cnndsl_plugins.tasks.assignment import Cells
from cnndsl_plugins.tasks.detection_loss import detection_loss
from cnndsl_plugins.tasks.detector import Detector

_RECIPE = {
    "optimizer": "muon",
    "lr": 0.02,
    "retune": 0.25,
    "augment": "flip,shift=0.1,zoom=0.25,color=0.15",
}
_SAMPLES_SEEN = 5_500  # in a run, unless that takes too few or too many epochs
_FEWEST_EPOCHS, _MOST_EPOCHS = 12, 200


class Boxes(Detector):
    name = "boxes"
    overlap = 0.6

    def __init__(self, output: Output, *stored: Any) -> None:
        super().__init__(output, *stored)
        # A head that came back from ONNX is spelled in other ops, and so hides its cells.
        self.learns = isinstance(output.tensor.op, ops.Detections)

    def suits(self, targets: Targets | None) -> int:
        return 3 if self.learns and super().suits(targets) >= 0 else -1

    def prepare(self, targets: Targets) -> Targets:
        epochs = min(max(ceil(_SAMPLES_SEEN / len(targets)), _FEWEST_EPOCHS), _MOST_EPOCHS)
        self.defaults = {**_RECIPE, "epochs": epochs, "batch_size": 8}
        return super().prepare(targets)

    def encode(self, y: Array) -> Array:
        """In the output's own form: for each cell, the box and the class that it should give."""
        if not self.learns:
            return super().encode(y)
        cells = Cells([each.size for each in self.output.tensor.inputs])
        height, width = self.output.input_shape[:2]
        fractions = y / np.array([width, height, width, height, 1], np.float32)
        return np.stack([cells.targets(rows, self.class_count) for rows in fractions])

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return detection_loss(output, target)
