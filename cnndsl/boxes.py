"""The geometry of boxes. A box is [left, top, right, bottom] along an array's last axis.

A pixel covers the square from its index to the next, so [0, 0, width, height] is a whole image.
"""

import numpy as np

from cnndsl.ops import Array

PADDING = -1
"""The class of a row of targets that holds no object."""


def crowd(classes: Array) -> Array:
    """The class of a region that is neither learned nor scored, from its own, or the reverse.

    These are COCO's crowds and VOC's difficult objects. They lie below `PADDING`.
    """
    return -2 - classes


def from_centres(boxes: Array) -> Array:
    """From [x, y, width, height], where x and y are the centre."""
    centres, halves = boxes[..., :2], boxes[..., 2:4] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def area(boxes: Array) -> Array:
    return (boxes[..., 2:4] - boxes[..., :2]).clip(0).prod(-1)


def intersection(first: Array, second: Array) -> Array:
    """The area that two boxes share. They broadcast, so `a[:, None]` and `b` give every pair."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return width.clip(0) * height.clip(0)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union, broadcast as `intersection` is. It is 0 for empty boxes."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def suppress(boxes: Array, scores: Array, classes: Array, overlap: float, most: int) -> Array:
    """Non-maximum suppression: the places of the best boxes, in order and `most` at most.

    A box goes if its IoU with a better one of its class, which stays, is above `overlap`.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, classes = boxes[order], classes[order]
    is_open, kept = np.ones(len(order), bool), list[int]()
    while len(kept) < most and is_open.any():
        kept.append(best := int(is_open.argmax()))
        is_open[best] = False
        rivals = np.flatnonzero(is_open & (classes == classes[best]))
        is_open[rivals] = iou(boxes[best], boxes[rivals]) <= overlap
    return order[kept]


def moved(boxes: Array, matrix: Array) -> Array:
    """The upright boxes around these, once each point (x, y) has gone to `matrix @ (x, y, 1)`.

    `boxes` is (..., boxes, 4 or more) and `matrix` (..., 2, 3). Further columns are kept.
    """
    corners = boxes[..., [[0, 2, 0, 2], [1, 1, 3, 3]]]
    corners = matrix[..., None, :2, :2] @ corners + matrix[..., None, :2, 2:]
    parts = [corners.min(-1), corners.max(-1), boxes[..., 4:]]
    return np.concatenate(parts, -1, dtype=np.result_type(boxes, np.float32))


def clipped(boxes: Array, height: float, width: float) -> Array:
    """Cut to an image's edges. Further columns are kept."""
    result = boxes.copy()
    result[..., :4] = boxes[..., :4].clip(0, [width, height, width, height])
    return result
