"""The detection head, which proposes one box from each cell of each map, with no anchors."""

from math import log

import numpy as np

from cnndsl import Branches, Count, Scope, layer_in, limits, ops
from cnndsl.ops import Array, Shape, Tensor, show_shape

_PRIOR = 0.01  # each class's first probability, low since nearly every cell is background


def _first_bias(random: "np.random.Generator", shape: Shape) -> Array:
    return np.where(np.arange(*shape) < 4, 0, log(_PRIOR / (1 - _PRIOR))).astype(np.float32)


@layer_in("convolution", "detects", "yields")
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
        window = ops.Window.over(x.size, (1, 1), (1, 1), (0, 0, 0, 0), (1, 1))
        predictions.append(ops.Conv(window, 1)(x, weight) + bias)
    return ops.Detections()(*predictions)
