"""QDQ: a QuantizeLinear and the DequantizeLinear that undoes it become one `quantize` stage."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from cnndsl.importing import require
from cnndsl.importing.operators.views import View
from cnndsl_plugins.onnx_format.reading.call import Call, Translator

_LOWEST_CODE = {np.dtype(np.uint8): 0, np.dtype(np.int8): -128}


def _scale_and_zero(call: Call) -> tuple[float, int]:
    scale, zero = call.floats(1), call.floats(2) if call.given(2) else np.zeros(1)
    require(scale.size == zero.size == 1, "an activation can have only one scale")
    require(1e-30 < scale.item() < 1e30, "its scale is out of range")
    return scale.item(), int(zero.item())


def _to_codes(scale: float, zero: int) -> dict[str, float]:
    return {"factor": 1 / scale, "offset": float(zero)}


def quantize_linear(call: Call) -> View:
    """It gives the codes, as floats. int8 codes are uint8 ones less 128."""
    element = helper.tensor_dtype_to_np_dtype(call.get("output_dtype") or TensorProto.UINT8)
    dtype = call.constant(2).dtype if call.given(2) else element
    require(dtype in _LOWEST_CODE, f"it gives {dtype}, and only uint8 and int8 are supported")
    scale, zero = _scale_and_zero(call)
    weights = {"scale": np.array([scale]), "zero": np.array([zero - _LOWEST_CODE[dtype]])}
    return call.x.pointwise("quantize", weights=weights).pointwise(
        "rescale", **_to_codes(scale, zero)
    )


def dequantize_linear(call: Call) -> View:
    (scale, zero), codes = _scale_and_zero(call), call.x.stage
    if codes.kind == "rescale" and codes.arguments == _to_codes(scale, zero):
        return replace(call.x, stage=codes.source)
    return call.x.pointwise("rescale", factor=scale, offset=-zero * scale)


OPERATORS: dict[str, Translator] = {
    "QuantizeLinear": quantize_linear,
    "DequantizeLinear": dequantize_linear,
}
