"""Mean average precision (mAP), as COCO's evaluation defines it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from cnndsl import Tally, boxes
from cnndsl.ops import Array

OVERLAPS = np.linspace(0.5, 0.95, 10)  # the least IoU of a match; `map50` takes only the first
RECALLS = np.linspace(0, 1, 101)
MOST_PER_CLASS = 100  # of one image's detections
_FALSE, _TRUE, _IGNORED = 0, 1, 2


class AveragePrecision(Tally):
    """`find` turns outputs and their targets into each image's rows of (box…, class, score)."""

    def __init__(
        self, classes: Sequence[str], find: Callable[[Array, Array], Iterable[Array]]
    ) -> None:
        self._classes, self._find = classes, find
        self._objects = np.zeros(len(classes), int)
        self._scores = [[np.zeros(0)] for _ in classes]
        self._verdicts = [[np.zeros((len(OVERLAPS), 0), np.int8)] for _ in classes]

    def add(self, outputs: Array, y: Array) -> None:
        for found, truth in zip(self._find(outputs, y), y.astype(float), strict=True):
            labels = truth[:, 4].astype(int)
            self._objects += np.bincount(labels[labels >= 0], minlength=len(self._classes))
            found = found[np.argsort(-found[:, 5], kind="stable")].astype(float)
            for label in np.unique(found[:, 4]).astype(int):
                own = found[found[:, 4] == label][:MOST_PER_CLASS]
                objects, crowds = truth[labels == label], truth[labels == boxes.crowd(label)]
                self._scores[label].append(own[:, 5])
                self._verdicts[label].append(_verdicts(own, objects, crowds))

    def by_class(self) -> Mapping[str, Mapping[str, float]]:
        """A class with no objects has no recall, so it is left out, here and from the means."""
        rows = {}
        for label in np.flatnonzero(self._objects).tolist():
            order = np.argsort(-np.concatenate(self._scores[label]), kind="stable")
            verdicts, count = np.hstack(self._verdicts[label])[:, order], int(self._objects[label])
            areas = [_area_under_curve(each, count) for each in verdicts]
            row = {"objects": count, "map50": areas[0], "map": float(np.mean(areas))}
            rows[self._classes[label]] = row
        return rows

    def result(self) -> Mapping[str, float]:
        rows = self.by_class().values()
        names = ("map50", "map") if rows else ()
        return {name: float(np.mean([row[name] for row in rows])) for name in names}


def _verdicts(found: Array, objects: Array, crowds: Array) -> Array:
    """At each of OVERLAPS: from the best down, a detection takes the closest object still free.

    One that gets none is false, unless it lies in a crowd.
    """
    in_crowds = boxes.intersection(found[:, None], crowds) / boxes.area(found)[:, None].clip(1e-12)
    verdicts = np.where(in_crowds.max(1, initial=0) >= OVERLAPS[:, None], _IGNORED, _FALSE)
    ious = boxes.iou(found[:, None], objects[::-1])  # reversed, as the last of equals is taken
    is_free = np.ones((len(OVERLAPS), len(objects)), bool)
    for at in np.flatnonzero(ious.max(1, initial=0) >= OVERLAPS[0]):
        open_ious = ious[at] * is_free
        matched = open_ious.max(1) >= OVERLAPS
        is_free[matched, open_ious.argmax(1)[matched]] = False
        verdicts[matched, at] = _TRUE
    return verdicts.astype(np.int8)


def _area_under_curve(verdicts: Array, objects: int) -> float:
    """The mean, over RECALLS, of the best precision at that recall or above."""
    hits = np.cumsum(verdicts[verdicts != _IGNORED] == _TRUE)
    precision = hits / np.arange(1, len(hits) + 1)
    best_from_here = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return float(best_from_here[np.searchsorted(hits / objects, RECALLS)].mean())
