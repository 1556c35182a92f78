"""Operators that work value by value: activations, and arithmetic with branches or constants."""

from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
import torch

from cnndsl_plugins.pretrained.modules.call import (
    Call,
    Fixed,
    Translator,
    Unsupported,
    applied,
    merged,
    pointwise,
    require,
    with_rank,
)
from cnndsl_plugins.pretrained.modules.views import View, channels_last

Operand = View | Fixed | float
_NAMED_CLIPS: dict[object, str] = {(0, None): "relu", (0, 6): "relu6"}
# For each layer with a learned array: the array's name, and its name in `rescale`.
_CONSTANTS = {"scale": ("weight", "factor"), "shift": ("bias", "offset")}


def stretched(x: View, shape: tuple[int, ...]) -> View:
    x = with_rank(x, len(shape))
    if x.shape == shape:
        return x
    layout = x.layout([axis for axis, size in enumerate(shape) if size > 1])
    return applied("stretch", x, layout, shape=[shape[axis] for axis in layout])


def with_constant(kind: str, x: View, constant: Fixed | float) -> View:
    """`scale` or `shift`, or `rescale` for one number that is not learned."""
    weight, number = _CONSTANTS[kind]
    if not isinstance(constant, Fixed):
        neutral = constant == (kind == "scale")
        return x if neutral else pointwise("rescale", x, **{number: float(constant)})
    values = constant.array
    x = stretched(x, np.broadcast_shapes(x.shape, values.shape))
    if constant.origin is None and values.min() == values.max():
        return with_constant(kind, x, float(values.flat[0]))
    values, layout = values.reshape((1,) * (x.rank - values.ndim) + values.shape), x.layout()
    others = [axis for axis in range(x.rank) if axis not in layout]
    values = values.transpose(*others, *layout)[(0,) * len(others)]
    per_channel = values.size == values.shape[-1] == x.shape[layout[-1]]
    shape: dict[str, Any] = {} if per_channel else {"shape": list(values.shape)}
    weights = {weight: values.ravel() if per_channel else values}
    return applied(kind, x, layout, weights=weights, origin=constant.origin, **shape)


def broadcast(kind: str, *parts: View) -> View:
    shape = np.broadcast_shapes(*(each.shape for each in parts))
    alike = [with_rank(each, len(shape)) for each in parts]
    largest = max(alike, key=lambda each: prod(each.shape))
    return merged(kind, alike, largest.layout([a for a, size in enumerate(shape) if size > 1]))


def combined(kind: str, first: Operand, second: Operand) -> View:
    """`add` or `mul`, with a constant on either side or on neither."""
    if not isinstance(first, View):
        first, second = second, first
    if not isinstance(first, View):
        raise Unsupported("it combines two constants")
    if isinstance(second, View):
        return broadcast(kind, first, second)
    return with_constant("shift" if kind == "add" else "scale", first, second)


def _times(operand: Operand, factor: float) -> Operand:
    if isinstance(operand, View):
        return with_constant("scale", operand, factor)
    if isinstance(operand, Fixed):
        return Fixed(operand.tensor * factor, operand.origin)
    return operand * factor


def add(call: Call) -> View:
    return combined("add", call["self"], _times(call["other"], call["alpha"]))


def subtract(call: Call) -> View:
    first, second = call.operands[:2][:: -1 if call.name == "rsub" else 1]
    if isinstance(first, View) and isinstance(second, View):
        return broadcast("sub", first, with_constant("scale", second, call["alpha"]))
    return combined("add", first, _times(second, -call["alpha"]))


def divide(call: Call) -> View:
    first, second = call.operands[:2]
    require(call["rounding_mode"] is None, "it rounds")
    if isinstance(second, Fixed):
        return combined("mul", first, Fixed(1 / second.tensor, second.origin))
    if not isinstance(second, View):
        require(second, "it divides by 0")
        return combined("mul", first, 1 / second)
    if isinstance(first, View):
        return broadcast("div", first, second)
    return combined("mul", pointwise("power", second, exponent=-1.0), first)


def multiply_add(call: Call) -> View:
    term = combined("mul", call["tensor1"], call["tensor2"])
    return combined("add", call["self"], with_constant("scale", term, call["value"]))


def number(operand: Any, what: str) -> float:
    if isinstance(operand, Fixed) and operand.tensor.numel() == 1:
        require(operand.origin is None, f"its {what} is learned")
        return float(operand.tensor)
    require(isinstance(operand, int | float), f"its {what} is not one fixed number")
    return float(operand)


def clipped(x: View, low: Any = None, high: Any = None) -> View:
    low, high = (
        None if each in (None, inf, -inf) else number(each, "bound") for each in (low, high)
    )
    named = _NAMED_CLIPS.get((low, high))
    return pointwise(named, x) if named else pointwise("clip", x, low=low, high=high)


def extreme(kind: str, bound: str, call: Call) -> View:
    first, second = sorted(call.operands, key=lambda each: not isinstance(each, View))
    if isinstance(second, View):
        return broadcast(kind, first, second)
    return clipped(first, **{bound: second})


def prelu(call: Call) -> View:
    count = prod(call["weight"].shape)
    if count == 1:
        return pointwise("prelu", call.x, **call.weights("weight"))
    return call.on_map("prelu", n=count, **call.weights("weight"))


def elu(call: Call) -> View:
    require(call["input_scale"] == 1, "it scales its input")
    y = pointwise("elu", call.x, alpha=float(call["alpha"]))
    return with_constant("scale", y, call["scale"])


def celu(call: Call) -> View:
    y = pointwise("elu", with_constant("scale", call.x, 1 / call["alpha"]))
    return with_constant("scale", y, call["alpha"])


def softplus(call: Call) -> View:
    require(call["threshold"] >= 15, "its `threshold` is low enough to change the curve")
    y = pointwise("softplus", with_constant("scale", call.x, call["beta"]))
    return with_constant("scale", y, 1 / call["beta"])


def dropout(call: Call) -> View:
    require(not (call["train"] and call["p"]), "it drops values outside training too")
    if not call["p"]:
        return call.x
    if call.name == "dropout":
        return pointwise("dropout", call.x, p=call["p"])
    # Whole channels go, so the mask is one pixel of ones.
    pixel = applied("avgpool", call.x, channels_last(call.x.rank), size="global")
    ones = pointwise("rescale", pixel, factor=0.0, offset=1.0)
    return broadcast("mul", call.x, pointwise("dropout", ones, p=call["p"]))


def cast(call: Call) -> View:
    other = call["other"]
    dtype = other.tensor.dtype if isinstance(other, Fixed) else call["dtype"]
    require(dtype in (None, torch.float32, torch.float64), f"it converts to {dtype}")
    return call.x


def _plain(kind: str, **arguments: Any) -> Translator:
    return lambda call: pointwise(kind, call.x, **arguments)


_SAME_NAME = "relu relu6 silu sigmoid tanh hardswish hardsigmoid mish abs exp log erf"

OPERATORS: dict[str, Translator] = {name: _plain(name) for name in _SAME_NAME.split()} | {
    "add": add,
    "sub": subtract,
    "rsub": subtract,
    "mul": lambda call: combined("mul", *call.operands),
    "div": divide,
    "addcmul": multiply_add,
    "maximum": partial(extreme, "maximum", "low"),
    "minimum": partial(extreme, "minimum", "high"),
    "clamp": lambda call: clipped(call.x, call["min"], call["max"]),
    "clamp_min": lambda call: clipped(call.x, low=call["min"]),
    "clamp_max": lambda call: clipped(call.x, high=call["max"]),
    "hardtanh": lambda call: clipped(call.x, call["min_val"], call["max_val"]),
    "pow": lambda call: pointwise("power", call.x, exponent=number(call["exponent"], "exponent")),
    "sqrt": _plain("power", exponent=0.5),
    "rsqrt": _plain("power", exponent=-0.5),
    "reciprocal": _plain("power", exponent=-1.0),
    "neg": _plain("rescale", factor=-1.0),
    "leaky_relu": lambda call: pointwise("leakyrelu", call.x, slope=float(call["negative_slope"])),
    "gelu": lambda call: pointwise("gelu", call.x, approximate=call["approximate"] == "tanh"),
    "prelu": prelu,
    "elu": elu,
    "celu": celu,
    "softplus": softplus,
    "dropout": dropout,
    "feature_dropout": dropout,
    **dict.fromkeys(("to", "_to_copy", "type_as"), cast),
    **dict.fromkeys(("alias", "clone", "contiguous", "detach"), lambda call: call.x),
}
