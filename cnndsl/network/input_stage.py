"""The stage that each input of a network starts with. The frontend settles its shape."""

from typing import Annotated, Literal

import numpy as np

from cnndsl.network.layer import TRAINING_ONLY, Between, Numbers, layer
from cnndsl.network.scope import Scope
from cnndsl.ops import Tensor


@layer
def input_(
    scope: Scope,
    x: Tensor,
    /,
    *,
    dims: Annotated[int, Between(1, 3)] | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    # It changes no op, so weights hold it in their Fitting and not among the layers.
    order: Annotated[Literal["rgb", "bgr"] | None, TRAINING_ONLY] = None,
) -> Tensor:
    """Give the input's shape, channels last, and standardise it as (x - mean) / std.

    `100` is a vector, `28x28` or `28x28x1` an image, and `64x64x64x1` a volume. `dims` says how
    many of the sizes are spatial, so `1000x12 dims=1` is a signal of 12 channels.
    `mean` and `std` are one number, or one per channel. Without them, the values that training
    measured are used. With `order=bgr`, image files arrive with blue first, and `mean` and `std`
    are in that order. Arrays arrive as they are.
    """
    for name, values in (("mean", mean), ("std", std)):
        scope.require(
            values is None or np.shape(values) in {(), (1,), (x.channels,)},
            f"`{name}` needs one number, or one for each of the {x.channels} channels",
            at=name,
        )
    scope.require(
        std is None or bool(np.all(np.asarray(std) > 0)), "`std` must be above 0", at="std"
    )
    if mean is not None:
        x = x - mean
    return x if std is None else x / std
