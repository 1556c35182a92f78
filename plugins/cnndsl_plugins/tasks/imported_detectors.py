"""Detectors that another program trained. They run and are measured, but have no loss here."""

from cnndsl import boxes
from cnndsl.ops import Array, Tensor
from cnndsl_plugins.tasks.detector import Detector


class _Imported(Detector):
    learns = False

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError


class Darknet(_Imported):
    name = "darknet"
    overlap = 0.45


class Ultralytics(_Imported):
    """YOLOv8 and YOLO11 give a column for each candidate: its centre and size, and the scores."""

    name = "ultralytics"
    candidate = "a column: the centre's x and y, the width and the height, in pixels"

    @property
    def class_count(self) -> int:
        return self.output.shape[0] - 4

    def candidates(self, output: Array) -> tuple[Array, Array]:
        return boxes.from_centres(output[:4].T), output[4:].T
