"""Normalisations, reductions and softmax."""

from collections.abc import Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from cnndsl_plugins.pretrained.modules.call import (
    Call,
    Translator,
    applied,
    places,
    pointwise,
    require,
)
from cnndsl_plugins.pretrained.modules.operators.arithmetic import (
    broadcast,
    combined,
    with_constant,
)
from cnndsl_plugins.pretrained.modules.views import View, channels_last


def _norm_arguments(call: Call, *statistics: str) -> dict[str, Any]:
    found = call.weights("weight", "bias", *statistics)
    affine = call["weight"] is not None
    if affine and call["bias"] is None:
        found["weights"]["bias"] = np.zeros_like(found["weights"]["weight"])
    require(affine or call["bias"] is None, "it has a bias and no weight")
    return found | {"affine": affine, "eps": max(call["eps"], 1e-30)}


def batch_norm(call: Call) -> View:
    require(not call["training"], "it uses the batch's own statistics outside training too")
    arguments = _norm_arguments(call, "running_mean", "running_var")
    x = call.x
    if x.shape[0] == 1:
        return call.on_map("batchnorm", momentum=call["momentum"], **arguments)
    return applied("batchnorm", x, x.layout(last=1), momentum=call["momentum"], **arguments)


def instance_norm(call: Call) -> View:
    require(call["use_input_stats"], "it keeps running statistics")
    return call.on_map("instancenorm", **_norm_arguments(call))


def layer_norm(call: Call) -> View:
    x, count = call.x, len(call["normalized_shape"])
    rows = x.reshaped((*x.shape[:-count], prod(x.shape[-count:])))
    layout = rows.layout(last=rows.rank - 1)
    if count == 1 and (call["weight"] is None) == (call["bias"] is None):
        return applied("layernorm", rows, layout, **_norm_arguments(call))
    y = applied("layernorm", rows, layout, eps=call["eps"], affine=False).reshaped(x.shape)
    y = y if call["weight"] is None else combined("mul", y, call["weight"])
    return y if call["bias"] is None else combined("add", y, call["bias"])


def softmax(kind: str, x: View, axis: int) -> View:
    layout = x.layout([axis])
    return applied(kind, x, layout, axis=places(layout, [axis]))


def reduced(mode: str, x: View, axes: Sequence[int]) -> View:
    """The axes stay, with size 1."""
    if mode == "min":
        return with_constant("scale", reduced("max", with_constant("scale", x, -1), axes), -1)
    layout = x.layout(axes)
    is_spatial = sorted(axes) == sorted(layout[:-1]) and len(layout) <= 4
    if is_spatial and mode != "sum" and (len(axes) > 1 or layout == channels_last(3)):
        return applied("avgpool" if mode == "mean" else "maxpool", x, layout, size="global")
    return applied("reduce", x, layout, mode=mode, axis=places(layout, axes))


def _axes(call: Call) -> list[int]:
    given = range(call.x.rank) if call["dim"] in (None, []) else np.ravel(call["dim"]).tolist()
    return [axis % call.x.rank for axis in given]


def reduction(mode: str, call: Call) -> View:
    return reduced(mode, call.x, _axes(call)).reshaped(call.shape)


def extreme(mode: str, call: Call) -> View | list[View]:
    """Along an axis it also gives the indices, which must then go unread."""
    if call["other"] is not None:
        return broadcast(f"{mode}imum", call.x, call["other"])
    return reduction(mode, call) if call["dim"] is None else [reduction(mode, call)]


def vector_norm(call: Call) -> View:
    x, order = call.x, float(call["ord"])
    require(order > 0, "its order is not above 0")
    if order in (1, inf):
        y = reduced("sum" if order == 1 else "max", pointwise("abs", x), _axes(call))
    else:
        powers = pointwise("power", x if order == 2 else pointwise("abs", x), exponent=order)
        y = pointwise("power", reduced("sum", powers, _axes(call)), exponent=1 / order)
    return y.reshaped(call.shape)


def variance(call: Call) -> View:
    x, axes = call.x, _axes(call)
    count = prod(x.shape[axis] for axis in axes)
    correction = call["unbiased"] if "unbiased" in call.arguments else call["correction"]
    freedom = count - (1 if correction is None else correction)
    require(freedom > 0, "it has too few values for a variance")
    squares = pointwise("power", broadcast("sub", x, reduced("mean", x, axes)), exponent=2.0)
    y = with_constant("scale", reduced("mean", squares, axes), count / freedom)
    return (pointwise("power", y, exponent=0.5) if call.name == "std" else y).reshaped(call.shape)


OPERATORS: dict[str, Translator] = {
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "layer_norm": layer_norm,
    "group_norm": lambda call: call.on_map(
        "groupnorm", groups=call["num_groups"], **_norm_arguments(call)
    ),
    "softmax": lambda call: softmax("softmax", call.x, call.axis()),
    "log_softmax": lambda call: softmax("logsoftmax", call.x, call.axis()),
    "_softmax": lambda call: softmax("softmax", call.x, call.axis()),
    "mean": partial(reduction, "mean"),
    "sum": partial(reduction, "sum"),
    "amax": partial(reduction, "max"),
    "amin": partial(reduction, "min"),
    "max": partial(extreme, "max"),
    "min": partial(extreme, "min"),
    "linalg_vector_norm": vector_norm,
    "var": variance,
    "std": variance,
}
