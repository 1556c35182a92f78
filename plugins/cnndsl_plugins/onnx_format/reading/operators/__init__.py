"""For each ONNX operator that can be imported, the function that turns it into stages."""

from cnndsl_plugins.onnx_format.reading.operators import (
    arithmetic,
    movement,
    normalization,
    quantization,
    resampling,
    windows,
)

OPERATORS = {
    name: translator
    for module in (windows, normalization, arithmetic, movement, resampling, quantization)
    for name, translator in module.OPERATORS.items()
}
