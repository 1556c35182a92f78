"""What all detectors share: from scored candidates to boxes on the image that was read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cnndsl import Answer, BoxTargets, Move, Placement, Tally, Targets, Task, boxes
from cnndsl.data.fitting import BORDER
from cnndsl.errors import DataError
from cnndsl.ops import Array
from cnndsl_plugins.tasks.average_precision import AveragePrecision

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_BOXES = 300
_LEAST_SCORED = 0.001  # mAP follows the curve down to this confidence
_LEAST_IN_VIEW = 0.2  # of a moved box's area, for it to stay a target


class Detector(Task):
    """Its output has a row for each candidate: the corners, and a probability for each class.

    The corners are fractions of the input. For another form, override `candidates`.
    """

    summary = "boxes around objects"
    takes_boxes = True
    confidence: float = 0.25
    overlap = 0.7  # the IoU above which the lesser of two boxes of a class is suppressed
    gap = BORDER  # A reflection would show objects that have no box.
    candidate = "a row: left, top, right and bottom as fractions of the input"

    @property
    def meaning(self) -> str:
        return (
            f"Each candidate box is {self.candidate}, then a probability for each class. "
            f"`cnndsl run` drops those below {self.confidence:g}, and the lesser of two of a class "
            f"whose IoU is over {self.overlap:g}; here the caller must."
        )

    @property
    def class_count(self) -> int:
        return self.output.shape[-1] - 4

    def suits(self, targets: Targets | None) -> int:
        return 0 if targets is None or isinstance(targets, BoxTargets) else -1

    def prepare(self, targets: Targets) -> Targets:
        if not isinstance(targets, BoxTargets):
            raise DataError(
                f"{self.output.title} detects objects, but {targets.source} has no boxes"
            )
        if self.classes:
            return targets.with_classes(self.classes)
        return targets.with_class_count(self.class_count)

    def encode(self, y: Array) -> Array:
        return y[:, 0]  # Without a loss, nothing reads it.

    def move(self, y: Array, move: Move) -> Array:
        whole = boxes.moved(y, move.matrices)
        inside = boxes.clipped(whole, *move.size)
        inside[boxes.area(inside) <= _LEAST_IN_VIEW * boxes.area(whole)] = 0, 0, 0, 0, boxes.PADDING
        order = np.argsort(inside[..., 4:] == boxes.PADDING, axis=1, kind="stable")
        return np.take_along_axis(inside, order, 1)

    def candidates(self, output: Array) -> tuple[Array, Array]:
        """One sample's boxes in the input's pixels, and each one's score for every class."""
        height, width = self.output.input_shape[:2]
        # A wild box can be so large that its area overflows float32.
        return output[:, :4] * np.array([width, height] * 2, np.float64), output[:, 4:]

    def detections(self, outputs: Array, least_score: float) -> list[Array]:
        """For each sample, rows of [left, top, right, bottom, class, score], the best first."""
        found = []
        for output in outputs:
            corners, scores = self.candidates(output)
            best = scores.max(1)
            is_likely = (best >= least_score) & np.isfinite(corners).all(1)
            corners, best = corners[is_likely], best[is_likely]
            classes = scores[is_likely].argmax(1)
            kept = boxes.suppress(corners, best, classes, self.overlap, MOST_BOXES)
            found.append(np.column_stack([corners, classes, best])[kept])
        return found

    def tally(self) -> Tally:
        def find(outputs: Array, y: Array) -> Iterable[Array]:
            return map(_inside, self.detections(outputs, _LEAST_SCORED), y[:, -1, :4])

        return AveragePrecision(self.classes, find)

    def decode(self, outputs: Array) -> Sequence[Answer]:
        frame = 0, 0, *self.output.input_shape[1::-1]
        return [
            self._answer(_inside(it, frame)) for it in self.detections(outputs, self.confidence)
        ]

    def expected(self, y: Array) -> Sequence[Answer]:
        return [self._answer(rows[rows[:, 4] >= 0]) for rows in y]

    def restore(self, answer: Answer, output: Array, placement: Placement) -> Answer:
        rows = [[*it["box"], it["class"], it["score"]] for it in answer["boxes"]]
        moved = boxes.moved(np.reshape(rows, (-1, 6)), placement.affine)
        return self._answer(_inside(moved, (0, 0, *placement.original[::-1])))

    def draw(self, picture: Image, answer: Answer) -> Image:
        from cnndsl_plugins.tasks.box_drawing import draw_boxes

        return draw_boxes(picture, answer["boxes"])

    def _answer(self, rows: Array) -> Answer:
        found = []
        for row in rows.tolist():
            place = int(row[4])
            label = self.classes[place] if place < len(self.classes) else str(place)
            score = {"score": row[5]} if row[5:] else {}
            found.append({"class": place, "label": label, **score, "box": row[:4]})
        return {"boxes": found}


def _inside(rows: Array, frame: Sequence[float]) -> Array:
    """Cut to the image's own box. One that lay wholly on a letterbox's border goes."""
    rows = np.hstack([rows[:, :4].clip(np.tile(frame[:2], 2), np.tile(frame[2:], 2)), rows[:, 4:]])
    return rows[boxes.area(rows) > 0]
