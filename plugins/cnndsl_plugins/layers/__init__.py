"""The built-in layers."""

from cnndsl import Layer, hookimpl
from cnndsl_plugins.layers import (
    activation,
    arithmetic,
    attention,
    convolution,
    detection,
    merge,
    normalization,
    pooling,
    shape,
)


@hookimpl
def cnndsl_layers() -> list[Layer]:
    first = (convolution, attention, pooling, normalization, activation, arithmetic, shape)
    modules = (*first, merge, detection)
    return [each for module in modules for each in vars(module).values() if isinstance(each, Layer)]
