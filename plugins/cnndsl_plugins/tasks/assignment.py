"""Assignment: which cells of a detection head learn which object.

It goes by geometry alone. An object is learned by the few cells that are nearest its centre, on
the maps whose cells suit its size. Every other cell learns that it sees background.
"""

from collections.abc import Sequence

import numpy as np

from cnndsl import boxes, ops
from cnndsl.ops import Array, Sides

CELLS_PER_OBJECT = 9
_COST_OF_AN_OCTAVE = 8  # a map for objects of twice the size costs as much as √8 cells' distance
IGNORED = -1


class Cells:
    """Those of maps of the given sizes, in the head's order. Lengths are fractions of the image."""

    def __init__(self, maps: Sequence[Sides]) -> None:
        places = [np.indices(size).reshape(2, -1) for size in maps]
        self.height, self.width = 1 / np.repeat(maps, np.prod(maps, 1), 0).T.astype(np.float32)
        self.y, self.x = (np.hstack(places).astype(np.float32) + 0.5) * [self.height, self.width]
        self.octave = np.log2(ops.Detections.SIDE * np.sqrt(self.height * self.width))

    def targets(self, truth: Array, classes: int) -> Array:
        """From one image's rows of (box…, class): for each cell, a box and a 1 for its class.

        In a crowd, the crowd's class is IGNORED.
        """
        targets = np.zeros((len(self.x), 4 + classes), np.float32)
        labels = truth[:, 4].astype(int)
        for at in np.flatnonzero(labels < boxes.PADDING):
            targets[self._inside(truth[[at]])[0], 4 + boxes.crowd(labels[at])] = IGNORED
        objects = truth[(labels >= 0) & (boxes.area(truth) > 0)]
        if len(objects):
            costs = self._costs(objects)
            cells = np.flatnonzero(np.isfinite(costs).any(0))
            owners = objects[costs[:, cells].argmin(0)]  # a cell that several want goes to one
            targets[cells, :4] = owners[:, :4]
            targets[cells, 4 + owners[:, 4].astype(int)] = 1
        return targets

    def _costs(self, objects: Array) -> Array:
        """How badly each cell suits each object: infinite, but for the object's best cells."""
        left, top, right, bottom = objects.T[:4, :, None]
        across = (self.x - (left + right) / 2) / self.width
        down = (self.y - (top + bottom) / 2) / self.height
        octaves = self.octave - np.log2(boxes.area(objects))[:, None] / 2
        costs = across**2 + down**2 + _COST_OF_AN_OCTAVE * octaves**2
        # An object too small to hold a cell's centre still gets the nearest.
        costs[~self._inside(objects) & (costs > costs.min(1, keepdims=True))] = np.inf
        last = min(CELLS_PER_OBJECT, len(self.x)) - 1
        costs[costs > np.partition(costs, last)[:, [last]]] = np.inf
        return costs

    def _inside(self, rows: Array) -> Array:
        left, top, right, bottom = rows.T[:4, :, None]
        return (left < self.x) & (self.x < right) & (top < self.y) & (self.y < bottom)
