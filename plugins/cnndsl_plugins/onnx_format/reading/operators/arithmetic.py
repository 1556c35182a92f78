"""Operators that work value by value: activations, and arithmetic with branches or constants."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import (
    Constant,
    clipped,
    combined,
    difference,
    number,
    quotient,
    sharpened,
)
from cnndsl.importing.operators.views import View
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, operand

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


def _broadcasting(function: Callable[..., View], call: Call) -> View:
    x, *others = (each for each in call.inputs if isinstance(each, View))
    # Broadcasting lines axes up from the end, so a shorter shape's batch would meet another axis.
    require(all(each.rank == x.rank for each in others), MIXES_SAMPLES)

    def constant(index: int) -> Constant:
        values = call.floats(index)
        if index and "axis" in call.attributes:  # where its axes start, before opset 7
            trailing = x.rank - call.get("axis") % x.rank - values.ndim
            values = values.reshape(values.shape + (1,) * trailing)
        return operand(values, x)

    inputs = enumerate(call.inputs)
    return function(*(each if isinstance(each, View) else constant(at) for at, each in inputs))


def _merge(kind: str) -> Callable[[Call], View]:
    return partial(_broadcasting, partial(combined, kind))


def clip(call: Call) -> View:
    bounds = call.option("min", 1, -np.inf), call.option("max", 2, np.inf)
    return clipped(call.x, *(Constant(np.asarray(each)) for each in bounds))


def power(call: Call) -> View:
    return call.x.pointwise("power", exponent=number(operand(call.floats(1), call.x), "exponent"))


def prelu(call: Call) -> View:
    x, slopes = call.x, call.floats(1)
    if call.context.opset < 7 and slopes.ndim == 1:
        slopes = slopes.reshape((-1,) + (1,) * (x.rank - 2))
    sizes = enumerate(operand(slopes, x).shape, x.rank - slopes.ndim)
    varying = [axis for axis, size in sizes if size > 1]
    require(len(varying) <= 1, "its slopes must be one in all, or one per channel")
    layout = x.layout(last=next(iter(varying), None))
    return x.applied("prelu", layout, weights={"weight": slopes.ravel()}, n=slopes.size)


def selu(call: Call) -> View:
    y = call.x.pointwise("elu", alpha=call.get("alpha", 1.6732632))
    return y.pointwise("rescale", factor=call.get("gamma", 1.050701))


def gelu(call: Call) -> View:
    require(call.get("approximate", "none") in ("none", "tanh"), "its `approximate` is unknown")
    return call.x.pointwise("gelu", approximate=call.get("approximate") == "tanh")


def cast(call: Call) -> View:
    like = call.inputs[-1]
    to_float = isinstance(like, View) or call.constant(1).dtype.name.startswith(("float", "bf"))
    require(to_float and call.get("to", FLOAT_TYPES[0]) in FLOAT_TYPES, "only floats are supported")
    return call.x


def image_scaler(call: Call) -> View:
    y = call.x.pointwise("rescale", factor=call.get("scale", 1.0))
    return combined("add", y, operand(np.reshape(call.get("bias") or 0.0, (-1, 1, 1)), y))


def _plain(kind: str, **arguments: Any) -> Translator:
    return lambda call: call.x.pointwise(kind, **arguments)


_SAME_NAME = "Relu Sigmoid Tanh HardSwish Softplus Mish Abs Exp Log Erf"

OPERATORS: dict[str, Translator] = {name: _plain(name.lower()) for name in _SAME_NAME.split()} | {
    "Add": _merge("add"),
    "Sum": _merge("add"),
    "Mean": lambda call: combined("mul", _merge("add")(call), 1 / len(call.inputs)),
    "Mul": _merge("mul"),
    "Sub": partial(_broadcasting, difference),
    "Div": partial(_broadcasting, quotient),
    "Max": _merge("maximum"),
    "Min": _merge("minimum"),
    "Clip": clip,
    "Pow": power,
    "Sqrt": _plain("power", exponent=0.5),
    "Reciprocal": _plain("power", exponent=-1.0),
    "Neg": _plain("rescale", factor=-1.0),
    "LeakyRelu": lambda call: call.x.pointwise("leakyrelu", slope=call.get("alpha", 0.01)),
    "PRelu": prelu,
    "Elu": lambda call: call.x.pointwise("elu", alpha=call.get("alpha", 1.0)),
    "Selu": selu,
    "Celu": lambda call: sharpened("elu", call.x, 1 / call.get("alpha", 1.0)),
    "Swish": lambda call: sharpened("silu", call.x, call.get("alpha", 1.0)),
    "Gelu": gelu,
    "HardSigmoid": lambda call: call.x.pointwise(
        "hardsigmoid", slope=call.get("alpha", 0.2), offset=call.get("beta", 0.5)
    ),
    "ImageScaler": image_scaler,
    "Affine": lambda call: call.x.pointwise(
        "rescale", factor=call.get("alpha", 1.0), offset=call.get("beta", 0.0)
    ),
    "Cast": cast,
    "CastLike": cast,
    "Identity": lambda call: call.x,
}
