"""Operators that work value by value: activations, and arithmetic with branches or constants."""

from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from cnndsl.importing import (
    Value,
)
from cnndsl.ops import Array
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, require

LARGEST = float(np.finfo(np.float32).max)
FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_NAMED_CLIPS: dict[object, str] = {(None, None): "id", (0, None): "relu", (0, 6): "relu6"}


def _with_constant(call: Call, x: Value, values: Array, kind: str, name: str, fixed: str) -> Value:
    x = call.stretch(x, np.broadcast_shapes(values.shape, (call.context.batch, *x.sizes)))
    values = call.aligned(values, x)
    if values.size == 1 and abs(values.item()) <= LARGEST:
        return call.apply("rescale", x, **{fixed: float(values.item())})
    if values.size == values.shape[-1]:
        return call.apply(kind, x, weights={name: np.resize(values, x.stage.shape[-1])})
    return call.apply(kind, x, weights={name: values}, shape=list(values.shape))


def scaled(call: Call, x: Value, values: Array) -> Value:
    return _with_constant(call, x, values, "scale", "weight", "factor")


def shifted(call: Call, x: Value, values: Array) -> Value:
    return _with_constant(call, x, values, "shift", "bias", "offset")


def merged(call: Call, kind: str, branches: list[Value], axis: int | None = None) -> Value:
    if len(branches) == 1:
        return branches[0]
    # Broadcasting lines axes up from the end, so a shorter shape's batch would meet another axis.
    require(len({each.rank for each in branches}) == 1, MIXES_SAMPLES)
    orders = [each.order for each in branches]
    usual = call.context.usual_order(branches[0].rank)
    order = usual if usual in orders else orders[0]
    stages = [each.in_order(order) for each in branches]
    along: dict[str, Any] = (
        {} if axis is None else {"axis": call.stage_axes([axis], Value(stages[0], order))}
    )
    return Value(call.add(kind, *stages, **along), order)


def _operands(call: Call) -> tuple[list[Value], list[Array]]:
    branches = [each for each in call.inputs if isinstance(each, Value)]
    # In float64, so that dividing by a number and then undoing that loses nothing.
    constants = [
        call.constant(index).astype(np.float64)
        for index, each in enumerate(call.inputs)
        if not isinstance(each, Value)
    ]
    if "axis" in call.attributes and constants and isinstance(call.inputs[0], Value):
        # Before opset 7, `axis` said where the second operand's axes start.
        trailing = call.x.rank - call.get("axis") % call.x.rank - constants[0].ndim
        constants[0] = constants[0].reshape(constants[0].shape + (1,) * trailing)
    return branches, constants


def add(call: Call) -> Value:
    branches, constants = _operands(call)
    return reduce(partial(shifted, call), constants, merged(call, "add", branches))


def mul(call: Call) -> Value:
    branches, constants = _operands(call)
    return reduce(partial(scaled, call), constants, merged(call, "mul", branches))


def sub(call: Call) -> Value:
    branches, constants = _operands(call)
    if not constants:
        return merged(call, "sub", branches)
    if isinstance(call.inputs[0], Value):
        return shifted(call, call.x, -constants[0])
    return shifted(call, call.apply("rescale", branches[0], factor=-1.0), constants[0])


def div(call: Call) -> Value:
    branches, constants = _operands(call)
    if not constants:
        return merged(call, "div", branches)
    if isinstance(call.inputs[0], Value):
        return scaled(call, call.x, np.asarray(1 / constants[0]))
    return scaled(call, call.apply("power", branches[0], exponent=-1.0), constants[0])


def _single(values: Any, what: str) -> float:
    require(np.size(values) == 1 and not np.isnan(values), f"its {what} must be one number")
    return float(np.ravel(values)[0])


def clipped(call: Call, x: Value, low: float = -np.inf, high: float = np.inf) -> Value:
    low = min(low, high)
    require(low <= LARGEST and high >= -LARGEST, "it clips everything to infinity")
    bounds = (low if low > -LARGEST else None, high if high < LARGEST else None)
    named = _NAMED_CLIPS.get(bounds)
    return call.apply(named, x) if named else call.apply("clip", x, low=bounds[0], high=bounds[1])


def clip(call: Call) -> Value:
    low, high = call.option("min", 1, -np.inf), call.option("max", 2, np.inf)
    return clipped(call, call.x, _single(low, "minimum"), _single(high, "maximum"))


def extreme(kind: str, bound: str, call: Call) -> Value:
    branches, constants = _operands(call)
    y = merged(call, kind, branches)
    for values in constants:
        y = clipped(call, y, **{bound: _single(call.aligned(values, y), "constant")})
    return y


def power(call: Call) -> Value:
    return call.apply("power", exponent=_single(call.aligned(call.floats(1), call.x), "exponent"))


def prelu(call: Call) -> Value:
    slopes = call.floats(1)
    if call.context.opset < 7 and slopes.ndim == 1:
        slopes = slopes.reshape((-1,) + (1,) * (call.x.rank - 2))
    slopes = call.aligned(slopes, call.x)
    require(slopes.size == slopes.shape[-1], "its slopes must be one in all, or one per channel")
    return call.apply("prelu", weights={"weight": slopes.ravel()}, n=slopes.size)


def selu(call: Call) -> Value:
    y = call.apply("elu", alpha=call.get("alpha", 1.6732632))
    return call.apply("rescale", y, factor=call.get("gamma", 1.050701))


def stretched(kind: str, call: Call, factor: float) -> Value:
    """f(factor * x) / factor"""
    if factor == 1:
        return call.apply(kind)
    require(factor > 0, "its `alpha` must be above 0")
    y = call.apply(kind, call.apply("rescale", factor=factor))
    return call.apply("rescale", y, factor=1 / factor)


def gelu(call: Call) -> Value:
    require(call.get("approximate", "none") in ("none", "tanh"), "its `approximate` is unknown")
    return call.apply("gelu", approximate=call.get("approximate") == "tanh")


def cast(call: Call) -> Value:
    like = call.inputs[-1]
    to_float = isinstance(like, Value) or call.constant(1).dtype.name.startswith(("float", "bf"))
    require(to_float and call.get("to", FLOAT_TYPES[0]) in FLOAT_TYPES, "only floats are supported")
    return call.x


def image_scaler(call: Call) -> Value:
    y = call.apply("rescale", factor=call.get("scale", 1.0))
    return shifted(call, y, np.reshape(call.get("bias") or 0.0, (-1, 1, 1)))


def _plain(kind: str, **arguments: Any) -> Translator:
    return lambda call: call.apply(kind, **arguments)


_SAME_NAME = (
    "Relu",
    "Sigmoid",
    "Tanh",
    "HardSwish",
    "Softplus",
    "Mish",
    "Abs",
    "Exp",
    "Log",
    "Erf",
)

OPERATORS: dict[str, Translator] = {name: _plain(name.lower()) for name in _SAME_NAME} | {
    "Add": add,
    "Sum": add,
    "Mean": lambda call: call.apply("rescale", add(call), factor=1 / len(call.inputs)),
    "Mul": mul,
    "Sub": sub,
    "Div": div,
    "Max": partial(extreme, "maximum", "low"),
    "Min": partial(extreme, "minimum", "high"),
    "Clip": clip,
    "Pow": power,
    "Sqrt": _plain("power", exponent=0.5),
    "Reciprocal": _plain("power", exponent=-1.0),
    "Neg": _plain("rescale", factor=-1.0),
    "LeakyRelu": lambda call: call.apply("leakyrelu", slope=call.get("alpha", 0.01)),
    "PRelu": prelu,
    "Elu": lambda call: call.apply("elu", alpha=call.get("alpha", 1.0)),
    "Selu": selu,
    "Celu": lambda call: stretched("elu", call, 1 / call.get("alpha", 1.0)),
    "Swish": lambda call: stretched("silu", call, call.get("alpha", 1.0)),
    "Gelu": gelu,
    "HardSigmoid": lambda call: call.apply(
        "hardsigmoid", slope=call.get("alpha", 0.2), offset=call.get("beta", 0.5)
    ),
    "ImageScaler": image_scaler,
    "Affine": lambda call: call.apply(
        "rescale", factor=call.get("alpha", 1.0), offset=call.get("beta", 0.0)
    ),
    "Cast": cast,
    "CastLike": cast,
    "Identity": lambda call: call.x,
}
