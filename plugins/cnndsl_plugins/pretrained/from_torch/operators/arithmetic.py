"""Operators that work value by value: activations, and arithmetic with branches or constants."""

from math import prod
from typing import Any

import torch

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import (
    clipped,
    combined,
    difference,
    number,
    quotient,
    sharpened,
    times,
    with_constant,
)
from cnndsl.importing.operators.views import View, channels_last
from cnndsl_plugins.pretrained.from_torch.call import Call, Translator


def subtract(call: Call) -> View:
    first, second = call.operands[:2][:: -1 if call.name == "rsub" else 1]
    return difference(first, times(second, call["alpha"]))


def divide(call: Call) -> View:
    require(call["rounding_mode"] is None, "it rounds")
    return quotient(*call.operands[:2])


def multiply_add(call: Call) -> View:
    term = combined("mul", call["tensor1"], call["tensor2"])
    return combined("add", call["self"], times(term, call["value"]))


def prelu(call: Call) -> View:
    count = prod(call["weight"].shape)
    if count == 1:
        return call.x.pointwise("prelu", **call.weights("weight"))
    return call.x.on_map("prelu", n=count, **call.weights("weight"))


def elu(call: Call) -> View:
    require(call["input_scale"] == 1, "it scales its input")
    y = call.x.pointwise("elu", alpha=float(call["alpha"]))
    return with_constant("scale", y, call["scale"])


def softplus(call: Call) -> View:
    require(call["threshold"] >= 15, "its `threshold` is low enough to change the curve")
    return sharpened("softplus", call.x, call["beta"])


def dropout(call: Call) -> View:
    require(not (call["train"] and call["p"]), "it drops values outside training too")
    if not call["p"]:
        return call.x
    if call.name == "dropout":
        return call.x.pointwise("dropout", p=call["p"])
    # Whole channels go, so the mask is one pixel of ones.
    pixel = call.x.applied("avgpool", channels_last(call.x.rank), size="global")
    ones = pixel.pointwise("rescale", factor=0.0, offset=1.0)
    return combined("mul", call.x, ones.pointwise("dropout", p=call["p"]))


def cast(call: Call) -> View:
    require(call.dtype in (torch.float32, torch.float64), f"it converts to {call.dtype}")
    return call.x


def _plain(kind: str, **arguments: Any) -> Translator:
    return lambda call: call.x.pointwise(kind, **arguments)


_SAME_NAME = "relu relu6 silu sigmoid tanh hardswish hardsigmoid mish abs exp log erf"

OPERATORS: dict[str, Translator] = {name: _plain(name) for name in _SAME_NAME.split()} | {
    "add": lambda call: combined("add", call["self"], times(call["other"], call["alpha"])),
    "sub": subtract,
    "rsub": subtract,
    "mul": lambda call: combined("mul", *call.operands),
    "div": divide,
    "addcmul": multiply_add,
    "maximum": lambda call: combined("maximum", *call.operands),
    "minimum": lambda call: combined("minimum", *call.operands),
    "clamp": lambda call: clipped(call.x, call["min"], call["max"]),
    "clamp_min": lambda call: clipped(call.x, low=call["min"]),
    "clamp_max": lambda call: clipped(call.x, high=call["max"]),
    "hardtanh": lambda call: clipped(call.x, call["min_val"], call["max_val"]),
    "pow": lambda call: call.x.pointwise("power", exponent=number(call["exponent"], "exponent")),
    "sqrt": _plain("power", exponent=0.5),
    "rsqrt": _plain("power", exponent=-0.5),
    "reciprocal": _plain("power", exponent=-1.0),
    "neg": _plain("rescale", factor=-1.0),
    "leaky_relu": lambda call: call.x.pointwise("leakyrelu", slope=float(call["negative_slope"])),
    "gelu": lambda call: call.x.pointwise("gelu", approximate=call["approximate"] == "tanh"),
    "prelu": prelu,
    "elu": elu,
    "celu": lambda call: sharpened("elu", call.x, 1 / call["alpha"]),
    "softplus": softplus,
    "dropout": dropout,
    "feature_dropout": dropout,
    **dict.fromkeys(("to", "_to_copy", "type_as"), cast),
    **dict.fromkeys(("alias", "clone", "contiguous", "detach"), lambda call: call.x),
}
