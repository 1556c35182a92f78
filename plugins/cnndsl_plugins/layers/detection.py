"""Detection heads: `detect`, which needs no anchors, and Darknet's."""

from math import log

import numpy as np

from cnndsl import Branches, Count, Numbers, Positive, Scope, layer_in, limits, ops
from cnndsl.ops import BATCH, Array, Shape, Tensor, show_shape

_PRIOR = 0.01  # each class's first probability, low since nearly every cell is background
_BOX = 5  # x, y, width, height and objectness, which come before an anchor's class scores


def _first_bias(random: "np.random.Generator", shape: Shape) -> Array:
    return np.where(np.arange(*shape) < 4, 0, log(_PRIOR / (1 - _PRIOR))).astype(np.float32)


@layer_in("convolution", "detects", "boxes", "yields")
def detect(scope: Scope, maps: Branches, /, classes: Count) -> Tensor:
    """Find objects: a 1x1 convolution on each map proposes a box from each of its cells.

    The result has a row for each cell: left, top, right and bottom as fractions of the image's
    width and height, and then a probability for each class. Fine maps learn the small objects
    and coarse ones the large.
    """
    predictions = []
    for at, x in enumerate(maps, 1):
        scope.require(
            x.is_image,
            f"`detect` needs 2-D feature maps, but branch {at} gives {show_shape(x.shape)}",
            help="give it maps from before any `dense` or `flatten`, as in `{ @p3, @p4, @p5 }`",
            code="needs-image",
        )
        scope.require(
            max(x.size) <= limits.SIDE,
            f"`detect` takes at most {limits.SIDE:,} cells along an axis",
            code="limit",
        )
        weight = scope.weight(f"map{at}.weight", (4 + classes, x.channels, 1, 1))
        bias = scope.weight(f"map{at}.bias", (4 + classes,), _first_bias)
        predictions.append(ops.Conv(ops.Window.over(x.size, (1, 1)))(x, weight) + bias)
    return ops.Detections()(*predictions)


@layer_in("other", "boxes", "yields")
def yolo(
    scope: Scope,
    x: Tensor,
    /,
    anchors: Numbers,
    *,
    stride: Numbers | None = None,
    scale: Positive = 1,
    softmax: bool = False,
    squashed: bool = False,
) -> Tensor:
    """Turn the map of a Darknet head into the rows that `detect` gives, one per cell and anchor.

    `anchors` are widths and heights: in cells, or in pixels if `stride` gives a cell's side, or
    its width and height. `scale` lets a centre reach past its cell. YOLOv2 takes a `softmax` of the
    classes, and the map of Scaled-YOLOv4 is already `squashed` by a sigmoid.
    """
    cell = np.ones(1) if stride is None else stride
    scope.require(
        anchors.shape[1:] == (2,) and cell.shape in ((), (1,), (2,)) and all(cell.ravel() > 0),
        "`yolo` needs a width and a height for each anchor, and one or two strides above 0",
        help="write them as in `yolo [[10, 14], [23, 27]] stride=16`",
    )
    scope.require(
        x.is_image and x.channels % len(anchors) == 0 and x.channels > _BOX * len(anchors),
        f"`yolo` needs a map of {len(anchors)} anchors x ({_BOX} + classes) channels, and gets "
        f"{show_shape(x.shape)}",
    )
    (height, width), each = x.size, x.channels // len(anchors)
    scope.require(
        height * width <= limits.FIXED_VALUES,
        f"`yolo` takes at most {limits.FIXED_VALUES:,} cells",
        code="limit",
    )
    cells = ops.reshape(x, (BATCH, height * width, len(anchors), each))

    def part(start: int, stop: int) -> Tensor:
        return ops.Slice(3, start, stop)(cells)

    def chance(start: int, stop: int) -> Tensor:
        return part(start, stop) if squashed else ops.sigmoid(part(start, stop))

    places = np.indices((height, width))[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
    centre = chance(0, 2) * scale + ops.constant(places - (scale - 1) / 2)
    growth = part(2, 4) * part(2, 4) * 4 if squashed else ops.exp(part(2, 4))
    half = growth * ops.constant(anchors / cell / 2)
    corners = ops.concat(centre - half, centre + half) / ([width, height] * 2)
    classes = ops.softmax(part(_BOX, each)) if softmax else chance(_BOX, each)
    rows = ops.concat(corners, classes * chance(4, _BOX))
    return ops.reshape(rows, (BATCH, height * width * len(anchors), each - 1))
